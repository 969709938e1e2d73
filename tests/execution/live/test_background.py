import pytest

from tests.harness.live import log
from tests.harness.server import Server, checked
from tests.harness.waiting import eventually
from tests.replies import message, refusal, server_sent_events

pytestmark = pytest.mark.container

OBEDIENT = 'echo ready; while read -r line; do eval "$line"; echo done $((++n)); done'


class Obedient:
    """A background execution that runs what it is sent, and is asleep otherwise."""

    def __init__(self, workspace):
        self._workspace, self._count = workspace, 0
        self.id = workspace.exec(OBEDIENT, background=True, interactive=True)["id"]

    def run(self, line):
        self._count += 1
        checked(self._workspace.post(f"/executions/{self.id}/stdin", data=f"{line}\n"))
        eventually(lambda: f"done {self._count}" in log(self._workspace, self.id))
        checked(self._workspace.post("/container/sync"))


def test_it_takes_no_slot_has_its_own_limit_and_outlives_its_worker(server, workspace):
    replies = [
        workspace.post("/exec", source="echo up; sleep 999", background=True) for _ in "abcd"
    ]
    names = [reply.json()["id"] for reply in replies[:3]]
    eventually(lambda: all(log(workspace, name) == "up\n" for name in names))
    server.kill("deskhand-worker")

    assert [reply.status_code for reply in replies] == [202, 202, 202, 507]
    assert "DESKHAND_MAX_BACKGROUND" in message(replies[3])
    assert workspace.sh("pgrep -c sleep") == "3\n"
    assert checked(workspace.post(f"/executions/{names[0]}/kill"))["status"] == "cancelled"
    checked(workspace.delete("/container"))
    assert [workspace.execution(name)["status"] for name in names] == ["cancelled"] * 3


def test_its_log_keeps_the_newest_and_a_timeout_still_counts(workspace):
    name = workspace.exec("seq 500000; echo oops >&2; exit 3", background=True)["id"]
    slow = workspace.exec("sleep 100", background=True, timeout_ms=100)["id"]
    ended, kept = workspace.outcome(name), log(workspace, name)

    assert (ended["status"], ended["exit_code"], ended["truncated"]) == ("failed", 3, True)
    assert 900_000 < len(kept) < 1_150_000
    assert log(workspace, name, tail=14) == kept[-14:] == "499999\n500000\n"
    assert log(workspace, name, "stderr", tail=100) == "oops\n"
    assert workspace.outcome(slow)["status"] == "timed_out"
    checked(workspace.delete(f"/executions/{name}"))
    assert refusal(workspace.get(f"/executions/{name}/output")) == (410, "EEXPIRED")


def test_events_can_follow_the_jobs_that_a_command_left(workspace):
    name = workspace.exec("mkfifo /tmp/go; echo now; cat /tmp/go &")["id"]
    route = f"{workspace.url}/executions/{name}/events"
    with workspace.api.stream("GET", route, params={"jobs": True}) as response:
        events = server_sent_events(response)
        assert next(events)["data"] == {"data": "now\n"}
        workspace.sh("echo later >/tmp/go")
        assert [(one["event"], one["data"].get("data")) for one in events] == [
            ("stdout", "later\n"),
            ("exit", None),
        ]


def test_its_diff_and_undo_pass_over_others_work_between_its_revisions(workspace):
    workspace.write("kept.txt", b"0\n")
    job = Obedient(workspace)
    job.run("mkdir out; echo 1 >out/a; echo 1 >kept.txt; echo 1 >shared")
    workspace.write("out/theirs", b"x")
    workspace.write("read.txt", b"theirs\n")
    workspace.write("shared", b"theirs\n")
    job.run("echo 2 >>out/a; echo 2 >>read.txt; echo 2 >>shared")
    route = f"/executions/{job.id}"
    diff = {one["path"]: one["patch"] for one in checked(workspace.get(f"{route}/diff"))["results"]}

    assert sorted(diff) == [f"/workspace/{n}" for n in ("kept.txt", "out/a", "read.txt", "shared")]
    assert diff["/workspace/read.txt"].endswith(" theirs\n+2\n")
    assert diff["/workspace/out/a"].endswith("+1\n+2\n")
    assert len(checked(workspace.post(f"{route}/kill"))["revisions"]) == 2
    refused = workspace.post(f"{route}/undo").json()["error"]
    assert (refused["code"], refused["uncertain"]) == ("ECONFLICT", ["/workspace/shared"])
    checked(workspace.post(f"{route}/undo", on_conflict="skip"))
    assert workspace.paths() == ["kept.txt", "out", "out/theirs", "read.txt", "shared"]
    assert (workspace.read("kept.txt"), workspace.read("read.txt")) == (b"0\n", b"theirs\n")


