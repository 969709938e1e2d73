import pytest

from deskhand import Deskhand
from tests.client.wire import Wire


@pytest.fixture
def client(server):
    with Deskhand(server.url, server.admin_token) as made:
        yield made


@pytest.fixture
def mine(client, workspace):
    return client.workspace(workspace.name)


@pytest.fixture
def wire(server):
    with Wire(server.port) as made:
        yield made


@pytest.fixture
def shaky(server, wire, workspace):
    """The workspace, behind a connection that can be cut."""
    with Deskhand(wire.url, server.admin_token) as made:
        yield made.workspaces.get(workspace.name)
