"""What a model can do with tools alone."""

import base64
import re

import pytest

from tests.harness.live import Visitor
from tests.replies import message, refusal
from tests.toolkit.calling import ask, pages, use

pytestmark = pytest.mark.container


def typed(workspace, name, text, answer):
    """Returns what it printed, up to the line that has `answer`."""
    first = use(workspace, "input", execution=name, text=text)
    rest = use(workspace, "wait", execution=name, text=answer)
    assert rest["data"]["found"], rest["text"]
    return first["data"]["output"] + rest["data"]["output"]


def test_stepping_through_pdb(workspace):
    use(workspace, "write", path="a.py", content="x = 6\nx *= 7\nprint('result', x)\n")
    name = use(workspace, "exec", command="python3 -m pdb a.py", interactive=True)["data"]["id"]
    assert use(workspace, "wait", execution=name, text="(Pdb)")["data"]["found"]

    assert "-> x *= 7\n(Pdb) " in typed(workspace, name, "next", "(Pdb)")
    assert typed(workspace, name, "p x", "(Pdb)") == "p x\n6\n(Pdb) "
    assert "result 42" in typed(workspace, name, "continue", "(Pdb)")
    use(workspace, "input", execution=name, text="quit")
    assert "Exit code 0" in use(workspace, "wait", execution=name)["text"]


def test_answering_a_prompt(workspace):
    workspace.write("old.txt", b"")
    started = use(workspace, "exec", command="rm -i old.txt", interactive=True)
    name = started["data"]["id"]
    assert "rm: remove regular empty file 'old.txt'? " in started["text"]
    assert "output, wait, input, kill" in started["text"]
    use(workspace, "input", execution=name, text="y")

    assert "[Files: 1 deleted; revision 2]" in use(workspace, "wait", execution=name)["text"]
    use(workspace, "undo", execution=name)
    assert workspace.paths() == ["old.txt"]


def test_files_and_input_keep_their_order(workspace):
    name = use(workspace, "exec", command="sh", interactive=True)["data"]["id"]
    for turn in range(5):
        use(workspace, "write", path="a", content=f"{turn}\n")
        typed(workspace, name, f"echo more >>a; echo done$(({turn}))", f"done{turn}")
        assert use(workspace, "read", path="a")["data"]["content"] == f"{turn}\nmore\n"


def test_the_end_of_input_and_a_line_that_a_terminal_would_cut(workspace):
    name = use(workspace, "exec", command="echo go; wc -c", interactive=True)["data"]["id"]

    assert "would cut a line" in message(ask(workspace, "input", execution=name, text="x" * 5000))
    assert typed(workspace, name, "abc\u0004", "3") == "abc3\n"


def test_killing_a_cell_that_has_ended_spares_its_kernel(workspace):
    code = "import subprocess; child = subprocess.Popen(['sleep', '99'])"
    use(workspace, "kill", execution=use(workspace, "run_python", code=code)["data"]["id"])

    assert use(workspace, "run_python", code="child.wait()")["text"].startswith("-15\n")
    assert ": Python kernel" in use(workspace, "processes")["text"]


def test_loading_a_csv_and_plotting_it(workspace):
    use(workspace, "write", path="sales.csv", content="month,total\n1,10\n2,32\n")
    loaded = use(
        workspace, "run_python", code="import pandas\ndf = pandas.read_csv('sales.csv')\ndf"
    )
    plotted = use(workspace, "run_python", code="df.plot(x='month');")
    failed = use(workspace, "run_python", code="df.missing")

    assert re.search(r"month +total\n0 +1 +10\n1 +2 +32", loaded["text"])
    (image,) = plotted["media"]
    assert image["media_type"] == "image/png"
    assert base64.b64decode(image["data"]).startswith(b"\x89PNG")
    assert (failed["is_error"], "AttributeError" in failed["text"]) == (True, True)


def test_a_server_from_its_start_to_its_end(workspace):
    workspace.write("index.html", b"hello")
    name = use(workspace, "exec", command="python3 -m http.server 8000", background=True)["data"][
        "id"
    ]
    assert use(workspace, "wait", execution=name, port=8000)["data"]["found"]
    visitor = Visitor(use(workspace, "preview", port=8000)["data"]["url"])
    assert visitor.get("/?1").text == visitor.get("/?2").text == "hello"

    found = [use(workspace, "wait", execution=name, text="GET /?", timeout_ms=500) for _ in "123"]
    assert [one["data"]["found"] for one in found] == [True, True, False]
    assert "timed out: the line has not come" in found[2]["text"]
    assert "".join(one["data"]["output"] for one in found).count("GET") == 2
    assert use(workspace, "output", execution=name)["text"].startswith("[No new output.]")
    assert re.search(
        rf"Port 8000, pid \d+, of execution {name}", use(workspace, "processes")["text"]
    )
    assert use(workspace, "kill", execution=name)["data"]["status"] == "cancelled"
    assert use(workspace, "processes")["text"] == "[Nothing is running.]"
    assert "It ended first" in use(workspace, "wait", execution=name, port=8000)["text"]


