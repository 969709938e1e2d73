"""LangChain's SandboxIntegrationTests, whole in /workspace and in part in /tmp.

A subclass would make every worker import LangChain to collect it. So the tests' names are read from
the suite's source, and each is called unchanged.
"""

import asyncio
import inspect
import re
from importlib.util import find_spec
from pathlib import Path

import pytest

pytestmark = pytest.mark.container

_SOURCE = Path(find_spec("langchain_tests").origin).parent / "integration_tests/sandboxes.py"
NAMES = re.findall(r"def (test_\w+)\(", _SOURCE.read_text())

_RELATIVE = "It expects relative paths. BackendProtocol.glob: `FileInfo.path` is always absolute."
CONTRADICTIONS = {
    "test_write_existing_file_fails": "It expects a refusal. BackendProtocol.write overwrites.",
    "test_glob": _RELATIVE,
    "test_glob_basic_pattern": _RELATIVE,
    "test_glob_hidden_files_explicitly": _RELATIVE,
    "test_glob_with_character_class": _RELATIVE,
    "test_glob_with_question_mark": _RELATIVE,
    "test_glob_with_directories": "It expects directories. BackendProtocol.glob never gives any.",
}


# Outside /workspace deepagents' own scripts do most of the work, so a test of each operation does.
IN_THE_CONTAINER = re.compile(
    r"test_(upload_(binary|large|missing)|download_error|write_(new|empty|path|creates)"
    r"|read_(basic|nonexistent)|edit_single|ls_lists_files|grep_literal$|glob_recursive"
    r"|aread_binary_image)"
)


def _case(root, name):
    reason = CONTRADICTIONS.get(name)
    marks = [pytest.mark.xfail(reason=reason, strict=True, raises=AssertionError)] if reason else []
    return pytest.param(root, name, marks=marks)


@pytest.fixture(scope="module")
def suite(pytestconfig):
    for marker in ("benchmark", "vcr"):  # Its package's other suites use plugins that are off.
        pytestconfig.addinivalue_line("markers", marker)
    from langchain_tests.integration_tests import SandboxIntegrationTests

    return SandboxIntegrationTests()


def test_no_test_of_the_suite_is_left_out(suite):
    methods = {name for name in dir(suite) if name.startswith("test_")}
    assert methods - set(NAMES) == {"test_no_overrides_DO_NOT_OVERRIDE"}  # It checks a subclass.


@pytest.mark.parametrize(
    ("root", "name"),
    [_case("/workspace", name) for name in NAMES]
    + [_case("/tmp", name) for name in NAMES if IN_THE_CONTAINER.match(name)],
)
def test_conformance(suite, shared_sandbox, root, name):
    test = getattr(suite, name)
    fixtures = {"sandbox_backend": shared_sandbox, "sandbox_test_root": f"{root}/suite/{name}"}
    outcome = test(**{wanted: fixtures[wanted] for wanted in inspect.signature(test).parameters})
    if inspect.iscoroutine(outcome):
        asyncio.run(outcome)
