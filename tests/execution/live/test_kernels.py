import pytest

from tests.harness.live import log
from tests.harness.server import checked
from tests.harness.waiting import eventually

pytestmark = pytest.mark.container


def cell(workspace, source, **fields):
    return workspace.exec(source, kernel="python", **fields)


def test_results_errors_and_the_output_of_other_processes(workspace):
    shown = cell(
        workspace, "from IPython.display import *\ndisplay(JSON({'a': [1]}), HTML('<b>x'))"
    )
    failed = cell(workspace, "import os\ny = os.system('echo child; echo 1 >by-child')\n1 / y")
    asked = cell(workspace, "input()")

    assert [one.get("application/json") or one["text/html"] for one in shown["results"]] == [
        {"a": [1]},
        "<b>x",
    ]
    assert (failed["status"], failed["exit_code"], failed["stdout"]) == ("failed", 1, "child\n")
    (error,) = failed["results"]
    assert error["application/vnd.deskhand.error+json"]["name"] == "ZeroDivisionError"
    assert "1 / y" in error["text/plain"]
    assert "\x1b" not in error["text/plain"]
    assert (failed["changes"]["added"], asked["status"]) == (1, "failed")
    assert cell(workspace, "import asyncio\nawait asyncio.sleep(0, y)")["results"][0] == {
        "text/plain": "0"
    }
    assert checked(workspace.get("/ports"))["results"] == []
    assert "Return the number of items" in cell(workspace, "len?")["results"][0]["text/plain"]
    late = cell(workspace, "import threading\nthreading.Timer(0.5, print, ['late']).start()")
    eventually(lambda: log(workspace, late["id"]) == "late\n")


def test_each_session_has_a_kernel_up_to_the_limit_and_a_dead_one_is_replaced(workspace):
    workspace.sh("cd /tmp; export A=1", session="b")
    cell(workspace, "x = 'a'", session="a")
    other = cell(
        workspace, "import os; print('x' in dir(), os.getcwd(), os.environ['A'])", session="b"
    )
    refused = cell(workspace, "1", session="c")
    died = cell(workspace, "import os; os._exit(1)", session="a")
    again = cell(workspace, "print('x' in dir())", session="a")

    assert other["stdout"] == "False /tmp 1\n"
    assert "DESKHAND_MAX_KERNELS" in refused["error"]["message"]
    assert "variables are gone" in died["error"]["message"]
    assert (again["stdout"], again["restarted"]["lost"]) == ("False\n", ["kernels"])


def test_exit_ends_the_kernel_at_once_and_a_python_without_one_is_named(workspace):
    workspace.sh("python3 -m venv --without-pip /tmp/v; . /tmp/v/bin/activate", session="v")

    assert "The kernel ended" in cell(workspace, "exit()")["error"]["message"]
    assert cell(workspace, "1")["status"] == "completed"
    assert cell(workspace, "1", session="v")["error"]["message"].startswith(
        "/tmp/v/bin/python3 has"
    )


def test_cells_take_turns_and_a_kill_interrupts_only_its_own(workspace):
    first = workspace.begin("import time; x = 1; print('in'); time.sleep(100)", kernel="python")
    second = cell(workspace, "x + 1", wait=False)["id"]

    assert checked(workspace.post(f"/executions/{first}/kill"))["status"] == "cancelled"
    assert workspace.outcome(second)["results"] == [{"text/plain": "2"}]
    deaf = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN); time.sleep(100)"
    killed = cell(workspace, deaf, timeout_ms=500)
    assert (killed["status"], "kernel was killed" in killed["error"]["message"]) == (
        "timed_out",
        True,
    )
