import base64
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.execution.contract.gates import WAIT, release
from tests.harness.server import checked
from tests.harness.waiting import eventually
from tests.replies import refusal, server_sent_events

pytestmark = [pytest.mark.container, pytest.mark.thorough("copy")]
MIB = 1 << 20


def test_the_reply(server, workspace):
    result = workspace.exec("echo out; echo err >&2; echo x >f; exit 3", id="first")
    runtime, files = server.setup.split("-")[:2]

    assert result == workspace.execution("first")
    assert result == result | {
        "backend": "container",
        "status": "failed",
        "exit_code": 3,
        "stdout": "out\n",
        "stderr": "err\n",
        "truncated": False,
        "value": None,
        "committed": True,
        "revision": 1,
        "changes": {"added": 1, "modified": 0, "deleted": 0},
        "conflicts": [],
        "skipped": [],
        "overlapped_with": [],
        "uncertain": [],
        "error": None,
        "parent": None,
    }
    assert result["started_at"] < result["finished_at"]
    assert checked(workspace.get("/container")) == {
        "state": "running",
        "runtime": runtime,
        "files": files,
        "system_bytes": 0,
        "saved_at": None,
    }
    assert [(e["action"], e["revision"]) for e in workspace.events(execution="first")][:4] == [
        ("exec.start", None),
        ("container.start", None),
        ("exec.commit", 1),
        ("exec.finish", 1),
    ]


def test_the_image_has_the_tools(shared):
    script = (
        "for t in bash git curl jq python3 npm apt-get; do $t --version >/dev/null || exit; done"
    )

    assert shared.sh(f"{script}; node --version").startswith("v22.")


def test_env_cwd_and_stdin(server):
    workspace = server.container_workspace(env={"A": "workspace", "B": "workspace"})
    workspace.write("sub dir/f", b"")
    hostile = "$(exit 1) ' \"\n"
    output = workspace.sh('echo "$A $B"; pwd; cat', env={"B": hostile}, cwd="sub dir", stdin="in")
    missing = workspace.exec("echo ran", cwd="/workspace/none")
    log = str(workspace.events())
    workspace.delete()

    assert output == f"workspace {hostile}\n/workspace/sub dir\nin"
    assert (missing["status"], missing["stdout"], missing["error"]["code"]) == (
        "failed",
        "",
        "ENOENT",
    )
    assert "exit 1" not in log
    assert not list(server.data.glob("workspaces/*/executions/*.request"))


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("cat; echo done", "done\n"),
        ("cat <<END\nno newline\nEND", "no newline\n"),
        (r"printf 'a\342'", "a\ufffd"),
        (r"printf '\346\227'; sleep 0.1; printf '\245'", "日"),
        ("cd /tmp; printf 'é日本' >a; cat a >b; cmp a b && cat b", "é日本"),
        ("yes | head -1", "y\n"),
        ("echo late | tee >(cat) >/dev/null", "late\n"),
        ("pkill -f 'only in this source'; echo alive", "alive\n"),
        ("#" + "x" * 900_000 + "\necho long", "long\n"),
        ("", ""),
    ],
    ids=lambda value: value[:20],
)
def test_scripts_that_other_sandboxes_got_wrong(shared, source, expected):
    assert shared.sh(source) == expected


def test_base64_is_exact_both_ways(shared):
    data = base64.b64encode(os.urandom(MIB - 2) + b"a\342").decode()

    assert shared.sh("cat | cat", stdin=data, encoding="base64") == data


def test_unread_stdin_holds_nothing_up(shared):
    assert shared.sh("echo ok", stdin="x" * 8 * MIB) == "ok\n"


