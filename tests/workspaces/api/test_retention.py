import secrets
import subprocess

import pytest

from tests.harness.server import Server, checked
from tests.harness.waiting import eventually
from tests.replies import all_pages, refusal


@pytest.fixture(scope="module")
def hasty():
    limits = {"max_workspace_bytes": 1000, "keep_held_seconds": 0.001}
    with Server(keep_history_seconds=1, collect_seconds=0.5, **limits) as server:
        yield server


def traces(server, secret):
    found = subprocess.run(["grep", "-rlFD", "skip", secret, server.data], capture_output=True)
    return found.stdout.decode().split()


def test_history_expires_by_itself_and_a_snapshot_does_not(hasty):
    workspace = hasty.workspace()
    ran = workspace.exec("echo 1 > f", backend="shell")["id"]
    checked(workspace.post("/snapshots", name="s", revision=workspace.write("f", b"2")["revision"]))
    workspace.write("f", b"3")
    workspace.write("f", b"4")
    eventually(lambda: len(checked(workspace.get("/revisions"))["results"]) == 3)
    expired = [
        workspace.get("/files/f", revision=3),
        workspace.get("/diff"),
        workspace.get(f"/executions/{ran}/diff"),
        workspace.post("/revisions/4/undo"),
        workspace.post("/restore", revision=1),
        workspace.post("/fork", name="x", revision=3),
    ]

    assert {refusal(response) for response in expired} == {(410, "EEXPIRED")}
    assert "-2\n" in workspace.get("/diff", format="patch", **{"from": 2}).text
    assert eventually(lambda: workspace.events(action="revision.expire"))[0]["actor"] == "system"


def test_held_changes_lapse(hasty):
    workspace = hasty.workspace()
    ran = workspace.exec("touch f", backend="shell", commit="never")["id"]

    assert refusal(workspace.post(f"/executions/{ran}/apply")) == (410, "EEXPIRED")


def test_history_cannot_pass_the_quota_and_a_full_workspace_can_delete(hasty):
    workspace = hasty.workspace()
    checked(
        workspace.post(
            "/snapshots", name="s", revision=workspace.write("a", bytes(900))["revision"]
        )
    )
    checked(workspace.delete("/files/a"))
    workspace.write("b", bytes(1000))

    assert refusal(workspace.post("/restore", snapshot="s", path="a")) == (507, "EDQUOT")
    assert workspace.exec("rm b", backend="shell")["committed"]
    checked(workspace.post("/restore", snapshot="s", path="a"))


def test_gc_collects_now(server, workspace):
    for _ in range(3):
        workspace.write("f", secrets.token_bytes(1 << 20))
    usual, now = (server.run("gc", workspace.name, *more) for more in ((), ("--keep-seconds", "0")))

    assert ("0 revision(s)" in usual.stdout, "2 revision(s)" in now.stdout) == (True, True)
    assert workspace.show()["stored_bytes"] < 2 << 20


def test_a_purged_path_leaves_no_trace_and_its_copies_are_named(server, workspace):
    secret = secrets.token_hex(8)  # Too short to be compressed.
    workspace.write("keys/api", secret)
    checked(workspace.post("/snapshots", name="s"))
    workspace.sh("cp keys/api copy; echo kept > keys/other", backend="shell")
    workspace.write("keys/api", b"redacted")
    workspace.exec("cp copy held; echo >> held", backend="shell", commit="never")
    checked(workspace.delete("/files/copy"))
    first = checked(workspace.post("/purge", path="keys/api"))
    assert traces(server, secret)
    checked(workspace.post("/purge", path="copy"))

    assert first == {"revision": 5, "copies": [{"path": "/workspace/copy", "revision": 3}]}
    assert (traces(server, secret), workspace.paths()) == ([], ["keys", "keys/other"])
    assert workspace.paths(revision=1) == ["keys"]
    assert [event["revision"] for event in workspace.events(action="revision.purge")] == [5, 6]
    assert server.run("fsck", workspace.name).returncode == 0


@pytest.mark.parametrize("commit", ["always", "never"])
def test_a_purged_execution_leaves_no_trace(server, workspace, commit):
    secret = secrets.token_hex(8)
    ran = workspace.exec(
        f"echo {secret} | tee {'f' if commit == 'never' else ''}; touch g; ls --{secret}"
        + " " * 9000,
        backend="shell",
        commit=commit,
    )
    assert len(traces(server, secret)) >= 3
    checked(workspace.post(f"/executions/{ran['id']}/purge"))
    shown = workspace.execution(ran["id"])

    assert (shown["purged"], shown["source"], shown["error"]["code"]) == (True, "", "ENOTSUP")
    assert traces(server, secret) == []


def test_a_workspace_expires_and_an_admin_brings_it_back(server):
    policy = checked(server.api.post("/egress-policies", json={"name": "short-lived"}))["name"]
    workspace = server.workspace(expires_in=3600, egress={"default": policy})
    workspace.write("f", b"kept")
    checked(server.api.patch(workspace.url, json={"expires_in": 1}))
    eventually(lambda: workspace.get().status_code == 404)
    checked(server.api.delete(f"/egress-policies/{policy}"))
    server.workspace(name=workspace.name)
    url = f"/deleted-workspaces/{workspace.id}/restore"

    assert workspace.id in [
        one["id"] for one in all_pages(server.api, "/deleted-workspaces", limit=3)
    ]
    assert refusal(server.api.post(url)) == (409, "EEXIST")
    back = checked(server.api.post(url, json={"name": f"{workspace.name}-2"}))
    assert (back["id"], back["expires_at"], back["egress"]) == (
        workspace.id,
        None,
        {"default": "none"},
    )
    assert server.api.get(f"{workspace.url}-2/files/f").content == b"kept"
    assert refusal(server.api.post(url)) == (404, "ENOENT")
