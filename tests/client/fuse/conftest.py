import os
import secrets
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.client.fuse.mounted import Mounted
from tests.harness.server import Workspace, checked


@pytest.fixture(scope="package")
def shared_workspace(server):
    workspace = server.workspace()
    workspace.write("empty", b"")
    return workspace


@pytest.fixture(scope="package")
def mount(server, shared_workspace, tmp_path_factory):
    home, name = tmp_path_factory.mktemp("mount"), shared_workspace.name
    with Mounted(home, server.url, server.admin_token, name, "--cache", 16) as mounted:
        yield mounted


@dataclass
class Corner:
    """A test's own directory in the shared mount, from both sides."""

    workspace: Workspace
    name: str
    local: Path

    def write(self, path, data, **params):
        return self.workspace.write(f"{self.name}/{path}", data, **params)

    def read(self, path):
        return self.workspace.read(f"{self.name}/{path}")

    def post(self, verb, path, **fields):
        return checked(self.workspace.post(f"/fs/{verb}", path=f"{self.name}/{path}", **fields))

    def stat(self, path):
        return checked(self.workspace.get("/fs/stat", path=f"{self.name}/{path}"))

    def events(self, action):
        return self.workspace.events(action=action, text=self.name)

    def catch_up(self):
        """Opening a file to write asks the server at once, and a listing tells the kernel."""
        (self.local.parent / "empty").open("ab").close()
        os.listdir(self.local)


@pytest.fixture
def here(mount, shared_workspace):
    name = secrets.token_hex(4)
    (mount.folder / name).mkdir()
    return Corner(shared_workspace, name, mount.folder / name)
