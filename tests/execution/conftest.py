import pytest


@pytest.fixture(scope="package")
def busy_server(make_server):
    """Tests may kill its processes and give it backends. A workspace can run 100 commands."""
    with make_server("bubblewrap-fuse", max_running=100) as server:
        yield server
