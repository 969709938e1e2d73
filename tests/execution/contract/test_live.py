"""Servers, terminals, sessions, kernels and the container's own files, on every runtime."""

import json
from pathlib import Path

import pytest

from tests.harness.live import WEB_APP, attached, log, open_shell, preview, serve, websocket
from tests.harness.server import checked
from tests.harness.waiting import eventually
from tests.replies import refusal

pytestmark = pytest.mark.container


def changed(workspace, name):
    found = checked(workspace.get(f"/executions/{name}/diff"))["results"]
    return {one["path"].removeprefix("/workspace/"): one["change"] for one in found}


def test_a_server_has_a_log_a_port_a_preview_and_revisions_of_its_own(workspace):
    name = serve(workspace, f"echo starting; echo up >server.log; {WEB_APP}", 8000)
    _, visitor = preview(workspace, 8000)
    (port,) = checked(workspace.get("/ports"))["results"]
    other = workspace.exec("echo mine >mine.txt")

    assert visitor.request("POST", "/", content=b"\xff" * 300_000).content == b"\xff" * 300_000
    with visitor.websocket("/socket") as peer:
        peer.send("hello")
        assert peer.recv(30) == "hello"
    with websocket(workspace, "/ports/8000/tunnel") as tunnel:
        tunnel.send(b"GET / HTTP/1.0\r\n\r\n")
        assert tunnel.recv(30).startswith(b"HTTP/1.1 200")
    assert (port["execution"], port["command"]) == (name, "python3 -")
    assert (other["overlapped_with"], changed(workspace, other["id"])) == (
        [],
        {"mine.txt": "added"},
    )
    assert changed(workspace, name) == {"server.log": "added"}
    ended = checked(workspace.post(f"/executions/{name}/kill"))
    assert (ended["status"], ended["stdout"], ended["committed"]) == (
        "cancelled",
        "starting\n",
        True,
    )
    assert visitor.get().status_code == 502


def test_a_terminal_has_job_control_a_size_and_a_recording_without_keystrokes(workspace):
    name = open_shell(workspace)
    with attached(workspace, name) as first:
        first.type("read -sp 'Secret? ' word; echo ${#word} >length; echo got$((1))\r")
        first.until("\rSecret? ")
        first.type("hunter2\r")
        first.until("got1")
        first.type("sh -c 'echo run$((1)); exec sleep 100'\r")
        first.until("run1")
        first.type("\x1a")
        first.until("Stopped")
        first.send("resize", cols=123, rows=45)
        first.type("stty size\r")
        first.until("45 123")
    eventually(lambda: workspace.read("length") == b"7\n")
    with attached(workspace, name, f"after={first.position}") as second:
        second.type("fg\r")
        assert "Stopped" not in second.until("sleep 100'")
        eventually(lambda: "S" in workspace.sh("ps -o stat= -C sleep"))
        second.type("\x03")
        second.until("> ")
        second.type("exit 3\r")
        ended = second.exit()
    cast = workspace.get(f"/executions/{name}/recording").text
    header, *events = map(json.loads, cast.splitlines())
    revision = checked(workspace.get("/revisions"))["results"][0]

    assert (ended["exit_code"], ended["changes"]["added"]) == (3, 1)
    assert (revision["operation"], revision["execution"]) == ("exec.terminal", name)
    assert (header["version"], header["width"], header["height"]) == (2, 80, 24)
    assert [data for _, kind, data in events if kind == "r"] == ["123x45"]
    assert "got1" in cast
    assert "hunter2" not in cast + json.dumps(workspace.events())


def test_input_sessions_and_the_output_of_jobs(workspace):
    asking = workspace.exec("read -r word; echo got $word; cat", interactive=True, wait=False)["id"]
    # Docker may first have to load the image, for longer than a request waits.
    eventually(lambda: workspace.post(f"/executions/{asking}/stdin", data="yes\n").is_success, 200)
    eventually(lambda: log(workspace, asking) == "got yes\n")
    checked(
        workspace.post(f"/executions/{asking}/stdin", data="AP8=", encoding="base64", close=True)
    )
    assert workspace.outcome(asking)["exit_code"] == 0
    assert workspace.get(f"/executions/{asking}/output").content == b"got yes\n\0\xff"

    workspace.exec("mkfifo /tmp/go; cd /tmp; export A='1 2'; exit 4", session="s")
    left = workspace.exec('echo "$PWD $A"; cat go &', session="s")
    assert (left["stdout"], [job["command"] for job in left["jobs"]]) == ("/tmp 1 2\n", ["cat go"])
    workspace.sh("echo later >go", cwd="/tmp")
    eventually(lambda: log(workspace, left["id"]) == "/tmp 1 2\nlater\n")


def test_cells_keep_their_state_and_have_a_diff_and_an_undo(workspace):
    def cell(source, **fields):
        return workspace.exec(source, kernel="python", **fields)

    cell("x = 20")
    slow = cell("import time\nx += 1\ntime.sleep(100)", timeout_ms=1000)
    wrote = cell("open('x.txt', 'w').write(str(2 * x))\nprint('done')\nx")

    assert (slow["status"], slow["error"]) == ("timed_out", None)
    assert (wrote["stdout"], wrote["results"]) == ("done\n", [{"text/plain": "21"}])
    assert (workspace.read("x.txt"), wrote["uncertain"], wrote["jobs"]) == (b"42", [], [])
    checked(workspace.post(f"/executions/{wrote['id']}/undo"))
    assert cell("import os; print(os.listdir())")["stdout"] == "[]\n"


def test_the_containers_own_files_resolve_inside_it(workspace, tmp_path):
    def url(path):
        return f"{workspace.url}/container/files{path}"

    (secret := tmp_path / "secret").write_text("the host's")
    made = workspace.api.put(url("/tmp/new/a.txt"), content=b"one")
    workspace.sh(f"ln -s {secret} /tmp/out; ln -s /workspace /tmp/in; cat /tmp/new/a.txt >seen")
    through_link = checked(workspace.api.put(url("/tmp/in/b.txt"), content=b"two"))

    assert (made.status_code, made.json()["revision"], workspace.read("seen")) == (
        201,
        None,
        b"one",
    )
    assert refusal(workspace.api.get(url("/tmp/out"))) == (404, "ENOENT")
    checked(workspace.api.put(url("/tmp/out"), content=b"the container's"))
    assert Path(secret).read_text() == "the host's"
    assert (through_link["revision"], workspace.read("b.txt")) == (2, b"two")
    checked(workspace.api.delete(url("/tmp/new"), params={"recursive": True}))
    assert workspace.sh("ls /tmp/new 2>&1 || cat /tmp/out").endswith("the container's")
