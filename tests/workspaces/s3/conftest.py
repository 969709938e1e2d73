import pytest
from botocore.retries.standard import ExponentialBackoff

from tests.harness.faulty_s3 import faulty_s3
from tests.harness.s3 import BUCKET, keys_in, s3_server
from tests.harness.seaweedfs import seaweedfs_server, why_no_seaweedfs
from tests.parts import need
from workspaces.s3 import clients


@pytest.fixture(scope="package")
def moto():
    with s3_server() as started:
        yield started


@pytest.fixture(scope="package")
def seaweedfs():
    need(why_no_seaweedfs())
    with seaweedfs_server() as started:
        yield started


@pytest.fixture
def use(settings, monkeypatch):
    """Gives this process a store, as the settings would."""

    def forget_clients():
        clients._resource.cache_clear()
        clients.signer.cache_clear()

    def configure(s3):
        for name, value in s3.environment.items():
            monkeypatch.setenv(name, value)
        settings.S3_BUCKET, settings.S3_ENDPOINT_URL = BUCKET, s3.settings["s3_endpoint_url"]
        bucket = {"BACKEND": "workspaces.s3.storage.Storage", "OPTIONS": {"bucket_name": BUCKET}}
        settings.STORAGES = settings.STORAGES | {"default": bucket}
        forget_clients()
        for key in keys_in(s3):
            s3.client.delete_object(Bucket=BUCKET, Key=key)
        return s3

    monkeypatch.setattr(ExponentialBackoff, "delay_amount", lambda *_: 0.001)
    yield configure
    forget_clients()


@pytest.fixture
def faulty(moto, certificates, use):
    with faulty_s3(moto, certificates) as started:
        use(started.s3)
        yield started


@pytest.fixture(
    params=[
        "faulty",
        *(pytest.param(one, marks=pytest.mark.thorough) for one in ("moto", "seaweedfs")),
    ]
)
def store(request, use):
    found = request.getfixturevalue(request.param)
    return found.s3 if request.param == "faulty" else use(found)
