import pytest

from tests.webui.world import World


@pytest.fixture
def world(db):
    return World()


@pytest.fixture
def editor(world):
    return world.person("editor")


@pytest.fixture
def owner(world):
    return world.person("admin")
