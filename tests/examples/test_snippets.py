"""The documentation's snippets, as they are written but for the address, token and name."""

import asyncio
import json
import re
import shutil

import pytest

from tests.harness.programs import run
from tests.parts import ROOT
from tests.toolkit.calling import NAMES, list_with_settings

pytestmark = pytest.mark.container


def snippets(server, page, language):
    text = (ROOT / page).read_text().replace("http://127.0.0.1:8000", server.url)
    text = text.replace("project", "snippets")  # The adapters' page has that one on this server.
    return re.findall(rf"(?s)```{language}\n(.*?)```", text.replace("dh_...", server.admin_token))


def test_the_readme(container_server, tmp_path):
    server = container_server
    (python,), (settings,) = (snippets(server, "README.md", kind) for kind in ("python", "json"))
    make, *scripts = snippets(server, "README.md", "sh")
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    shutil.copy(ROOT / "README.md", tmp_path)
    for name in ("deskhand", ".venv"):
        (tmp_path / name).symlink_to(ROOT / name)
    printed = run(server, "bash", "-ec", "\n".join(scripts), cwd=tmp_path)

    assert re.findall(r"(?m)^make (\w+)", make) == ["run", "test"]
    assert run(server, "python", "-c", python) == "42\n"
    assert '"error": {' not in printed
    assert all(text in printed for text in ("+++ b/counts.txt", "Python 3.", '"value": 42'))
    assert asyncio.run(list_with_settings(json.loads(settings))) == NAMES


def test_the_clients_page(container_server, tmp_path):
    (tmp_path / "data.csv").write_text("a,b\n")
    script = "\n".join(snippets(container_server, "docs/python.md", "python"))
    printed = run(container_server, "python", "-c", script, cwd=tmp_path)

    assert printed.split() == ["42", "1", "2", "3", "/workspace/data.csv", "Not", "there", "0", "1"]
    assert (tmp_path / "copy.csv").read_text() == "a,b\n"
