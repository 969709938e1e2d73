"""`auto` with a real container beside the shell."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from isolates.shell import allowlist
from isolates.shell.errors import Unsupported
from tests.harness.server import checked
from tests.harness.waiting import eventually
from tests.replies import message, refusal, server_sent_events

pytestmark = pytest.mark.container

# Backtracking takes the shell ages, and GNU's grep answers at once.
SLOW = "echo early > f; echo early; echo " + "a" * 2000 + " | grep -c '" + "a*.*" * 9 + "[bc]'"


@pytest.fixture
def server(container_server):
    return container_server


@pytest.fixture
def workspace(server):
    made = server.workspace()
    yield made
    made.delete()


def routed(workspace, source, **fields):
    result = workspace.exec(source, **fields)
    return result["backend"], result["stdout"]


def test_every_way_in_sees_the_others_changes(workspace):
    append = 'import fs from "node:fs"; fs.appendFileSync("log", "javascript\\n")'
    for _ in range(2):  # The second time, the container is already running.
        workspace.write("log", (workspace.read("log") or b"") + b"api\n")
        workspace.sh("echo shell >> log", backend="shell")
        workspace.sh(append, backend="javascript")
        workspace.sh("echo container >> log", backend="container")

    assert workspace.read("log") == b"api\nshell\njavascript\ncontainer\n" * 2


def test_the_shell_needs_no_container_and_the_reason_is_given(workspace):
    first = workspace.exec("echo a > f")
    state = checked(workspace.get("/container"))["state"]
    second = workspace.exec("echo b >> f; python3 -c 'exit(3)'")

    assert (first["backend"], bool(first["backend_reason"]), state) == ("shell", True, "stopped")
    assert (second["backend"], "`python3`" in second["backend_reason"]) == ("container", True)
    assert (second["exit_code"], workspace.read("f")) == (3, b"a\nb\n")


def test_what_the_shell_would_get_wrong_is_right(workspace):
    workspace.write("paths", b"/etc/os-release\n")
    for script, stdout in {
        "echo one >> log; cat $(cat paths) | grep -c ^ID=; cat log": "1\none\n",
        "f() { if (($1)); then f $(($1 - 1)); else echo deep; fi; }; f 40": "deep\n",
        "n=010; echo $((n+1))": "9\n",
        "echo 3 | awk -F, '{for(i=2;i<=3;i++) if($i==0) print NR}'": "",
        "printf %.1f 99.95": "99.9",
        "r='a&b'; s=xyz; echo ${s/y/$r}": "xaybz\n",
        'set -u; a=(1); echo "${a[3]}"; echo on': "",
        "[[ abcd =~ a|ab|abc ]]; echo $BASH_REMATCH": "abc\n",
    }.items():
        result = workspace.exec(script)
        assert (result["stdout"], result["error"]) == (stdout, None), script
        assert (result["exit_code"] != 0) == script.startswith("set -u")
        with pytest.raises(Unsupported):  # So it is the same while no container runs.
            allowlist.check(script)


def test_the_containers_programs_and_settings_are_never_shadowed(workspace):
    workspace.sh(
        "echo .env > ~/ignored; git config --global user.name Ada; "
        "git config --global core.excludesFile ~/ignored; git init -q; touch .env a; "
        "printf '#!/bin/sh\\necho mine' | tee /usr/local/bin/{jq,cut}; chmod +x /usr/local/bin/*"
    )
    workspace.sh("git add -A && git commit -qm first")

    assert workspace.sh("git show --format=%an --name-only") == "Ada\n\na\n"
    assert routed(workspace, "jq") == routed(workspace, "cut -c1 a") == ("container", "mine\n")


def test_an_attempt_that_is_given_up_leaves_no_trace(workspace):
    checked(workspace.post("/fs/symlink", path="os", target="/etc/os-release"))
    name = workspace.exec("echo one >> log; echo once; grep -c ^ID= os", wait=False)["id"]
    with workspace.api.stream("GET", f"{workspace.url}/executions/{name}/events") as response:
        *output, last = server_sent_events(response)
    result = workspace.execution(name)

    assert "".join(event["data"]["data"] for event in output) == "once\n1\n" == result["stdout"]
    assert (last["data"]["backend"], result["stderr"], result["revision"]) == ("container", "", 2)
    assert (workspace.read("log"), "os" in result["backend_reason"]) == (b"one\n", True)
    events = [e for e in workspace.events() if e["action"] in ("exec.start", "exec.retry")]
    assert [(e["action"], e["detail"]["backend"], e["execution"]) for e in events] == [
        ("exec.start", "shell", name),
        ("exec.retry", "container", name),
    ]


def test_a_retry_keeps_to_the_commit_mode_and_the_token(server, workspace):
    script, weak = "echo a > f; ls none 2>&1", workspace.using(server.client_with("exec"))
    unkept = weak.exec(script)
    held = workspace.exec(script, commit="on_success")

    said = "ls: cannot access 'none': No such file or directory\n"
    for result in (unkept, held):
        assert (result["backend"], result["stdout"], result["exit_code"]) == ("container", said, 2)
    assert (workspace.read("f"), unkept["held_until"], bool(held["held_until"])) == (
        None,
        None,
        True,
    )
    # Its container would be a fresh one, so the shared one is no reason to start that.
    assert routed(weak, "echo a") == ("shell", "a\n")


def test_a_slow_attempt_is_killed_whole_or_timed_in_the_container(workspace):
    name = workspace.exec(SLOW, wait=False)["id"]
    eventually(lambda: workspace.execution(name)["status"] != "queued")
    checked(workspace.post(f"/executions/{name}/kill", signal=signal.SIGKILL.name))
    killed = workspace.outcome(name)

    assert (killed["status"], killed["stdout"], workspace.read("f")) == ("cancelled", "", None)
    assert routed(workspace, SLOW, timeout_ms=2000) == ("container", "early\n0\n")


def test_variables_and_room_that_only_the_container_has(server, workspace):
    other = server.workspace(env={"BASH_ENV": "/workspace/rc"})
    other.write("rc", b"echo first")
    workspace.write("big", bytes(20 << 20))

    assert routed(other, "echo second") == ("container", "first\nsecond\n")
    other.delete()
    assert routed(workspace, "wc -c big") == ("shell", f"{20 << 20} big\n")
    assert routed(workspace, "cat big > copy; wc -c < copy") == ("container", f"{20 << 20}\n")


def test_a_command_that_is_starting_the_container_is_waited_for(workspace):
    workspace.exec("mkdir d; echo x > d/f; sleep 999", wait=False)

    assert routed(workspace, "true") == ("container", "")
    eventually(lambda: routed(workspace, "cat d/f") == ("container", "x\n"))


def test_edits_that_are_sent_together_all_land(workspace):
    def append(n):  # The last one starts the container while others are still in the shell.
        return routed(workspace, f"echo {n} >> log" + "; cat log" * 20 + "; id" * (n == 11))[0]

    with ThreadPoolExecutor(6) as pool:
        backends = list(pool.map(append, range(12)))

    assert (backends.count("shell") >= 6, backends[-1]) == (True, "container")
    assert sorted(map(int, workspace.read("log").split())) == list(range(12))


def test_it_keeps_to_what_the_workspace_offers(server):
    shell, script = (server.workspace(backends=[name]) for name in ("shell", "javascript"))
    result = shell.exec("python3 -V")

    assert (result["backend"], result["error"]["code"]) == ("shell", "ENOTSUP")
    assert message(shell.post("/exec", source="", backend="container")).endswith("only shell.")
    assert refusal(script.post("/exec", source="true")) == (400, "EINVAL")
    assert refusal(shell.get("/container", backend="shell")) == (400, "EINVAL")
