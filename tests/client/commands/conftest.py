import json
import os
import subprocess
import sys
from typing import NamedTuple

import pytest

from deskhand import Deskhand
from deskhand.cli import main
from tests.harness.server import DESKHAND


class Ran(NamedTuple):
    code: int
    data: bytes
    err: str

    @property
    def out(self):
        return self.data.decode()

    @property
    def json(self):
        return json.loads(self.data)


@pytest.fixture(autouse=True)
def _aimed_at_the_server(server, monkeypatch, tmp_path):
    monkeypatch.setenv("DESKHAND_URL", server.url)
    monkeypatch.setenv("DESKHAND_TOKEN", server.admin_token)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capfdbinary, monkeypatch):
    """Runs a command in this process, and checks its exit code."""

    def run(*words, code=0, stdin=os.devnull):
        with open(stdin) as file:
            monkeypatch.setattr(sys, "stdin", file)
            try:
                exited = main([str(word) for word in words])
            except SystemExit as stop:
                exited = stop.code
        out, err = capfdbinary.readouterr()
        assert exited == code, err
        return Ran(exited, out, err.decode())

    return run


@pytest.fixture
def spawn():
    """Starts a command as a process."""
    started = []

    def start(*words, **streams):
        usual = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen([DESKHAND, *map(str, words)], **usual | streams))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def name(workspace):
    return workspace.name


@pytest.fixture
def remote(workspace):
    """The workspace, through the Python client."""
    with Deskhand() as client:
        yield client.workspaces.get(workspace.name)
