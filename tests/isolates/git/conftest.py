import pytest

from tests.harness.server import Server
from tests.parts import need_program


@pytest.fixture(scope="package")
def server():
    need_program("redis-server")
    need_program("git")
    with Server() as started:
        yield started
