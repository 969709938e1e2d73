import pytest

from tests.harness.s3 import s3_server
from tests.harness.server import Server
from tests.mounts.sources import Bucket, Local
from tests.parts import need_program

SETTINGS = {"max_workspace_bytes": "32MiB", "container_runtime": "bubblewrap"}


@pytest.fixture(scope="package")
def local():
    need_program("redis-server")
    with Server(container_files="fuse", **SETTINGS) as started:
        started.storage = Local
        yield started


@pytest.fixture(scope="package")
def s3():
    """It is in copy mode too, which spares starting a third."""
    need_program("redis-server")
    with (
        s3_server() as store,
        Server(store.environment, container_files="copy", **store.settings, **SETTINGS) as started,
    ):
        started.storage, started.s3 = Bucket, store.client
        yield started


@pytest.fixture
def workspace(local):
    return local.workspace()
