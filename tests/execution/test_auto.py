"""`auto` with a real container beside the shell."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.server import checked
from tests.harness.waiting import eventually
from tests.replies import message, refusal

pytestmark = pytest.mark.container


@pytest.fixture(scope="module")
def server(make_server):
    with make_server("bubblewrap-fuse") as started:
        yield started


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


def test_the_containers_tmp_is_found_or_the_shell_says_that_it_cannot(workspace):
    workspace.sh("echo kept > /tmp/x; echo /tmp/x > where")
    hidden = workspace.exec('cat "$(cat where)" || true')

    assert routed(workspace, "cat /tmp/x") == ("container", "kept\n")
    assert (hidden["backend"], hidden["error"]["code"]) == ("shell", "ENOTSUP")


def test_files_are_read_in_the_container_while_it_has_jobs(workspace):
    workspace.sh("(echo x > f; exec sleep 999) & until [ -s f ]; do sleep 0.01; done")

    assert routed(workspace, "cat f") == ("container", "x\n")
    assert routed(workspace, "echo no files") == ("shell", "no files\n")
    checked(
        workspace.delete(f"/processes/{checked(workspace.get('/processes'))['results'][0]['pid']}")
    )
    assert eventually(lambda: routed(workspace, "cat f") == ("shell", "x\n"))


def test_a_running_commands_files_are_seen(workspace):
    workspace.begin("mkdir d; echo x > d/f; echo started; sleep 999")

    assert routed(workspace, "cat f", cwd="d") == ("container", "x\n")
    assert routed(workspace, "cat d/f") == ("container", "x\n")


def test_a_large_file_and_a_long_timeout_go_to_the_container(workspace):
    workspace.write("big", bytes(20 << 20))

    assert routed(workspace, "cat big | wc -c") == ("container", f"{20 << 20}\n")
    assert routed(workspace, "true", timeout_ms=3_600_000) == ("container", "")


def test_edits_that_are_sent_together_all_land(workspace):
    pause = "for n in {1..600}; do basename a; done >/dev/null"
    with ThreadPoolExecutor(12) as pool:
        results = list(
            pool.map(lambda n: routed(workspace, f"echo {n} >> log; {pause}"), range(12))
        )

    assert results == [("shell", "")] * 12
    assert sorted(map(int, workspace.read("log").split())) == list(range(12))


def test_it_keeps_to_what_the_workspace_offers(server):
    shell, script = (server.workspace(backends=[name]) for name in ("shell", "javascript"))
    result = shell.exec("python3 -V")

    assert (result["backend"], result["error"]["code"]) == ("shell", "ENOTSUP")
    assert message(shell.post("/exec", source="", backend="container")).endswith("only shell.")
    assert refusal(script.post("/exec", source="true")) == (400, "EINVAL")
    assert refusal(shell.get("/container", backend="shell")) == (400, "EINVAL")
