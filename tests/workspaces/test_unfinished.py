import signal
import subprocess
import sys
import uuid

import pytest

from tests.webui.world import World
from workspaces.placement import placement
from workspaces.services import forks, housekeeping

DIE_HALFWAY = """
import os, signal, django
os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"
django.setup()
from workspaces import models, unfinished
with unfinished.marked(workspace := models.Workspace()):
    workspace.folder.mkdir()
    workspace.store_path.write_text("a copy of every file")
    signal.raise_signal(signal.SIGKILL)
"""


@pytest.mark.django_db
def test_what_a_killed_fork_left_is_removed_and_no_other_folder(settings):
    top = settings.DATA_DIR / "workspaces"
    (top / uuid.uuid4().hex).mkdir()  # It may be another database's.
    before = set(top.iterdir())
    dying = [sys.executable, "-c", DIE_HALFWAY]
    assert subprocess.run(dying, check=False).returncode == -signal.SIGKILL
    assert len(set(top.iterdir()) - before) == 1
    housekeeping.recover_all()

    assert set(top.iterdir()) == before


@pytest.mark.django_db
def test_a_fork_that_is_under_way_is_left_alone(settings, monkeypatch):
    world = World()
    world.write("f", b"kept")
    marks = []

    def meanwhile(_):
        housekeeping.recover_all()
        marks.extend(path.name for path in settings.DATA_DIR.glob("unfinished/*"))

    monkeypatch.setattr(placement, "adopt", meanwhile)
    world.workspace = forks.fork(world.actor, world.workspace, "copy")

    assert (world.read("f"), marks) == (b"kept", [world.workspace.folder.name])
