"""Outside changes reach running processes, with their descriptors and watchers intact."""

import pytest

from tests.execution.contract.gates import asleep_until, wake
from tests.harness.server import checked
from tests.harness.waiting import eventually
from tests.replies import refusal

pytestmark = [pytest.mark.container, pytest.mark.thorough("docker", "copy]")]

EDIT = {"old_text": "early", "new_text": "later"}


def test_a_running_command_sees_an_edit(workspace):
    workspace.write("d/f", b"old")
    name = workspace.begin("echo waiting; until grep -q new d/f; do sleep 0.02; done; echo >d/f")
    workspace.write("d/f", b"new")

    assert workspace.outcome(name)["conflicts"] == [{"path": "/workspace/d/f"}]


def test_a_later_write_wins_over_a_running_commands_and_both_are_kept(server):
    workspace = server.workspace()
    writers = {
        "put": lambda: workspace.write("put", b"later"),
        "edit": lambda: workspace.post("/tools/edit", path="edit", edits=[EDIT]),
        "shell": lambda: workspace.sh("printf later >shell", backend="shell"),
    }
    if "fuse" in server.setup:
        writers["private"] = lambda: workspace.sh("printf later >private", commit="on_success")
    for path, write in writers.items():
        source = f"printf early >{path}; echo waiting; until grep later {path}; do sleep 0.02; done"
        name = workspace.begin(source, backend="container", timeout_ms=30_000)
        write()
        result, revision = workspace.outcome(name), workspace.show()["revision"]

        assert (result["stdout"], result["uncertain"]) == (
            "waiting\nlater\n",
            [f"/workspace/{path}"],
        )
        assert [workspace.read(path, revision=revision - n) for n in (0, 1)] == [b"later", b"early"]
    workspace.delete()


def test_a_script_that_runs_is_replaced_and_not_overwritten(workspace):
    workspace.write("run.sh", f"{asleep_until('go')}\necho old\n")
    name = workspace.begin("bash run.sh; cat run.sh")
    workspace.write("run.sh", new := "#" * 100 + "\necho new\n")

    assert wake(workspace, "go", name)["stdout"] == f"waiting\nold\n{new}"


def test_a_watcher_of_one_file_sees_every_write(workspace):
    script = """
const fs = require("fs")
fs.watch("f", () => fs.writeFileSync("seen", fs.readFileSync("f")))
fs.writeFileSync("/tmp/ready", "")"""
    workspace.write("f", b"0")
    workspace.sh('node -e "$S" & until [ -e /tmp/ready ]; do sleep 0.02; done', env={"S": script})
    for text in ("first", "2nd"):
        workspace.write("f", text)
        workspace.sh(f'until [ "$(cat seen)" = {text} ]; do sleep 0.02; done', timeout_ms=60_000)


def test_descriptors_follow_an_edit_and_a_move(workspace):
    workspace.write("d/f", b"old")
    workspace.write("log", b"old\n")
    name = workspace.begin(
        "exec 3<d/f 4>>log; cd d; echo waiting; until [ -e go ]; do sleep 0.02; done;"
        "cat <&3; echo more >&4; pwd -P"
    )
    checked(workspace.post("/fs/move", source="d", destination="e"))
    workspace.write("log", b"")
    workspace.write("e/f", b"new ")
    eventually(lambda: workspace.sh("cat e/f") == "new ")
    workspace.write("e/go", b"")

    assert workspace.outcome(name)["stdout"] == "waiting\nnew /workspace/e\n"
    assert workspace.read("log") == b"more\n"


def test_a_program_that_runs_is_replaced_and_not_overwritten(workspace):
    workspace.sh("cp /bin/sleep nap; ./nap 999 & until pgrep -x nap; do sleep 0.01; done")
    workspace.write("nap", b"text")

    assert workspace.sh("cat nap; pgrep -cx nap") == "text1\n"


def test_make_rebuilds_after_an_undo_a_restore_and_an_apply(workspace):
    workspace.write("Makefile", b"out: in\n\tcp in out\n")
    first = workspace.write("in", b"1")["revision"]
    build = "sleep 0.02; make -s; cat out; sleep 0.02"
    held = workspace.exec("printf 3 >in", commit="never")
    edit = workspace.write("in", b"2")["revision"]
    assert workspace.sh(build) == "2"
    checked(workspace.post(f"/revisions/{edit}/undo"))
    assert workspace.sh(build) == "1"
    checked(workspace.post(f"/executions/{held['id']}/apply"))
    assert workspace.sh(build) == "3"
    checked(workspace.post("/restore", revision=first, path="in"))
    assert workspace.sh(build) == "1"


def test_a_path_that_grows_too_long_is_never_taken_for_a_deletion(workspace):
    deep = "d/" + "/".join(["x" * 250] * 16)
    workspace.write(deep, b"kept")
    workspace.sh("true")
    for route in ("/fs/move", "/fs/copy"):
        answer = workspace.post(route, source="d", destination="e" * 200)
        assert refusal(answer) == (400, "ENAMETOOLONG")

    assert workspace.exec("echo >ok")["changes"] == {"added": 1, "modified": 0, "deleted": 0}


def test_a_write_in_the_middle_of_a_push_is_not_lost(workspace):
    script = """
import os
fd = os.open("f", os.O_RDONLY)
print("waiting", flush=True)
while os.pread(fd, 1, 0) != b"b": pass
with open("f", "ab") as file: file.write(b"mine")"""
    workspace.write("f", b"a" * (size := 24 << 20))
    name = workspace.begin('python3 -c "$S"', env={"S": script})
    workspace.write("f", b"b" * size)

    assert workspace.outcome(name)["conflicts"] == [{"path": "/workspace/f"}]
    assert workspace.read("f").lstrip(b"b") == b"mine"
