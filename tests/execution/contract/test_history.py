import re
from pathlib import Path

import pytest

from tests.execution.contract.gates import WAIT, release
from tests.harness.server import checked
from tests.harness.waiting import eventually
from tests.replies import refusal

pytestmark = [pytest.mark.container, pytest.mark.thorough("copy")]

REPOSITORY = """
cp -a /usr/lib/python3.11/{json,email} .; head -c 600000 /dev/urandom > blob; mkdir -m 700 empty
ln -s json/tool.py soft; ln -s nowhere dangling; ln blob hard; echo > $'odd \\xff'
chmod 750 json/tool.py; git init -q; git add -A; git commit -qm first
echo x >> json/tool.py; git commit -qam second"""
LISTING = """find . -printf '%p %y %m %T@ %l %n\\n' | sed -E '/^[^ ]* d /s/ [0-9]+$//' | sort
find . -type f -exec md5sum {} + | sort"""


def undo(workspace, result, **options):
    return workspace.post(f"/executions/{result['id']}/undo", **options)


@pytest.mark.thorough("docker")
def test_a_deleted_repository_comes_back_whole(workspace):
    workspace.sh(REPOSITORY)
    checked(workspace.delete("/container"))
    listing = LISTING.replace("%T@ ", "")
    before = workspace.sh(listing)
    deleted = workspace.exec("find . -mindepth 1 -delete")
    assert workspace.paths() == []
    checked(undo(workspace, deleted))

    assert workspace.sh(listing) == before
    assert (
        workspace.sh("git status --porcelain; git fsck; git log --format=%s") == "second\nfirst\n"
    )


@pytest.mark.thorough("docker")
def test_a_refreshed_index_blocks_no_undo_and_a_changed_one_does(workspace):
    workspace.sh("git init -q; echo 1 > f; echo 1 > g; git add f; git commit -qm first")
    committed = workspace.exec("echo 2 > f; git commit -qam second")
    index = workspace.read(".git/index")
    workspace.sh("touch -d 2020-01-01 f; git status")
    assert workspace.read(".git/index") != index
    staged = workspace.exec("git add g")

    assert undo(workspace, committed).json()["error"]["paths"] == ["/workspace/.git/index"]
    checked(undo(workspace, staged))
    checked(undo(workspace, committed))
    assert workspace.sh("git status --porcelain; git log --format=%s; cat f") == "?? g\nfirst\n1\n"


@pytest.mark.thorough("docker")
def test_an_undo_never_breaks_a_repository(workspace):
    workspace.sh("git init -q; echo 1 | tee a > b; git add -A; git commit -qm one")
    second = workspace.exec("echo 2 > a; git commit -qam two")
    third = workspace.exec("echo 2 > b; git commit -qam three")
    workspace.sh("git branch kept")
    checked(undo(workspace, third))
    workspace.sh("echo 3 > b; git commit -qam four")
    checked(undo(workspace, second, on_conflict="skip"))

    assert (
        workspace.sh("git fsck; git log --format=%s --branches | sort | xargs; cat a")
        == "four one three two\n1\n"
    )


def test_only_success_is_kept_and_the_rest_of_the_container_is_shared(workspace):
    workspace.sh("mkdir d; echo old > d/f; echo tool > /tmp/installed")
    before = workspace.sh(LISTING)
    script = "cat /tmp/installed > new; mv d e; echo more >> e/f; pwd; touch /tmp/left; sleep 99 & "
    failed = workspace.exec(script + "exit 3", commit="on_success")
    tried = workspace.exec(script, commit="never")
    timed_out = workspace.exec(script + "wait", commit="on_success", timeout_ms=300)

    assert workspace.sh(LISTING) == before
    assert workspace.sh("ls /tmp/left; pgrep sleep || true") == "/tmp/left\n"
    for result in (failed, tried, timed_out):
        assert (result["committed"], result["stdout"], result["error"]) == (
            False,
            "/workspace\n",
            None,
        )
    assert "+tool\n" in workspace.get(f"/executions/{tried['id']}/diff", format="patch").text
    checked(workspace.post(f"/executions/{failed['id']}/apply"))
    assert workspace.exec("cat new >> e/f", commit="on_success")["committed"]
    assert workspace.sh("cat e/f") == "old\nmore\ntool\n"


