"""JavaScript's fetch, beside Node's in the container."""

import json
from pathlib import Path

import pytest

from tests.egress.policies import assign

pytestmark = pytest.mark.container

CASES = Path(__file__).with_name("fetch_cases.mjs").read_text()


def test_it_answers_as_nodes_does(workspace):
    assign(workspace, "all")
    by_node = workspace.sh("node --input-type=module", stdin=CASES, backend="container")

    assert json.loads(workspace.sh(CASES, backend="javascript")) == json.loads(by_node)


def test_a_request_that_hangs_ends_with_its_execution(workspace):
    assign(workspace, "all")
    url = "https://a.example.test/silence"
    for backend, source in (("shell", f"curl {url}"), ("javascript", f'await fetch("{url}")')):
        assert workspace.exec(source, backend=backend, timeout_ms=200)["exit_code"] == 124


def test_replies_that_nobody_reads_are_an_error_and_not_a_hang(workspace):
    assign(workspace, "all")
    source = 'for (let n = 0; n < 65; n++) await fetch("http://a.example.test/bytes/20")'

    assert "open and unread" in workspace.exec(source, backend="javascript")["stderr"]