def test_long_output_is_cut_in_the_reply_and_kept_up_to_its_limit(shared):
    result = shared.exec("printf x; yes é | tr -d '\\n' | head -c 5M; echo end >&2")
    kept = shared.get(f"/executions/{result['id']}/output", stream="stdout").content

    assert (result["status"], result["truncated"], result["stderr"]) == ("completed", True, "end\n")
    assert result["stdout"] == "x" + "é" * (MIB // 2 - 1)
    assert kept == ("x" + "é" * (3 * MIB // 2 - 1)).encode()


def test_a_timeout_keeps_the_files_and_the_next_command_runs(workspace):
    result = workspace.exec("echo x >f; trap '' TERM; sleep 999", timeout_ms=1000)

    assert (result["status"], result["exit_code"], result["committed"]) == ("timed_out", 124, True)
    assert workspace.sh("echo ok; pgrep sleep || true") == "ok\n"


def test_a_kill_leaves_no_descendant_and_spares_other_jobs(workspace):
    workspace.sh("sleep 888 &")
    escapes = "(setsid env -i sleep 999 &); (trap '' TERM; sleep 999) & sleep 999 &"
    name = workspace.begin(f"{escapes} echo x >f; echo started; wait")
    result = checked(workspace.post(f"/executions/{name}/kill"))

    assert (result["status"], result["exit_code"], result["committed"]) == ("cancelled", 130, True)
    assert workspace.sh("pgrep -a sleep | cut -d' ' -f2-") == "sleep 888\n"
    assert checked(workspace.post(f"/executions/{name}/kill")) == result


def test_a_kill_sends_the_chosen_signal_first(shared):
    name = shared.begin("trap 'echo interrupted; exit' INT; echo started; sleep 999")
    result = checked(shared.post(f"/executions/{name}/kill", signal="INT"))

    assert (result["status"], result["stdout"]) == ("cancelled", "started\ninterrupted\n")


def test_a_kill_right_after_the_start_is_not_missed(workspace):
    for _ in range(5):
        name = workspace.exec("sleep 999", wait=False)["id"]
        workspace.post(f"/executions/{name}/kill")
        assert workspace.outcome(name)["status"] == "cancelled"


def test_an_id_runs_once(workspace):
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: workspace.exec("echo x >>f", id="once"), range(8)))
    checked(workspace.delete("/executions/once"))
    workspace.exec("echo x >>f", id="once")

    assert (results, workspace.read("f")) == ([results[0]] * 8, b"x\n")
    assert refusal(workspace.post("/exec", source="true", id="once")) == (409, "ECONFLICT")
    assert refusal(workspace.get("/executions/once/output")) == (410, "EEXPIRED")


def test_output_is_live_and_a_stream_resumes(workspace):
    waiting = workspace.post("/exec", source=f"{WAIT}; echo two >&2", wait_ms=50)
    url = f"{workspace.url}/executions/{waiting.json()['id']}"
    with workspace.api.stream("GET", f"{url}/events") as response:
        first = next(server_sent_events(response))
    assert (waiting.status_code, first["data"]) == (202, {"data": "waiting\n"})
    assert refusal(workspace.api.delete(url)) == (409, "EBUSY")

    with workspace.api.stream(
        "GET", f"{url}/events", headers={"Last-Event-ID": first["id"]}
    ) as rest:
        release(workspace, waiting.json()["id"])
        second, last = server_sent_events(rest)
    with workspace.api.stream("GET", f"{url}/events") as replay:
        assert list(server_sent_events(replay)) == [first, second, last]

    assert (second["event"], second["data"]) == ("stderr", {"data": "two\n"})
    assert (last["event"], last["data"]["status"]) == ("exit", "completed")


def test_a_workspace_runs_24_at_once(workspace):
    names = [workspace.exec("sleep 999", wait=False)["id"] for _ in range(24)]
    refused = workspace.post("/exec", source="true")
    listed = checked(workspace.get("/executions"))["results"]

    assert (refusal(refused), refused.headers["Retry-After"]) == ((429, "EAGAIN"), "1")
    assert [execution["id"] for execution in listed] == names[::-1]


def test_deleting_a_workspace_ends_its_commands_and_container(server, workspace):
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(workspace.exec, "echo started; sleep 999", id="long")
        eventually(lambda: workspace.get("/executions/long").json().get("stdout"))
        checked(workspace.delete())

        assert waiting.result()["status"] == "cancelled"
    assert eventually(lambda: not list(server.data.glob(f"containers/{workspace.id[:8]}*")))
