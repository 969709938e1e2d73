from pathlib import Path

import pytest

from tests.execution.contract import SETUPS

LIMITS = {
    "container_memory_bytes": "400MiB",
    "container_processes": 200,
    "container_disk_bytes": "1GiB",
    "max_file_bytes": "32MiB",
    "max_workspace_bytes": "100MiB",
    "max_output_bytes": "3MiB",
}


# The modules whose subject depends on who runs the server.
FOR_EVERY_USER = [
    f"test_{name}"
    for name in """
        against_container containment files image instants live pushes spares system_files writers
    """.split()
]


def _is_needless(item):
    is_ours = item.path.parent == Path(__file__).parent
    return is_ours and "-nobody" in item.name and item.path.stem not in FOR_EVERY_USER


def pytest_collection_modifyitems(items):
    """pytest passes the tests of every folder."""
    items[:] = [item for item in items if not _is_needless(item)]


_THOROUGH = {"docker-copy-nobody": [pytest.mark.thorough]}
_SETUPS = [pytest.param(setup, marks=_THOROUGH.get(setup, [])) for setup in SETUPS]


@pytest.fixture(scope="package", params=_SETUPS)
def server(request, make_server):
    made = make_server(request.param, **LIMITS)
    made.environment["HOST_SECRET"] = "must not be seen"
    with made:
        yield made


@pytest.fixture
def workspace(server):
    """With a container of its own."""
    made = server.container_workspace()
    yield made
    made.delete("/container")  # Docker would take a second to say what there is to save.
    made.delete()


@pytest.fixture(scope="package")
def shared(server):
    """For tests that leave neither files nor jobs behind."""
    return server.container_workspace()
