import pytest
from e2b_code_interpreter import Sandbox

from tests.harness import e2b


@pytest.fixture(scope="package")
def server(container_server):
    """The SDKs reach it by their environment variables alone."""
    variables = e2b.environment(container_server, e2b.key_of(container_server))
    with pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, value)
        yield container_server


@pytest.fixture(scope="module")
def sandbox(server):
    with Sandbox.create(envs={"OF_SANDBOX": "1"}, timeout=900) as made:
        yield made


@pytest.fixture(scope="module")
def workspace(server, sandbox):
    return e2b.workspace_of(server, sandbox.sandbox_id)
