import json

from execution.models import Execution
from execution.services import changes
from tests.webui.world import World
from tests.workspaces.store.test_collection import collect
from tests.workspaces.store.test_thinning import DAY, MONTH, age, job
from workspaces.store.replay import Options
from workspaces.stores import open_store


def test_undoing_a_span_that_was_thinned_takes_nothing_later_with_it(db):
    world = World()
    first = world.write("first", b"")
    with open_store(world.workspace) as store:
        last = [job(store, {b"log": b"%d" % turn}) for turn in range(5)][-1]
        world.write("later", b"kept")
        age(store, DAY)
        assert len(collect(store, MONTH)) < last
    report = json.dumps({"revisions": list(range(first, last + 1))})
    Execution.objects.create(
        workspace=world.workspace, name="e", may_write=True, status="completed", report=report
    )
    undone = changes.undo(world.actor, world.workspace, "e", Options())

    assert (undone.changes["deleted"], world.read("later")) == (2, b"kept")
