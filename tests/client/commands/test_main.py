import shlex
import socket
import subprocess
import sys
import tomllib
from itertools import takewhile

import pytest

from deskhand import cli as table
from deskhand.commands import connecting
from deskhand.commands.parsing import Parser
from tests.client.commands.disks import lay_out
from tests.parts import ROOT, install


@pytest.mark.parametrize("command", table._CLIENT)
def test_help_has_examples_that_parse(cli, command, monkeypatch):
    examples = cli(*command.split(), "--help").out.split("examples:\n")[1].splitlines()
    read = Parser.read
    monkeypatch.setattr(Parser, "read", lambda *given: read(*given) and sys.exit(0))
    for example in examples:
        cli(*takewhile(lambda word: word not in ("|", "<", ">"), shlex.split(example)[1:]))
    assert examples


def test_unknown_and_incomplete_commands(cli):
    assert "Did you mean `push`?" in cli("psuh", code=2).err
    assert "workspace create" in cli("workspace", code=2).err
    assert {"list", "verify"} < set(cli("audit", "--help").out.split())
    assert "serve" in cli().out


def test_errors_are_one_line(cli, name, monkeypatch):
    assert cli("push", name, "no", code=1).err == "deskhand: no: No such file or directory.\n"
    monkeypatch.setattr(connecting, "_RETRIES", 0)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for variable, value, said in (
            ("DESKHAND_URL", f"http://127.0.0.1:{closed.getsockname()[1]}", "No Deskhand answers"),
            ("DESKHAND_TOKEN", "", "DESKHAND_TOKEN"),
        ):
            monkeypatch.setenv(variable, value)
            (line,) = cli("ls", name, code=1).err.splitlines()
            assert said in line


def test_django_is_never_imported_and_httpx_not_for_help(name):
    script = f"""
import contextlib, sys
from deskhand.cli import _CLIENT, main
for command in _CLIENT:
    with contextlib.suppress(SystemExit):
        main([*command.split(), "--help"])
assert "httpx" not in sys.modules
assert main(["pull", {name!r}, "out"]) == 0 and "django" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_client_keeps_the_products_version_and_pins():
    product, client = (
        tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        for folder in (ROOT, ROOT / "client")
    )
    for field in ("version", "requires-python", "scripts"):
        assert client[field] == product[field]
    extras = client["optional-dependencies"]
    assert {*client["dependencies"], *extras.pop("mcp")} <= set(product["dependencies"])
    for extra, (pin,) in extras.items():
        assert product["optional-dependencies"][extra] == [pin]


def test_the_client_installs_and_works_alone(tmp_path, name):
    command = install(ROOT / "client", tmp_path / "venv")

    def run(*words):
        return subprocess.run([command, *words], capture_output=True, text=True, input="")

    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    assert (packages / "deskhand/py.typed").exists()
    assert not (packages / "django").exists()
    assert run("push", name, lay_out("in", {"f": "alone"})).returncode == 0
    assert run("exec", name, "--backend=shell", "cat f").stdout == "alone"
    assert run("--version").stdout[0].isdigit()
    refused = run("audit", "verify")
    assert (refused.returncode, "only deskhand-client" in refused.stderr) == (2, True)
