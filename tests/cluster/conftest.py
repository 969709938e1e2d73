import pytest

from tests.harness.cluster import Cluster, Parts, find_pgbouncer
from tests.harness.postgresql import why_no_postgresql
from tests.parts import need, need_program

SETTINGS = {"lease_seconds": 5, "ship_patience_seconds": 4, "container_runtime": "bubblewrap"}


def pytest_collection_modifyitems(items):
    """Three idle nodes take a sixth of a core, so the tests that do without them come first."""
    items.sort(key=lambda item: "_three" in item.fixturenames)


@pytest.fixture(scope="package")
def parts(pytestconfig):
    need_program("redis-server")
    need(why_no_postgresql())
    if as_hosted := pytestconfig.getoption("--thorough"):
        need_program("openssl")
        need(None if find_pgbouncer() else "PgBouncer is not installed")
    with Parts(as_hosted=as_hosted) as started:
        yield started


@pytest.fixture(scope="package")
def _three(parts):
    with Cluster(parts, 3, metrics_token="scraper", **SETTINGS) as started:
        yield started


@pytest.fixture
def cluster(_three):
    _three.wait_until_settled()
    yield _three
    for node in _three.nodes:  # For the report of a failure.
        print(node.log[-3000:])


@pytest.fixture
def placed(cluster):
    """A workspace, its home, and the workspace as another node serves it."""
    workspace = cluster.nodes[0].workspace()
    home = cluster.home_of(workspace)
    return workspace.using(home.api), home, workspace.using(cluster.apart_from(home).api)
