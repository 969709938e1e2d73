"""Runs each file of the package's own tests, which are in client-ts/test."""

import re

import pytest

from tests.client_ts.package import DENO, PACKAGE, report

pytestmark = pytest.mark.container

SUITES = sorted(path.name.removesuffix(".test.ts") for path in PACKAGE.glob("test/*.test.ts"))


def written(suite):
    source = (PACKAGE / f"test/{suite}.test.ts").read_text()
    return len(re.findall(r"(?m)^(?:test|wired)\(", source))


@pytest.mark.parametrize("suite", SUITES)
def test_on_node(server, suite):
    printed = report(server, "node", "--test-reporter=tap", f"dist/test/{suite}.test.js")

    assert f"\n# pass {written(suite)}\n" in printed


@pytest.mark.thorough
@pytest.mark.parametrize("suite", SUITES)
def test_on_deno(server, suite, tmp_path):
    options = ["--no-check", "--no-lock", "--cached-only", "--allow-all"]
    command = [*DENO, "test", *options, f"dist/test/{suite}.test.js"]
    printed = report(server, "env", f"DENO_DIR={tmp_path}", *command)
    only_for_node = suite == "connections"

    assert f"ok | {written(suite) - only_for_node} passed | 0 failed" in printed


@pytest.mark.thorough
def test_the_format_and_the_lint_rules_that_need_types(server):
    assert report(server, "npm", "run", "--silent", "lint:thorough").strip() == ""
