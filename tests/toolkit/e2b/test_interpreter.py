"""Cells, through E2B's Python SDK for the code interpreter."""

import pytest
from e2b import NotFoundException, SandboxException, TimeoutException

pytestmark = pytest.mark.container


def test_cells_share_variables_and_have_a_value(sandbox, workspace):
    heard = []
    first = sandbox.run_code("import os, sys; x = 41; print('out'); print('err', file=sys.stderr)")
    source = "open('cell', 'w').close(); display({'image/png': 'AAAA'}, raw=True); x + 1"
    second = sandbox.run_code(source, on_result=heard.append)

    assert ("".join(first.logs.stdout), "".join(first.logs.stderr)) == ("out\n", "err\n")
    assert (first.text, second.text, second.error) == (None, "42", None)
    assert [(one.png, one.is_main_result) for one in heard] == [("AAAA", False), (None, True)]
    assert second.execution_count == first.execution_count + 1
    assert "cell" in workspace.paths()
    assert not [path for path in workspace.paths() if path.startswith(".")]


def test_variables_are_for_one_cell_and_the_directory_lasts(sandbox):
    source = "import os; ' '.join([os.getcwd(), os.getenv('OF_SANDBOX'), os.getenv('OWN', '-')])"
    assert sandbox.run_code(source, envs={"OWN": "2"}).text == "/home/user 1 2"
    sandbox.run_code("os.chdir('/tmp')")
    assert sandbox.run_code(source).text == "/tmp 1 -"


def test_an_error_and_a_timeout_keep_the_kernel(sandbox):
    error = sandbox.run_code("kept = 1; 1 / 0").error
    assert (error.name, error.value) == ("ZeroDivisionError", "division by zero")
    assert "1 / 0" in error.traceback
    with pytest.raises(TimeoutException):
        sandbox.run_code("import time; time.sleep(999)", timeout=0.5)
    assert sandbox.run_code("kept").text == "1"
    with pytest.raises(SandboxException, match="Only Python"):
        sandbox.run_code("1", language="javascript")


def test_contexts_are_apart_and_can_be_restarted_and_removed(sandbox):
    context = sandbox.create_code_context(cwd="/etc")
    source = "import os; had = 'had' in dir(); (os.getcwd(), had)"

    assert [one.id for one in sandbox.list_code_contexts()] == ["default", context.id]
    assert sandbox.run_code(source, context=context).text == "('/etc', False)"
    assert sandbox.run_code(source, context=context).text == "('/etc', True)"
    sandbox.restart_code_context(context)
    fresh = sandbox.run_code(source, context=context)
    assert (fresh.text, fresh.logs.stderr) == ("('/etc', False)", [])
    sandbox.remove_code_context(context)
    with pytest.raises(NotFoundException):
        sandbox.run_code("1", context=context)


def test_the_loss_of_a_kernel_is_told(sandbox):
    assert "The kernel ended" in sandbox.run_code("import os; os._exit(1)").error.value
    assert "Gone are: Python kernels' variables" in sandbox.run_code("1").logs.stderr[0]
