import pytest

from tests.harness.server import checked
from tests.replies import refusal

pytestmark = pytest.mark.container

STATE = 'echo "$PWD ${A-unset}"'


def test_a_session_survives_every_way_that_a_command_can_end(workspace):
    endings = ["exit 3", "set -e; false; A=no", "trap 'echo bye' EXIT", "set -x", "exec 2>&-"]
    endings += ["PATH=/nowhere; false; PATH=/usr/bin:/bin", "kill -TERM $$", "\nif then fi (("]
    for number, ending in enumerate(endings):
        start = f"mkdir -p /tmp/{number}; cd /tmp/{number}; export A={number}"
        ran = workspace.exec(f"{start}\n{ending}", session="s")
        assert "deskhand" not in ran["stderr"]
        assert workspace.sh(STATE, session="s") == f"/tmp/{number} {number}\n", ending
    slow = workspace.exec("cd /tmp; export A=slow; sleep 100", session="s", timeout_ms=1500)
    assert (slow["status"], workspace.sh(STATE, session="s")) == ("timed_out", "/tmp slow\n")
    workspace.exec("A=killed; kill -KILL $$", session="s")
    assert workspace.sh(f"{STATE}; unset A", session="s") == "/tmp slow\n"
    assert workspace.sh(STATE, session="s") == "/tmp unset\n"


def test_a_request_wins_over_its_session_which_is_nobody_elses(workspace):
    workspace.sh("mkdir d; cd d; export A=$'one\\ntwo=\\xff'", session="s")
    workspace.exec("cd /; export A=dry", session="s", commit="never")

    assert workspace.sh('printf %s "$A" | xxd -p', session="s") == "6f6e650a74776f3dff\n"
    assert workspace.sh(STATE, session="other") == workspace.sh(STATE) == "/workspace unset\n"
    assert workspace.sh(STATE, session="s", env={"A": "own"}, cwd="/usr") == "/usr own\n"
    workspace.sh("cd /workspace/d; rmdir /workspace/d", session="s")
    assert "give another in `cwd`" in workspace.exec("pwd", session="s")["error"]["message"]
    assert workspace.sh("pwd", session="s", cwd="/workspace") == "/workspace\n"


def test_the_first_command_after_a_stop_hears_what_was_lost(workspace):
    assert workspace.exec("sleep 100 &", session="s")["restarted"] is None
    checked(workspace.delete("/container"))
    assert refusal(workspace.get("/container/files/tmp/gone")) == (404, "ENOENT")
    first, second = (workspace.exec("true", backend="container") for _ in "12")

    assert first["restarted"]["lost"] == ["processes", "sessions", "tmp", "system_files"]
    assert second["restarted"] is None
    assert workspace.exec("true", session="s")["restarted"]["lost"] == ["sessions"]
    assert workspace.exec("true", session="new")["restarted"] is None
