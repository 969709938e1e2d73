"""Commands and terminals, through E2B's Python SDK."""

import asyncio
import hashlib

import httpx
import pytest
from e2b import (
    AsyncSandbox,
    CommandExitException,
    InvalidArgumentException,
    NotFoundException,
    PtySize,
    SandboxException,
    TimeoutException,
)

from tests.harness.server import checked
from tests.harness.waiting import eventually

pytestmark = pytest.mark.container


def newest(workspace):
    return checked(workspace.get("/executions", limit=1))["results"][0]


def test_a_command_runs_at_home_with_its_variables(sandbox):
    heard = []
    script = "pwd -P; echo ~ $OF_SANDBOX $OWN; printf '\\303'; echo oops >&2; printf '\\274'"
    result = sandbox.commands.run(script, envs={"OWN": "2"}, user="root", on_stderr=heard.append)

    assert (result.stdout, result.exit_code) == ("/home/user\n/home/user 1 2\nü", 0)
    assert heard == [result.stderr] == ["oops\n"]
    assert (
        sandbox.commands.run("pwd; echo $0", cwd="/etc", shell=["sh", "-c"]).stdout == "/etc\nsh\n"
    )


def test_a_command_shows_in_the_web_ui_with_its_diff_and_is_undone(server, sandbox, workspace):
    sandbox.files.write("notes.txt", "first draft\n")
    sandbox.commands.run("sed -i s/first/second/ notes.txt")
    execution = newest(workspace)
    with httpx.Client(base_url=server.url, trust_env=False, follow_redirects=True) as browser:
        browser.get("/login")
        login = {"username": "admin", "password": server.admin_password}
        browser.post("/login", data=login | {"csrfmiddlewaretoken": browser.cookies["csrftoken"]})
        pages = f"/teams/default/workspaces/{workspace.name}"
        page = browser.get(f"{pages}/executions/{execution['id']}").text

    assert all(words in page for words in ("sed -i s/first/second/", "notes.txt", "Undo"))
    assert execution["actor"].startswith("token:e2b#")
    checked(workspace.post(f"/executions/{execution['id']}/undo"))
    assert sandbox.files.read("notes.txt") == "first draft\n"


def test_failures_are_told_apart(sandbox, workspace):
    with pytest.raises(CommandExitException) as failed:
        sandbox.commands.run("echo out; exit 3")
    assert (failed.value.exit_code, failed.value.stdout) == (3, "out\n")
    with pytest.raises(InvalidArgumentException, match="/home/user/missing does not exist"):
        sandbox.commands.run("true", cwd="missing", background=True)
    with pytest.raises(SandboxException, match="runs as root"):
        sandbox.commands.run("true", user="postgres")
    with pytest.raises(TimeoutException):
        sandbox.commands.run("sleep 999", timeout=0.3)
    assert workspace.outcome(newest(workspace)["id"])["status"] == "timed_out"


@pytest.mark.thorough
def test_output_past_the_limit_is_no_success(sandbox):
    with pytest.raises(SandboxException, match="exited with 0, but its output was cut"):
        sandbox.commands.run("head -c 65M /dev/zero", retain_output=False)


@pytest.mark.parametrize("timeout", [60, 0])
def test_a_background_command_is_listed_reconnected_and_killed(sandbox, workspace, timeout):
    script = "echo $$; read -r line; echo $line; sleep 999"
    handle = sandbox.commands.run(script, background=True, stdin=True, timeout=timeout)
    assert next(iter(handle))[0] == f"{handle.pid}\n"
    handle.disconnect()

    assert [(one.pid, one.args[-1]) for one in sandbox.commands.list()] == [(handle.pid, script)]
    assert newest(workspace)["background"] == (timeout == 0)
    again = sandbox.commands.connect(handle.pid)
    sandbox.commands.send_stdin(handle.pid, "later\n")
    assert next(iter(again))[0] == "later\n"
    assert [sandbox.commands.kill(handle.pid) for _ in range(2)] == [True, False]
    with pytest.raises(CommandExitException, match="code -1"):
        again.wait()
    assert sandbox.commands.list() == []
    with pytest.raises(NotFoundException):
        sandbox.commands.connect(handle.pid)


def test_input_of_any_size_arrives_whole(sandbox):
    data = bytes(range(256)) * 8192
    handle = sandbox.commands.run("sha256sum", background=True, stdin=True)
    handle.send_stdin(data)
    sandbox.commands.stream_input(handle.pid, [b"a", "ü", data])
    handle.close_stdin()

    assert handle.wait().stdout[:64] == hashlib.sha256(data + "aü".encode() + data).hexdigest()


def test_a_terminal_is_typed_at_resized_and_killed(sandbox):
    terminal, seen = sandbox.pty.create(PtySize(rows=24, cols=80), envs={"A": "b"}), bytearray()
    sandbox.pty.resize(terminal.pid, PtySize(rows=30, cols=100))
    again = sandbox.pty.connect(terminal.pid)
    sandbox.pty.send_stdin(terminal.pid, b"echo $A $(stty size) $PWD\n")
    sandbox.pty.stream_input(terminal.pid, [b"exit\n"])

    assert again.wait(on_pty=seen.extend).exit_code == 0
    assert b"b 30 100 /home/user" in seen
    assert sandbox.pty.kill(sandbox.pty.create(PtySize(rows=24, cols=80)).pid)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_git_works_and_its_login_stays_out_of_history(sandbox, workspace):
    sandbox.git.dangerously_authenticate("ada", "hidden", host="git.test")
    sandbox.git.init("repository")

    assert sandbox.git.status("repository").is_clean
    assert "hidden" in sandbox.files.read(".git-credentials")
    assert workspace.read(".git-credentials") is None


def test_the_asynchronous_sdk_runs_commands_and_watches(sandbox):
    async def work():
        same, events = await AsyncSandbox.connect(sandbox.sandbox_id), asyncio.Queue()
        await same.files.make_dir("watched")
        watch = await same.files.watch_dir("watched", events.put_nowait)
        await same.commands.run("touch watched/new")
        event = await asyncio.wait_for(events.get(), 60)
        await watch.stop()
        return event.name, event.type.value

    assert asyncio.run(work()) == ("new", "create")
    eventually(lambda: sandbox.commands.list() == [])
