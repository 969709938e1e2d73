import signal
import subprocess

import pytest

from deskhand.commands import stdin
from tests.client.commands.disks import lay_out, on_a_terminal

WAITS = "echo begun; sleep 100"


@pytest.fixture
def workspace(server):
    return server.workspace(backends=["shell", "javascript"])


def test_streams_and_the_exit_code_are_the_commands(cli, name):
    assert cli("exec", name, "echo out; echo err >&2; exit 7", code=7)[1:] == (b"out\n", "err\n")


def test_bytes_pass_exactly_both_ways(cli, name):
    data = bytes(range(256)) * 5000  # More than a reply quotes.
    lay_out(".", {"data": data})
    assert cli("exec", name, "cat", stdin="data")[1:] == (data, "")
    assert cli("exec", name, "cat", "-n", stdin="data").data == b""


def test_words_options_and_files(cli, workspace, name):
    workspace.write("sub/f", b"")
    lay_out(".", {"script": "\ufeffecho $A $PWD"})
    assert cli("exec", name, "--", "printf", "%s|", "a  b", "--json", "--").out == "a  b|--json|--|"
    options = "--env", "A=b=c", "--cwd", "sub"
    assert cli("exec", name, *options, "-f", "script").out == "b=c /workspace/sub\n"
    assert cli("exec", *options, name, "-f", "-", stdin="script").out == "b=c /workspace/sub\n"


def test_a_javascript_value_is_printed(cli, name):
    source, options = "export default (n) => ({n: n + 1})", ["--backend=javascript", "--input=1"]
    assert cli("exec", name, *options, source).json == {"n": 2}


def test_a_refused_request_is_named(cli, name):
    source = "await fetch('http://example.invalid/').catch(() => {})"
    assert "Denied example.invalid:80" in cli("exec", name, "--backend=javascript", source).err


def test_json_is_the_result_and_an_id_runs_once(cli, workspace, name):
    for _ in range(2):
        result = cli("exec", name, "echo é | tee -a f; exit 3", "--id=once", "--json", code=3).json
        assert (result["stdout"], result["revision"]) == ("é\n", 1)


def test_a_timeout(cli, name):
    assert "timed out" in cli("exec", name, "sleep 100", "--timeout", "0.1", code=124).err


@pytest.mark.parametrize(
    "words", [["--cwd", "nowhere", "true"], ["--backend=x", "true"], ["python3"], []]
)
def test_other_trouble_has_its_own_code(cli, name, words):
    assert len(cli("exec", name, *words, code=125).err.splitlines()) == 1


def test_endless_stdin_is_refused(cli, name, monkeypatch):
    monkeypatch.setattr(stdin, "_MAX_WHOLE_BYTES", 1 << 20)
    assert "too large" in cli("exec", name, "cat", stdin="/dev/zero", code=125).err


def test_held_changes_can_be_applied(cli, workspace, name):
    ran = cli("exec", name, "echo >f", "--commit", "never", "--id", "trial")
    assert (f"deskhand apply {name} trial" in ran.err, workspace.paths()) == (True, [])
    assert cli("apply", name, "trial").out == "Revision 1: 1 added.\n"


def test_changes_that_are_not_kept_are_named(cli, server, name, monkeypatch):
    assert cli("exec", name, "echo >f").err == ""
    monkeypatch.setenv("DESKHAND_TOKEN", server.token("exec"))
    assert "Not kept: 1 added." in cli("exec", name, "echo >g").err


def test_list_and_kill(cli, workspace, name):
    workspace.begin(WAITS, id="long")
    assert cli("executions", name).out.splitlines()[1].split()[4] == "running"
    assert cli("kill", name, "long", "--signal", "kill").out == "long: cancelled\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_output_is_live_and_a_signal_kills(spawn, workspace, name, number):
    process = spawn("exec", name, WAITS, "--id", "e", "--no-stdin", stdin=subprocess.PIPE)
    assert process.stdout.readline() == b"begun\n"
    process.send_signal(number)
    assert process.communicate() == (b"", b"deskhand: The command was killed.\n")
    assert (process.returncode, workspace.execution("e")["status"]) == (128 + number, "cancelled")


def test_a_closed_pipe_kills_quietly(spawn, workspace, name):
    process = spawn("exec", name, WAITS, "--id", "e")
    process.stdout.close()
    assert (process.wait(), process.stderr.read()) == (141, b"")
    assert workspace.execution("e")["status"] == "cancelled"


def test_a_terminal_is_not_read(spawn, name):
    assert on_a_terminal(spawn, "exec", name, "cat; echo done") == b"done\r\n"