def test_beside_a_job_it_has_its_own_overlay_or_is_refused(server, workspace):
    workspace.sh(f"echo old > f; {WAIT} && cp f seen && touch /tmp/done &")
    script = "echo new > f; touch /tmp/go; until [ -e /tmp/done ]; do sleep 0.02; done; ls; df >&2"
    if "copy" in server.setup:
        assert refusal(workspace.post("/exec", source=script, commit="never")) == (409, "EBUSY")
        return
    result = workspace.exec(script, commit="never")

    assert (result["stdout"], result["overlapped_with"]) == ("f\n", [])
    assert " /workspace\n" in result["stderr"]
    assert result["changes"] == {"added": 0, "modified": 1, "deleted": 0}
    assert eventually(lambda: workspace.read("seen")) == workspace.read("f") == b"old\n"
    assert not [*server.data.glob("containers/*/private-*")]


@pytest.mark.thorough("docker")
def test_no_other_command_sees_or_commits_what_may_be_held_back(server, workspace):
    held = workspace.begin("touch secret; echo waiting; sleep 99", commit="never")
    other = workspace.exec("ls; touch own", wait_ms=300 if "copy" in server.setup else None)
    synced = workspace.post("/container/sync")
    checked(workspace.post(f"/executions/{held}/kill"))

    assert synced.status_code == (409 if "copy" in server.setup else 200)
    assert (workspace.outcome(other["id"])["stdout"], workspace.paths()) == ("", ["own"])
    assert workspace.outcome(held)["changes"]["added"] == 1


@pytest.mark.thorough("docker")
def test_a_crash_keeps_nothing_of_a_command_that_may_be_held_back(server, workspace):
    name = workspace.begin("touch f; echo waiting; sleep 99", commit="on_success")
    mine = re.compile(f"{workspace.id.replace('-', '')}-container/private-")
    assert bool(mine.search(Path("/proc/mounts").read_text())) is ("fuse" in server.setup)
    server.kill()
    server.start()

    assert (workspace.outcome(name)["status"], workspace.sh("ls")) == ("lost", "")
    assert not mine.search(Path("/proc/mounts").read_text())


@pytest.mark.thorough("docker")
def test_a_dry_run_without_write_shows_its_diff(server, workspace):
    reader = workspace.using(server.client_with("exec"))
    result = reader.exec("echo new > f", commit="never")

    assert "+new" in reader.get(f"/executions/{result['id']}/diff").text
    assert workspace.paths() == []


@pytest.mark.thorough("docker")
def test_local_paths_stay_in_the_container(server):
    workspace = server.container_workspace(local_paths=[".venv", "**/node_modules"])
    made = workspace.exec(
        "mkdir -p .venv app/node_modules/x; echo 1 | tee .venv/f app/node_modules/x/f app/f"
    )
    workspace.sh(
        "cat .venv/f app/node_modules/x/f > both; install -Dt new/node_modules both",
        commit="on_success",
    )

    assert workspace.paths() == ["app", "app/f", "both", "new"]
    assert workspace.sh("cat new/node_modules/both") == "1\n1\n"
    for move in ("mv new moved", "mv moved new"):
        workspace.sh(move, commit="on_success")
    assert workspace.post("/purge", path="typo").status_code == 404
    assert workspace.sh("cat new/node_modules/both") == "1\n1\n"
    checked(undo(workspace, made))
    assert workspace.sh("ls -A") == ".venv\nboth\nnew\n"
    checked(server.api.patch(workspace.url, json={"local_paths": []}))
    assert (workspace.sh("ls -A; mkdir .venv"), ".venv" in workspace.paths()) == (
        "both\nnew\n",
        True,
    )
    workspace.begin("mkdir late; echo waiting; sleep 99")
    assert server.api.patch(workspace.url, json={"local_paths": ["late"]}).status_code == 409
    workspace.delete()


@pytest.mark.thorough("docker")
def test_collection_takes_nothing_from_a_running_container_and_a_purge_does(server, workspace):
    workspace.write("unread", b"mounted")
    workspace.write("secret", b"hush")
    waiting = workspace.begin(f"exec 3<unread; {WAIT}; cat <&3 >copy")
    checked(workspace.delete("/files/unread"))
    workspace.write("other", b"")
    workspace.sh("true")  # The container is now at the newest revision.
    collected = server.run("gc", workspace.name, "--keep-seconds=0").stdout
    assert f"{2 if 'fuse' in server.setup else 3} revision(s) expired" in collected
    release(workspace, waiting)
    checked(workspace.post("/purge", path="secret"))

    assert workspace.sh("ls; cat copy") == "copy\nother\nmounted"
