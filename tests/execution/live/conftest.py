import pytest

LIMITS = {"max_background": 3, "max_terminals": 2, "max_kernels": 2, "max_previews": 3}
LIMITS |= {"max_connections": 6, "max_output_bytes": "1MiB", "max_running": 2}


@pytest.fixture(scope="package")
def server(make_server):
    with make_server("bubblewrap-fuse", **LIMITS) as started:
        yield started
        assert "Traceback" not in started.log


@pytest.fixture
def workspace(server):
    made = server.workspace()
    yield made
    made.delete()