def test_a_job_is_named_read_and_killed(workspace):
    job = "{ cat /tmp/go; seq 30000; exec sleep 99; } &"
    started = use(workspace, "exec", command=f"mkfifo /tmp/go; echo first; {job}")
    name = started["data"]["id"]
    use(workspace, "exec", command="echo second >/tmp/go")
    news = use(workspace, "wait", execution=name, text="^30000$", regex=True)["text"]

    assert "Still running, for the tools" in started["text"]
    assert news.startswith("[Earlier output is left out.")
    assert "29999\n30000\n" in news
    use(workspace, "kill", execution=name)
    assert use(workspace, "processes")["data"]["processes"] == []


def test_code_mode_can_wait_and_run_cells(workspace):
    code = """const {id} = await codemode.exec({command: "sleep 0.1; echo up", background: true});
    const {found} = await codemode.wait({execution: id, text: "up"});
    return [found, (await codemode.run_python({code: "6 * 7"})).results];"""

    assert use(workspace, "code", code=code)["data"]["value"] == [True, [{"text/plain": "42"}]]


def test_the_file_tools_take_any_path_in_the_container(workspace):
    edits = [{"old_text": "two", "new_text": "2"}]
    replies = [
        use(workspace, "write", path="/tmp/d/a.txt", content="one\ntwo\n"),
        use(workspace, "edit", path="/tmp/d/a.txt", edits=edits),
        use(workspace, "read", path="/tmp/d/../d/a.txt"),
        use(workspace, "ls", path="/tmp/d"),
        use(workspace, "find", path="/tmp", pattern="d/*.txt"),
        use(workspace, "grep", path="/tmp", query="2"),
        use(workspace, "delete", path="/tmp/d", recursive=True),
    ]

    assert [reply["text"].split("\n")[1] for reply in replies] == [
        "Created /tmp/d/a.txt (8 bytes).",
        "Edited /tmp/d/a.txt.",
        "     1\tone",
        "a.txt\t6",
        "/tmp/d/a.txt\t6",
        "/tmp/d/a.txt:2:2",
        "Deleted /tmp/d.",
    ]
    assert all("there is no history" in reply["text"] for reply in replies)
    assert workspace.show()["revision"] == 0
    assert use(workspace, "exec", command="pwd", cwd="/etc")["data"]["stdout"] == "/etc\n"
    assert "MemTotal" in use(workspace, "read", path="/proc/meminfo")["text"]
    assert "etc/" in use(workspace, "ls", path="/")["text"].split("\n")
    assert len(workspace.events(action="container_file")) == 9


def test_odd_files_outside_the_workspace(server, workspace):
    workspace.sh(
        "mkdir /tmp/d; cd /tmp/d; seq 1500 | xargs touch; mkfifo ../pipe; ln -s loop ../loop"
    )
    reader = workspace.using(server.client_with("exec"))
    pid = workspace.exec("sleep 99 &", env={"SECRET": "x"})["jobs"][0]["pid"]
    listed = use(workspace, "ls", path="/tmp/d", limit=2000)["data"]["results"]

    assert len(listed) == 1500
    assert len([*pages(workspace, "find", path="/tmp/d", limit=1000)]) == 2
    for path in ("/tmp/pipe", "/dev/zero"):
        assert "Not a regular file" in message(ask(workspace, "read", path=path))
    assert refusal(ask(workspace, "read", path="/tmp/loop")) == (409, "ELOOP")
    assert "No match" in use(workspace, "grep", path="/tmp", query="x")["text"]
    assert "no history" in message(ask(workspace, "read", path="/etc/hosts", revision=0))
    assert "localhost" in use(reader, "read", path="/etc/hosts")["text"]
    assert refusal(ask(reader, "read", path=f"/proc/{pid}/environ")) == (403, "EACCES")
    assert refusal(ask(reader, "write", path="/tmp/x", content="")) == (403, "EACCES")
    no_exec = workspace.using(server.client_with("read", "write"))
    assert "needs the scope exec" in message(ask(no_exec, "read", path="/etc/hosts"))
