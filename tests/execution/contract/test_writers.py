"""A change belongs to its writer, and no process loses a file that it is writing."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import settings

from deskhand.cli import main
from tests.execution.contract.gates import asleep_until, wake
from tests.harness.server import checked
from tests.harness.waiting import eventually
from tests.replies import refusal

pytestmark = [
    pytest.mark.container,
    pytest.mark.thorough("docker", "bubblewrap-copy]", "bubblewrap-copy-1", "bubblewrap-copy-0"),
]

# For each line that it is sent, it writes to a log and a database that it keeps open.
SERVER = """
import sqlite3
log, db = open("app.log", "a", 1), sqlite3.connect("app.db", isolation_level=None)
db.executescript("PRAGMA journal_mode=WAL; CREATE TABLE t (line)")
while True:
    with open("/tmp/out", "w"): pass
    line = open("/tmp/in").read()
    log.write(line); db.execute("INSERT INTO t VALUES (?)", (line,))
"""
NOTHING = {"added": 0, "modified": 0, "deleted": 0}


def start_server(workspace):
    return workspace.exec(
        'mkfifo /tmp/in /tmp/out; python3 -c "$S" & cat /tmp/out', env={"S": SERVER}
    )


def tell(line):
    return f"echo {line} >/tmp/in; cat /tmp/out"


def undo(workspace, result, **options):
    return workspace.post(f"/executions/{result['id']}/undo", **options)


def changed(workspace, route="", **params):
    found = checked(workspace.get(f"{route}/diff", format="names", limit=1000, **params))["results"]
    return [one["path"].removeprefix("/workspace/") for one in found]


def test_a_jobs_files_are_not_the_work_of_a_command_during_which_it_wrote(server, workspace):
    job = start_server(workspace)
    result = workspace.exec(f"{tell('one')}; sleep 0.3; echo x >mine")
    if not server.is_root and result["uncertain"]:  # Both were awake, and no pid is known.
        assert "/workspace/mine" not in result["uncertain"]
        assert "jobs" in result["overlapped_with"]
        assert undo(workspace, result).json()["error"]["uncertain"] == result["uncertain"]
        checked(undo(workspace, result, on_conflict="skip"))
    else:
        assert (changed(workspace, f"/executions/{result['id']}"), result["uncertain"]) == (
            ["mine"],
            [],
        )
        newest = checked(workspace.get("/revisions", path="app.log"))["results"][0]
        assert (newest["operation"], newest["jobs_of"]) == ("container.background", [job["id"]])
        checked(undo(workspace, result))
    workspace.sh(tell("two"))

    eventually(lambda: workspace.read("app.log") == b"one\ntwo\n")
    assert workspace.read("mine") is None


def test_what_would_detach_a_job_from_its_file_is_refused_and_names_it(workspace):
    job = start_server(workspace)
    workspace.write("other", b"")
    for answer in (
        undo(workspace, job, on_conflict="overwrite"),
        workspace.post("/restore", revision=0),
        workspace.post("/restore", revision=0, dry_run=True),
        workspace.delete("/files/app.log"),
        workspace.post("/fs/delete", paths=["app.db"]),
        workspace.post("/fs/move", source="app.log", destination="old.log"),
        workspace.post("/fs/move", source="other", destination="app.log"),
        workspace.post("/fs/copy", source="other", destination="app.log"),
        workspace.upload(bytes(1024), replace=True),
    ):
        assert refusal(answer) == (409, "EBUSY")
        error = answer.json()["error"]
        assert job["id"] in error["message"]
        assert "python3" in error["writers"][0]["command"]
    checked(workspace.delete("/files/other"))
    checked(workspace.delete(f"/processes/{error['writers'][0]['pid']}"))
    checked(workspace.post("/restore", revision=0))

    assert workspace.sh("ls") == ""


def test_an_execution_that_would_delete_a_jobs_file_is_held_back(server):
    workspace = server.workspace()
    job = start_server(workspace)
    ways = [{"backend": "shell"}, {"commit": "on_success"}][: 2 if "fuse" in server.setup else 1]
    for way in ways:
        result = workspace.exec("rm app.db; echo x >other", **way)
        assert (result["status"], result["error"]["code"]) == ("failed", "EBUSY")
        assert job["id"] in result["error"]["message"]
        assert (workspace.read("other"), bool(workspace.read("app.db"))) == (None, True)
    checked(workspace.delete("/container"))
    checked(workspace.post(f"/executions/{result['id']}/apply", on_conflict="overwrite"))

    assert (workspace.read("other"), workspace.read("app.db")) == (b"x\n", None)
    workspace.delete()


def test_a_log_that_is_reopened_for_each_line_is_being_written(server, workspace, monkeypatch):
    workspace.write("app.txt", b"old")
    job = workspace.exec("while :; do echo line >>server.log; sleep 0.05; done &")
    written = workspace.write("app.txt", b"new")["revision"]
    for _ in range(2):
        before = workspace.read("server.log")
        eventually(lambda: workspace.read("server.log") != before)  # noqa: B023

    assert changed(workspace) == ["app.txt"]
    assert checked(workspace.get("/revisions", jobs=False))["results"][0]["revision"] == written
    error = workspace.post("/restore", revision=1).json()["error"]
    assert (error["code"], error["writers"][0]["execution"]) == ("EBUSY", job["id"])
    assert refusal(workspace.delete("/files/server.log")) == (409, "EBUSY")
    monkeypatch.setenv("DESKHAND_URL", server.url)
    monkeypatch.setenv("DESKHAND_TOKEN", server.admin_token)
    assert main(["undo", workspace.name]) == 0
    assert workspace.sh("cat app.txt") == "old"


def test_a_command_is_not_credited_with_what_another_did(workspace):
    workspace.write("src/a", b"a")
    first = workspace.begin(f"rm -rf src; {asleep_until('go')}")
    second = workspace.exec("ls")
    assert (second["stdout"], second["changes"], second["revision"]) == ("", NOTHING, None)
    first = wake(workspace, "go", first)

    assert (first["changes"]["deleted"], first["uncertain"]) == (1, [])
    assert first["overlapped_with"][0] == second["id"]


def test_an_undo_keeps_what_another_command_was_writing(workspace):
    workspace.write("src/a", b"a")
    first = workspace.begin(f"echo good >report; {asleep_until('go')}")
    second = workspace.exec("rm -rf src")
    wake(workspace, "go", first)
    checked(undo(workspace, second))

    assert workspace.sh("cat report src/a") == "good\na"


def test_a_file_that_is_moved_before_it_is_committed_stays_its_writers(workspace):
    first = workspace.begin(f"echo good >report; {asleep_until('go')}")
    second = workspace.exec("mv report moved")
    wake(workspace, "go", first)
    checked(undo(workspace, second, on_conflict="skip"))

    assert (second["uncertain"], workspace.read("moved")) == (["/workspace/moved"], b"good\n")


def test_a_command_that_stores_no_contents_is_committed_beside_a_job(workspace):
    start_server(workspace)
    workspace.write("src/a", b"a")
    result = workspace.exec(f"rm -r src; mkdir empty; sleep 0.3; {tell('one')}")

    assert (result["status"], result["committed"]) == ("completed", True)
    assert {"src/a", "empty"} <= set(changed(workspace, f"/executions/{result['id']}"))


def test_work_on_one_file_is_marked_and_an_undo_leaves_it(workspace):
    first = workspace.begin(f"echo one | tee theirs >>log; {asleep_until('go')}")
    second = workspace.exec("echo two | tee ours >>log")
    first = wake(workspace, "go", first)
    shared = ["/workspace/log", "/workspace/theirs"]

    assert first["uncertain"] == second["uncertain"] == shared
    assert checked(workspace.get("/revisions"))["results"][0]["uncertain"] == shared
    assert shared in [one["uncertain"] for one in checked(workspace.get("/executions"))["results"]]
    error = undo(workspace, second).json()["error"]
    assert (error["uncertain"], error["overlapped_with"]) == (shared, [first["id"]])
    assert [one["path"] for one in checked(undo(workspace, first))["skipped"]] == shared
    checked(undo(workspace, second, on_conflict="skip"))
    assert workspace.sh("ls") == "log\ntheirs\n"
    checked(undo(workspace, second, paths=["log"]))
    assert workspace.sh("ls") == "theirs\n"


def test_a_command_over_a_limit_takes_nothing_of_a_jobs_with_it(workspace):
    start_server(workspace)
    result = workspace.exec(f"{tell('one')}; sleep 0.3; truncate -s 30M a b c d")
    workspace.sh(tell("two"))

    assert result["error"]["code"] == "EDQUOT"
    eventually(lambda: workspace.read("app.log") == b"one\ntwo\n")
    assert "a" not in workspace.sh("ls").split()


def test_a_job_over_a_limit_is_ended_and_the_next_command_is_told(workspace):
    workspace.sh("mkfifo /tmp/in; (read </tmp/in; exec 3>big; truncate -s 1T big; sleep 999) &")
    workspace.sh("(sleep 0.3; echo >/tmp/in) &")
    eventually(lambda: not checked(workspace.get("/processes"))["results"])
    result = workspace.exec("ls")

    assert result["stdout"] == ""
    assert "DESKHAND_MAX_FILE_BYTES" in result["skipped"][0]["reason"]


def _steps(chance, name):
    """Shell code that writes only files whose names hold `name`, by every kind of process."""
    steps = []
    for _ in range(chance.randint(1, 6)):
        one, other = (
            f"{chance.choice(['', 'shared/'])}{name}-{chance.randint(1, 3)}" for _ in "12"
        )
        steps += [
            chance.choice(
                [
                    f"echo $RANDOM >>{one}",
                    f"date +%N >{one}",
                    f"rm -rf {one}",
                    f"mv -T {one} {other}",
                    f"mkdir -p {one}/d; touch {one}/d/{name}-f",
                    f"chmod 700 {one}",
                    f"ln -sfT $RANDOM {one}.link",
                    f"sed -i s/1/2/ {name}/text",
                ]
            ),
            f"sleep {chance.choice([0, 0.01, 0.1, 0.2])}",
        ]
    return "; ".join(steps)


@pytest.mark.parametrize("seed", range(settings().max_examples // 100))
def test_every_change_is_credited_to_its_writer_or_marked_uncertain(workspace, seed):
    chance = random.Random(seed)
    names = [f"{chance.choice(['cmd', 'cmd', 'job', 'api'])}{number}" for number in range(16)]
    workspace.sh(f"mkdir shared; for n in {' '.join(names)}; do mkdir $n; echo 1 >$n/text; done")
    plans = [(name, _steps(chance, name)) for name in names]

    def act(name, steps):
        if name.startswith("api"):
            workspace.write(f"shared/{name}-1", steps)
        else:
            workspace.exec(f"(sleep 0.1; {steps}) &" if "job" in name else steps, id=name)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda plan: act(*plan), plans))
    eventually(lambda: not checked(workspace.get("/processes"))["results"])
    listing = workspace.sh("find . -mindepth 1 -printf '%P\\n'").split()
    certain = 0
    for revision in checked(workspace.get("/revisions", limit=1000))["results"][:-2]:
        credited = [revision["execution"], *revision["jobs_of"]]
        for path in changed(workspace, to=revision["revision"]):
            writer = path.removeprefix("shared/").replace("/", "-").split("-")[0]
            if not any(f"/workspace/{path}/".startswith(f"{u}/") for u in revision["uncertain"]):
                certain += 1
                assert writer in credited or revision["target"] == f"/workspace/{path}", revision

    assert certain > 3
    assert "lost" not in [one["status"] for one in checked(workspace.get("/executions"))["results"]]
    assert sorted(workspace.paths()) == sorted(listing)
