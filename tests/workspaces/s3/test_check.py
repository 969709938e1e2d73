"""What the start makes of a bucket."""

import re
import socket
from contextlib import ExitStack

import pytest

from operations import storage_check
from operations.management.commands import doctor
from tests.harness.faulty_s3 import DELETES
from tests.harness.s3 import keys_in
from tests.harness.server import Server


def only_problem():
    (problem,) = storage_check.problems()
    return problem


def test_a_sound_bucket_passes_and_is_left_as_it_was(store):
    assert (storage_check.problems(), keys_in(store)) == ([], [])


@pytest.mark.parametrize(
    ("refused", "is_cluster", "right", "is_fatal"),
    [
        ({"PutObject"}, False, "s3:PutObject", True),
        ({"GetObject"}, False, "s3:GetObject", True),
        ({"ListObjects"}, False, "s3:ListBucket", False),
        ({"ListObjects"}, True, "s3:ListBucket", True),
        (DELETES, True, "s3:DeleteObject", False),
    ],
)
def test_a_missing_right_is_named(faulty, settings, refused, is_cluster, right, is_fatal):
    faulty.refused, settings.CLUSTER = refused, is_cluster
    problem = only_problem()

    assert (right in problem.message, problem.is_fatal) == (True, is_fatal)


@pytest.mark.parametrize(
    ("setting", "value", "cure"),
    [
        ("S3_BUCKET", "missing", "Make the bucket"),
        ("S3_BUCKET", "s3://deskhand", "correct DESKHAND_S3_BUCKET"),
        ("S3_ENDPOINT_URL", "no scheme", "Check DESKHAND_S3_ENDPOINT_URL"),
        ("S3_REGION", "no such region", "Set DESKHAND_S3_REGION"),
    ],
)
def test_a_wrong_setting_is_fatal(faulty, settings, setting, value, cure):
    setattr(settings, setting, value)
    problem = only_problem()

    assert (cure in problem.message, problem.is_fatal) == (True, True), problem


def test_an_unknown_ca_is_refused(faulty, monkeypatch):
    monkeypatch.delenv("AWS_CA_BUNDLE")
    problem = only_problem()

    assert ("AWS_CA_BUNDLE" in problem.message, problem.is_fatal, faulty.asked) == (True, True, [])


@pytest.mark.thorough
@pytest.mark.parametrize("wrong", ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])
def test_a_wrong_key_is_fatal(seaweedfs, use, monkeypatch, wrong):
    use(seaweedfs)
    monkeypatch.setenv(wrong, "wrong")
    problem = only_problem()

    assert (wrong in problem.message, problem.is_fatal) == (True, True), problem


@pytest.mark.parametrize("outage", ["hanging", "throttled", "down"])
def test_an_outage_is_only_reported(faulty, settings, outage):
    settings.SHIP_PATIENCE_SECONDS = 0.3 if outage == "hanging" else 30
    faulty.hanging, faulty.throttled = {"PutObject"} if outage == "hanging" else set(), 99
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        if outage == "down":
            settings.S3_ENDPOINT_URL = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        problem = only_problem()

    assert ("Check that the store is up" in problem.message, problem.is_fatal) == (True, False)


@pytest.mark.thorough
def test_a_server_does_not_start_without_its_bucket(moto):
    with ExitStack() as stack:
        stack.push(server := Server(moto.environment, **moto.settings | {"s3_bucket": "missing"}))
        done = server.run("serve", "--port", "0")

    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert "NoSuchBucket" in done.stderr
    assert "Make the bucket" in done.stderr


@pytest.mark.parametrize(
    ("refused", "said"),
    [(set(), r"ok +bucket"), (DELETES, r"weak +bucket .*s3:DeleteObject")],
)
def test_doctor_reports_the_bucket(faulty, monkeypatch, capsys, refused, said):
    monkeypatch.setattr(doctor, "_isolates", list)
    monkeypatch.setattr(doctor.doctor, "examine", lambda *_: [])
    faulty.refused = refused
    doctor.Command().handle()

    assert re.search(said, capsys.readouterr().out)
