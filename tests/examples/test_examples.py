"""three_policies needs a network, and is run in tests/egress/live."""

import re

import pytest

from tests.harness.programs import example, run


@pytest.mark.container
def test_edit_test_undo(container_server):
    printed = example(container_server, "edit_test_undo")

    assert re.findall(r"(?m)(pass|fail)$", printed) == ["fail", "pass", "fail"]
    assert "-    return a - b\n+    return a + b" in printed


def test_publish_artifact_prints_commands_that_work(server, tmp_path):
    example(server, "publish_artifact")
    fetched = run(server, "bash", "-ec", example(server, "publish_artifact"), cwd=tmp_path)

    assert fetched == (tmp_path / "site" / "index.html").read_text() == "<h1>Hello</h1>\n"


def test_code_mode(server):
    printed = example(server, "code_mode")

    assert "2 notes are open" in printed
    assert "4 file.write /workspace/open.txt" in printed
