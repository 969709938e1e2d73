import pytest

from computerd import linux
from tests.egress.live.internet import Internet
from tests.parts import need, need_root


@pytest.fixture(scope="package")
def internet(tmp_path_factory):
    need_root()
    need(None if linux.which("ip") else "iproute2 is not installed")
    with Internet(tmp_path_factory.mktemp("internet")) as made:
        yield made


@pytest.fixture(scope="package")
def server(internet, make_server):
    made = internet.connect(make_server("bubblewrap-fuse"))
    made.environment["SSL_CERT_FILE"] = str(internet.root)  # As a root that the host has added.
    with internet.home.entered():
        made.__enter__()
    yield made
    made.__exit__()


@pytest.fixture(autouse=True)
def _at_home(internet):
    with internet.home.entered():
        yield


@pytest.fixture(scope="package")
def _reused(internet, server):
    with internet.home.entered():
        return server.workspace()


@pytest.fixture
def workspace(_reused):
    """One for all tests, which spares a container's start. Each assigns its own policy."""
    return _reused
