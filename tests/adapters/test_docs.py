"""The examples in docs/adapters.md run as written. Only the provider's model is swapped."""

import re
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import pytest

from tests.adapters.models import agents_model, chat_model
from tests.harness.server import Workspace
from tests.parts import ROOT

pytestmark = pytest.mark.container


def run_example(word):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/adapters.md").read_text(), re.S)
    (source,) = (block for block in blocks if word in block)
    assert len([line for line in source.splitlines() if line]) == 5
    with ThreadPoolExecutor() as thread:  # `run_sync` leaves an event loop on its thread.
        thread.submit(exec, source, {}).result()


def test_the_langchain_example(server, monkeypatch, capsys):
    model = chat_model(
        ("write_file", {"file_path": "/workspace/hello.py", "content": "print('hello')"}),
        ("execute", {"command": "python3 hello.py > langchain.txt"}),
        "It ran.",
    )
    monkeypatch.setattr("deepagents._models.init_chat_model", lambda *_, **__: model)
    run_example("deepagents")
    assert capsys.readouterr().out == "It ran.\n"
    assert Workspace(server.api, "project", "").read("langchain.txt") == b"hello\n"


def test_the_openai_example(server, monkeypatch, capsys):
    model = agents_model(
        ("exec_command", {"cmd": "echo 'print(42)' > hello.py; python3 hello.py > openai.txt"}),
        "It ran.",
    )
    monkeypatch.setattr("agents.MultiProvider.get_model", lambda *_: model)
    run_example("openai_agents")
    assert "It ran." in capsys.readouterr().out
    assert Workspace(server.api, "project", "").read("openai.txt") == b"42\n"


@pytest.mark.parametrize(
    ("adapter", "framework", "extra"),
    [("langchain", "deepagents", "langchain"), ("openai_agents", "agents", "openai-agents")],
)
def test_a_missing_extra_is_named(monkeypatch, adapter, framework, extra):
    monkeypatch.setitem(sys.modules, framework, None)
    monkeypatch.delitem(sys.modules, f"deskhand.adapters.{adapter}", raising=False)
    with pytest.raises(ImportError, match=rf"pip install './client\[{extra}\]'"):
        import_module(f"deskhand.adapters.{adapter}")
