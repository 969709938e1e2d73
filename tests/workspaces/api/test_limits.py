from dataclasses import replace

import pytest
from rest_framework.exceptions import ValidationError

from tests.archives import member, tar_of, zip_of
from tests.harness.server import checked
from tests.replies import message, refusal
from workspaces.api.parsing import ContainerPath

MIB = 1 << 20


@pytest.fixture
def small(application, settings):
    limits = {"file_bytes": 2 * MIB, "workspace_bytes": 3 * MIB, "entries": 10}
    settings.LIMITS = replace(settings.LIMITS, **limits)
    settings.MAX_JSON_BYTES = 2 * MIB
    return application


def put(workspace, content):
    return workspace.api.put(workspace.file_url("new"), content=content)


def create(workspace, body):
    return workspace.api.post("/workspaces", content=body)


def pieces(size):
    return iter([bytes(size)])


@pytest.mark.parametrize(
    ("attempt", "expected", "setting"),
    [
        (lambda w: put(w, bytes(2 * MIB + 1)), (413, "EFBIG"), "FILE_BYTES"),
        (lambda w: put(w, pieces(MIB + 1)), (507, "EDQUOT"), "WORKSPACE_BYTES"),
        (lambda w: w.post("/fs/copy", source="f", destination="g"), (507, "EDQUOT"), "WORKSPACE"),
        (lambda w: w.post("/fs/mkdir", path="d/" * 10), (507, "EDQUOT"), "ENTRIES"),
        (lambda w: w.upload(zip_of({"z": bytes(2 * MIB)})), (507, "EDQUOT"), "WORKSPACE_BYTES"),
        (lambda w: w.upload(zip_of({"z": bytes(2 * MIB + 1)})), (413, "EFBIG"), "FILE_BYTES"),
        (lambda w: w.upload(tar_of(*[member("same")] * 50)), (507, "EDQUOT"), "ENTRIES"),
        (lambda w: w.upload(pieces(4 * MIB)), (507, "EDQUOT"), "WORKSPACE_BYTES"),
        (lambda w: w.post("/exec", source="#" * (MIB + 1)), (413, "E2BIG"), "SOURCE_BYTES"),
        (lambda w: w.post("/exec", source="", stdin="x" * 2 * MIB), (413, "E2BIG"), "JSON_BYTES"),
        (lambda w: w.post("/exec", source="", timeout_ms=10**9), (400, "EINVAL"), "TIMEOUT_MS"),
        (lambda w: create(w, "[" * 129 + "]" * 129), (400, "EINVAL"), "JSON_DEPTH"),
        (lambda w: create(w, "[" * 100_000), (400, "EINVAL"), "JSON_DEPTH"),
    ],
)  # fmt: skip
def test_each_refusal_names_its_limit(small, attempt, expected, setting):
    workspace = small.workspace()
    workspace.write("f", bytes(2 * MIB))
    response = attempt(workspace)

    assert refusal(response) == expected
    assert f"DESKHAND_MAX_{setting}" in message(response)
    assert workspace.show()["revision"] == 1


def test_a_full_workspace_can_overwrite_replace_and_delete(small):
    workspace = small.workspace()
    workspace.write("f", bytes(2 * MIB))
    workspace.write("g", bytes(MIB))
    workspace.write("f", b"1" * 2 * MIB)
    checked(workspace.upload(zip_of({"z": bytes(2 * MIB)}), replace=True))
    checked(workspace.delete("/files/z"))

    assert (workspace.show()["size"], workspace.show()["entries"]) == (0, 0)


def test_a_long_path_in_the_container_is_told_the_limit_that_is_set(settings):
    settings.LIMITS = replace(settings.LIMITS, path_bytes=10)

    with pytest.raises(ValidationError, match="at most 10 bytes"):
        ContainerPath().run_validation("/etc/too/long")
