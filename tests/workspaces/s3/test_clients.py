"""Every user of the bucket, on each kind of store."""

import io
import os
import subprocess
import sys
from datetime import timedelta
from urllib.parse import parse_qs, urlsplit

import pytest
from botocore.awsrequest import AWSResponse
from botocore.exceptions import ClientError, ReadTimeoutError
from django.utils import timezone
from urllib3 import HTTPResponse

from execution.models import Blob
from execution.system import blobs, collecting
from mounts.sources import storage as mounted
from operations.moving import storage as moving
from tests.harness.faulty_s3 import DELETES
from tests.harness.s3 import BUCKET, keys_in
from workspaces import s3

LARGE = os.urandom(9 << 20)  # It goes up in parts.


def test_layers_are_stored_read_and_deleted(store):
    for data in (b"", LARGE):
        blobs.store(key := blobs.new_key(), io.BytesIO(data))
        with blobs.opened(key) as file:
            assert file.read() == data
        blobs.delete(key)

    assert keys_in(store) == []


def test_a_mount_writes_lists_and_deletes(store):
    files, prefix = {b"a b+\xc3\xa9.txt": b"small", b"large": LARGE}, mounted.opened("data")
    for name, data in files.items():
        prefix.put(name, [data])

    assert {item.name: b"".join(item.pieces) for item in prefix.items()} == files
    prefix.delete(b"large")
    assert keys_in(store) == ["data/a b+é.txt"]


def test_a_move_copies_the_storage(store, settings, tmp_path):
    settings.STORAGE_DIR = tmp_path
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "f").write_bytes(b"moved")

    assert [moving.copy(print) for _ in range(2)] == [1, 1]
    assert keys_in(store) == ["data/f"]


def test_a_move_needs_no_right_to_delete(faulty, settings, tmp_path):
    settings.STORAGE_DIR, faulty.refused = tmp_path, DELETES
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "f").touch()

    assert moving.copy(print) == 1


def test_many_objects_are_deleted_at_once(store):
    for key in "abc":
        s3.client().put_object(Bucket=BUCKET, Key=key, Body=b"")
    s3.delete(["a", "b", "never there"])

    assert keys_in(store) == ["c"]


@pytest.mark.parametrize(("refused", "singly"), [(set(), 0), ({"DeleteObjects"}, 2)])
def test_only_a_refused_batch_is_deleted_one_by_one(faulty, refused, singly):
    faulty.refused = refused
    s3.delete(["a", "b"])

    assert faulty.asked == ["DeleteObjects", *["DeleteObject"] * singly]


def test_a_store_that_throttles_gets_more_tries_than_one_that_hangs(faulty, settings):
    settings.SHIP_PATIENCE_SECONDS, faulty.throttled = 1, 4
    s3.delete(["a"])
    faulty.throttled = 5
    with pytest.raises(ClientError, match="SlowDown"):
        s3.delete(["a"])
    faulty.mend()
    faulty.hanging = DELETES
    with pytest.raises(ReadTimeoutError):
        s3.delete(["a"])

    assert faulty.asked == ["DeleteObjects"] * 2


@pytest.mark.django_db
def test_a_layer_that_cannot_be_deleted_waits_for_a_later_round(faulty):
    due, unused = (blobs.add(io.BytesIO(b"layer")) for _ in range(2))
    Blob.objects.filter(pk=due.pk).update(expires_at=timezone.now() - timedelta(seconds=1))
    Blob.objects.filter(pk=unused.pk).update(expires_at=None)
    faulty.refused = DELETES
    collecting.collect_stored()

    assert Blob.objects.filter(expires_at__isnull=False).count() == 2
    faulty.mend()
    collecting.collect_stored()
    assert keys_in(faulty.s3) == [unused.key]


@pytest.mark.parametrize(
    ("bucket", "status", "host"),
    [
        ("reports", 200, "reports.s3.eu-central-2.amazonaws.com"),
        ("reports.example", 403, "s3.eu-central-2.amazonaws.com"),
    ],
)
def test_on_aws_a_link_is_for_the_buckets_own_region(moto, use, settings, bucket, status, host):
    """The hook answers in place of AWS, so nothing is sent."""

    def answer(request, **_):
        headers = {"x-amz-bucket-region": "eu-central-2"}
        return AWSResponse(request.url, status, headers, HTTPResponse(io.BytesIO()))

    use(moto)
    settings.S3_BUCKET, settings.S3_ENDPOINT_URL = bucket, ""
    s3.client(fails_fast=True).meta.events.register("before-send", answer)
    url = urlsplit(s3.signed_url("GET", "key", 60))

    assert url.netloc == host
    assert "/eu-central-2/s3/" in parse_qs(url.query)["X-Amz-Credential"][0]


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("given", "region"),
    [
        ({"DESKHAND_S3_REGION": "own", "AWS_REGION": "usual"}, "own"),
        ({"AWS_REGION": "usual", "AWS_DEFAULT_REGION": "older"}, "usual"),
        ({"AWS_DEFAULT_REGION": "older"}, "older"),
        ({}, "us-east-1"),
    ],
)
def test_the_region_comes_from_the_usual_variables(moto, given, region):
    environment = {name: value for name, value in os.environ.items() if "AWS_" not in name}
    environment |= moto.environment | given | {"DJANGO_SETTINGS_MODULE": "config.settings"}
    script = "from workspaces import s3; print(s3.client().meta.region_name)"
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)

    assert printed == f"{region}\n"
