import pytest

from tests.harness.s3 import s3_server
from tests.harness.server import Server


@pytest.fixture(scope="package")
def server(make_server):
    limits = {"max_workspace_bytes": "24MiB", "max_asset_bytes": "12MiB"}
    with make_server("bubblewrap-fuse", isolate_memory_bytes="256MiB", **limits) as started:
        yield started
        assert "Traceback" not in started.log


@pytest.fixture(scope="package")
def s3():
    with s3_server() as started:
        yield started


@pytest.fixture(scope="package")
def server_on_s3(s3):
    with Server(s3.environment, max_asset_bytes="12MiB", **s3.settings) as started:
        yield started
