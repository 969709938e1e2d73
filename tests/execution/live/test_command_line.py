import os
import pty
import select
import socket
import subprocess
import termios

import httpx
import pytest

from tests.client.wire import Wire
from tests.harness.live import Visitor, serve
from tests.harness.programs import run
from tests.harness.server import DESKHAND, checked
from tests.harness.waiting import eventually

pytestmark = pytest.mark.container


@pytest.fixture
def spawn(server):
    started = []

    def start(*words, url=server.url, **streams):
        env = os.environ | {"DESKHAND_URL": url, "DESKHAND_TOKEN": server.admin_token}
        usual = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        # With --ctty, a terminal among the streams becomes the command's own, and signals it.
        command = [
            "env",
            "--default-signal",
            "setsid",
            *["--ctty"] * bool(streams),
            DESKHAND,
            *words,
        ]
        started.append(subprocess.Popen(command, env=env, **usual | streams))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


class Window:
    """A local terminal, with a command in it."""

    def __init__(self, spawn, *words, **options):
        self.fd, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (20, 70))
        self.process = spawn(*words, stdin=theirs, stdout=theirs, stderr=theirs, **options)
        self._theirs, self._text = theirs, b""

    def until(self, text):
        while text.encode() not in self._text:
            assert select.select([self.fd], [], [], 60)[0], self._text
            self._text += os.read(self.fd, 65536)
        before, _, self._text = self._text.partition(text.encode())
        return before.decode()

    def type(self, keys):
        os.write(self.fd, keys.encode())

    @property
    def is_raw(self):
        return not termios.tcgetattr(self._theirs)[3] & termios.ICANON


def test_an_editor_lasts_through_a_resize_and_a_dropped_connection(server, workspace, spawn):
    with Wire(server.port) as wire:
        window = Window(spawn, "shell", workspace.name, url=wire.url)
        window.until(":/workspace# ")
        window.type("vi note.txt\r")
        window.until("\x1b[1;20r")
        window.type("ibefore, ")
        window.until("before,")
        termios.tcsetwinsize(window.fd, (33, 111))
        window.until("\x1b[2J")
        attached = len(workspace.events(action="exec.attach"))
        wire.drop()
        eventually(lambda: len(workspace.events(action="exec.attach")) > attached)
        window.type("après\x1b:wq\r")
        window.until(":/workspace# ")
        window.type("stty size\r")
        window.until("33 111")
        eventually(lambda: workspace.read("note.txt") == "before, après\n".encode())
        window.type("exit 7\r")
        assert (window.process.wait(60), window.is_raw) == (7, False)
    revision = checked(workspace.get("/revisions", path="note.txt"))["results"][0]

    assert (revision["operation"], revision["actor"][:10]) == ("exec.terminal", "token:test")


def test_a_shell_can_be_left_and_found_again_and_ends_with_its_window(workspace, spawn):
    first = Window(spawn, "shell", workspace.name)
    first.until(":/workspace# ")
    first.type("A=$((6 * 7)); echo ~ set$A\r")
    first.until("/root set42")
    first.type("~.")
    first.until("--attach ")
    name = first.until("`")
    second = Window(spawn, "shell", workspace.name, "--attach", name)
    second.until("set42")
    second.type("echo still$A; exit\r")
    second.until("still42")
    assert (first.process.wait(60), second.process.wait(60)) == (0, 0)

    third = Window(spawn, "exec", workspace.name, "-t", "--id", "e", "echo at $(tty); sleep 99")
    third.until("at /dev/pts/")
    os.close(third.fd)
    assert workspace.outcome("e")["status"] == "cancelled"


def test_exec_passes_stdin_on_as_it_comes(workspace, spawn):
    process = spawn("exec", workspace.name, "read -r line; echo got $line; sha256sum >sum; cat sum")
    process.stdin.write(b"one\n")
    process.stdin.flush()
    assert process.stdout.readline() == b"got one\n"
    printed, _ = process.communicate(data := os.urandom(5 << 20), 60)
    endless = spawn("exec", workspace.name, "echo deaf")

    assert printed == subprocess.check_output(["sha256sum"], input=data)
    assert (endless.stdout.read(), endless.wait(60)) == (b"deaf\n", 0)


def test_a_background_command_gets_its_stdin_and_kill_ends_jobs(server, workspace):
    script = """echo piped | deskhand exec $0 --background --id b 'cat >got'
    deskhand exec $0 --background --cwd /nowhere true 2>&1 || echo $?
    deskhand exec $0 --id j 'sleep 99 &'; deskhand kill $0 j; deskhand ps $0 --json"""
    printed = run(server, "bash", "-ec", script, workspace.name)

    assert (workspace.outcome("b")["exit_code"], workspace.read("got")) == (0, b"piped\n")
    assert printed.endswith("/nowhere does not exist.\n125\nj: completed\n[]\n")


def test_ps_logs_forward_and_preview(server, workspace, spawn):
    workspace.write("index.html", b"hello")
    name = serve(workspace, "echo starting; exec python3 -m http.server -b ::1 8000", 8000)
    following = spawn("logs", workspace.name, name, "-f")
    forwarding = spawn("forward", workspace.name, "8000", "--local", "0")
    address = forwarding.stdout.readline().split()[0].decode()
    url = run(server, "deskhand", "preview", workspace.name, "8000").strip()

    assert (
        httpx.get(f"http://{address}", trust_env=False).text == Visitor(url).get().text == "hello"
    )
    with socket.create_connection(("127.0.0.1", int(address.partition(":")[2]))) as peer:
        peer.sendall(b"GET / HTTP/1.0\r\n\r\n")
        peer.shutdown(socket.SHUT_WR)
        assert peer.makefile("rb").read().endswith(b"hello")
    assert run(server, "deskhand", "ps", workspace.name).split()[5:7] == ["8000", name]
    assert run(server, "deskhand", "logs", workspace.name, name).startswith("starting\n")
    listed = run(server, "deskhand", "preview", workspace.name).split()
    run(server, "deskhand", "preview", workspace.name, "--revoke", listed[4])
    assert (listed[-1], Visitor(url).get().status_code) == (url, 410)
    checked(workspace.post(f"/executions/{name}/kill"))
    assert (following.stdout.readline(), following.wait(60)) == (b"starting\n", 0)
