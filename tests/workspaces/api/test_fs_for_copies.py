"""What a client needs to keep a copy of the tree, and to change it safely."""

import pytest

from tests.archives import member, tar_of
from tests.harness.server import checked
from tests.replies import refusal
from workspaces.services import reading


@pytest.fixture(scope="module")
def server(application):
    return application


def changes(workspace, since):
    found = checked(workspace.get("/fs/changes", since=since))["paths"]
    return found and [
        (
            one["path"].removeprefix("/workspace"),
            one["entry"] and one["entry"]["type"],
            one["replaced"],
        )
        for one in found
    ]


def test_changes_name_what_was_written_and_not_what_a_moved_directory_holds(workspace):
    checked(workspace.upload(tar_of(*(member(name, b"") for name in ("a/x", "b/x", "c/x")))))
    since = workspace.show()["revision"]
    workspace.write("c/x", b"new")
    checked(workspace.post("/fs/move", source="a", destination="d"))
    assert changes(workspace, since) == [
        ("", "directory", False),
        ("/a", None, True),
        ("/c/x", "file", False),
        ("/d", "directory", True),
    ]


def test_changes_include_what_was_changed_back(workspace):
    since = workspace.write("f", b"")["revision"]
    for mode in ("0600", "0644"):
        checked(workspace.post("/fs/chmod", path="f", mode=mode))
    assert changes(workspace, since) == [("/f", "file", False)]


def test_changes_are_null_when_they_cannot_be_listed(workspace, monkeypatch):
    since = workspace.write("secret", b"x")["revision"]
    assert checked(workspace.get("/fs/changes"))["paths"] is changes(workspace, since + 1) is None
    with monkeypatch.context() as patched:
        patched.setattr(reading, "MOST_CHANGES", 1)
        assert changes(workspace, 0) is None
    checked(workspace.post("/purge", path="secret"))
    assert changes(workspace, since) is None


def test_only_an_answer_with_news_is_an_event(server, workspace):
    since = workspace.write("f", b"")["revision"]
    assert (changes(workspace, since), workspace.events(action="file.changes")) == ([], [])
    reply = checked(workspace.using(server.client_with("read")).get("/fs/changes", since=0))
    assert (reply["revision"], reply["can_write"]) == (since, False)
    assert len(workspace.events(action="file.changes")) == 1


@pytest.mark.parametrize("verb", ["move", "copy"])
def test_a_transfer_can_guard_its_destination(workspace, verb):
    workspace.write("new", b"new")
    seen, newest = (workspace.write("f", data)["hash"] for data in (b"seen", b"newest"))
    checked(workspace.post("/fs/symlink", path="link", target="f"))

    def transfer(destination, **guard):
        return workspace.post(f"/fs/{verb}", source="new", destination=destination, **guard)

    assert refusal(transfer("f", overwrite=False)) == (409, "EEXIST")
    for destination, digest in (("f", seen), ("missing", newest), ("link", newest)):
        assert refusal(transfer(destination, if_match=digest)) == (412, "EPRECONDITION")
    assert workspace.read("f") == b"newest"
    checked(transfer("f", if_match=newest))
    assert workspace.read("f") == b"new"


def test_a_time_can_be_set_with_a_write_or_after_it(workspace):
    assert workspace.write("f", b"", mtime_ns=1)["mtime"] == "1970-01-01T00:00:00.000000001Z"
    assert checked(workspace.post("/fs/touch", path="f", mtime_ns=-1))["mtime"].startswith("1969")
    assert checked(workspace.post("/fs/touch", path="f"))["mtime"] > "2020"
    assert refusal(workspace.post("/fs/touch", path="missing")) == (404, "ENOENT")
    assert refusal(workspace.post("/fs/touch", path="f", mtime_ns=2**63)) == (400, "EINVAL")


def test_many_files_come_in_one_reply_and_one_event_names_them(workspace):
    files = {"d/a": b"a", "d/large": bytes(4 << 20), "d/sub/b": b"b", "d/empty": b""}
    revision = checked(workspace.upload(tar_of(*(member(*one) for one in files.items()))))[
        "revision"
    ]
    workspace.write("d/a", b"later")
    names = ["a", "large", "sub", "sub/b", "..", "missing", "empty"]
    reply = checked(workspace.get("/fs/read", path="d", name=names, revision=revision))
    assert reply == {"revision": revision, "files": {"a": "YQ==", "empty": ""}}
    assert [one["detail"]["names"] for one in workspace.events(action="file.read")] == [
        ["a", "empty"]
    ]
