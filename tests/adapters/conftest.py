"""The frameworks take seconds to import, so tests import them as they run, not when collected."""

import os
import secrets

import pytest

from tests.harness.server import checked


@pytest.fixture(scope="package")
def server(container_server):
    return container_server


@pytest.fixture(scope="package", autouse=True)
def environment(server, tmp_path_factory):
    """Only our server can be reached: no provider has a key, and nothing is traced."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("OPENAI_", "ANTHROPIC_", "LANGSMITH_", "LANGCHAIN_")):
                patch.delenv(name)
        patch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
        patch.setenv("LANGSMITH_TRACING", "false")
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        patch.setenv("NO_PROXY", "*")
        patch.setenv("no_proxy", "*")
        patch.setenv("DESKHAND_URL", server.url)
        made = checked(server.api.post("/tokens", json={"name": "test"}))
        patch.setenv("DESKHAND_TOKEN", made["token"])
        yield


@pytest.fixture(scope="package")
def make_sandbox(environment):
    from deskhand.adapters.langchain import DeskhandSandbox

    made = []

    def make(name=None, **options):
        made.append(DeskhandSandbox(name or f"w{secrets.token_hex(6)}", **options))
        return made[-1]

    yield make
    for sandbox in made:
        sandbox.close()


@pytest.fixture(scope="package")
def shared_sandbox(make_sandbox):
    """For tests that need a container, so that one serves them all."""
    return make_sandbox()
