from tests.webui.world import World
from tests.workspaces.store.test_collection import collect
from tests.workspaces.store.test_thinning import DAY, MONTH, age, job
from workspaces.access import operation
from workspaces.services import history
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
    with operation(world.actor, history.UNDO, world.workspace) as op:
        undone = history.undo_revision(op, last, Options(), first)

    assert (undone.changes["deleted"], world.read("later")) == (2, b"kept")
