import json
from itertools import product

import pytest

from execution.models import Execution
from execution.services import changes
from primitives.errors import DeskhandError
from tests.webui.world import World
from tests.workspaces.store.test_collection import collect
from tests.workspaces.store.test_thinning import DAY, MONTH, age, job
from workspaces.services import history
from workspaces.store.replay import Options
from workspaces.stores import open_store

_SIZES = ((1, 0), (2, 0), (0, 1), (0, 2), (1, 1), (2, 2))  # Lines removed and added.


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


def test_no_undo_is_made_twice_whatever_lines_repeat(db):
    world, first = (
        World(),
        [b"# Notes\n", b"\n", b"Intro.\n", b"\n", b"Alpha.\n", b"\n", b"Beta.\n"],
    )
    edits = [(at, count, [b"New.\n", b"\n"][:added]) for at in (2, 3, 5) for count, added in _SIZES]
    for n, ((at, count, put), later) in enumerate(product(edits, (b"# Title\n", b"\n# Notes\n"))):
        world.write(name := f"f{n}", b"".join(first))
        changed = [*first[:at], *put, *first[at + count :]]
        number = world.write(name, b"".join(changed))
        world.write(name, b"".join([later, *changed[1:]]))
        history.undo(world.actor, world.workspace, number, Options())
        assert world.read(name) == b"".join([later, *first[1:]])
        with pytest.raises(DeskhandError, match="undone already"):
            history.undo(world.actor, world.workspace, number, Options())


def test_an_added_line_that_was_reworded_is_a_clash(db):
    world = World()
    numbers = [world.write("f", text) for text in (b"a\n", b"a\nx = 1\n", b"a\nx = 2\n")]

    with pytest.raises(DeskhandError, match="Later work"):
        history.undo(world.actor, world.workspace, numbers[1], Options())