def test_each_undo_takes_back_what_it_has_done_since_the_last(workspace):
    job = Obedient(workspace)
    route = f"/executions/{job.id}/undo"
    job.run("echo 1 >a; echo 1 >b")
    checked(workspace.post(route))
    job.run("echo 2 >a; echo 2 >c")
    checked(workspace.post(f"/executions/{job.id}/kill"))
    undone = checked(workspace.post(route))
    assert (undone["changes"]["deleted"], workspace.paths()) == (2, [])
    checked(workspace.post(f"/revisions/{undone['revision']}/undo"))
    assert workspace.paths() == ["a", "c"]

    checked(workspace.post(route))
    assert workspace.paths() == []


def test_a_backup_has_logs_and_results_and_no_server_runs_after_it(server, workspace, tmp_path):
    job, cell = Obedient(workspace), workspace.exec("6 * 7", kernel="python")["id"]
    job.run("echo 1 >a")
    server.run("backup", "create", str(tmp_path / "all.tar")).check_returncode()
    restored = Server()
    restored.run("backup", "restore", str(tmp_path / "all.tar")).check_returncode()
    with restored:
        copy = workspace.using(restored.client(server.admin_token))

        assert (copy.outcome(job.id)["status"], log(copy, job.id)) == ("lost", "ready\ndone 1\n")
        assert copy.execution(cell)["results"] == [{"text/plain": "42"}]


def test_a_revoked_tokens_server_ends_and_a_dead_container_loses_it(server, workspace):
    token = checked(server.api.post("/tokens", json={"name": "t", "scopes": ["exec", "write"]}))
    theirs = Obedient(workspace.using(server.client(token["token"])))
    ours = Obedient(workspace)
    ours.run("echo 1 >a")
    checked(server.api.delete(f"/tokens/{token['id']}"))

    assert workspace.outcome(theirs.id)["status"] == "cancelled"
    assert workspace.execution(ours.id)["status"] == "running"
    server.kill("deskhand-computerd")
    lost = workspace.outcome(ours.id)
    assert (lost["status"], lost["changes"]["added"], workspace.read("a")) == ("lost", 1, b"1\n")
    assert "revisions so far stay" in lost["error"]["message"]


@pytest.mark.parametrize(
    ("fields", "expected", "word"),
    [
        ({"background": True, "commit": "never"}, (400, "EINVAL"), "commit"),
        ({"kernel": "python", "commit": "on_success"}, (400, "EINVAL"), "commit"),
        ({"kernel": "python", "stdin": "x"}, (400, "EINVAL"), "stdin"),
        ({"kernel": "ruby"}, (400, "EINVAL"), "kernel"),
        ({"tty": {"cols": 0, "rows": 1}}, (400, "EINVAL"), "cols"),
        ({"session": "a b"}, (400, "EINVAL"), "session"),
        ({"session": "a", "backend": "shell"}, (400, "EINVAL"), "needs a container"),
        ({"cwd": "/tmp", "backend": "shell"}, (403, "EACCES"), "outside /workspace"),
    ],
)
def test_what_cannot_be_honoured_is_refused(workspace, fields, expected, word):
    refused = workspace.post("/exec", source="true", **fields)

    assert (refusal(refused), word in message(refused)) == (expected, True)


@pytest.mark.parametrize("fields", [{"background": True}, {"session": "a"}, {"kernel": "python"}])
def test_what_lasts_needs_the_right_to_write(server, workspace, fields):
    reader = workspace.using(server.client_with("exec"))

    assert refusal(reader.post("/exec", source="1", **fields)) == (403, "EACCES")
