"""One writer's revisions, with another's in between, as one diff and one undo."""

from contextlib import closing

from hypothesis import HealthCheck, assume, example, given, settings
from hypothesis import strategies as st

from primitives.errors import DeskhandError
from tests.properties import unless_refused
from tests.trees import describe_tree
from tests.workspaces.store.edits import edits, make
from tests.workspaces.store.writing import AUTHOR, folder_in_memory
from workspaces.store import Store, replay
from workspaces.store.fsck import fsck
from workspaces.store.series import Series

TURNS = st.lists(
    st.tuples(st.booleans(), edits(data=st.binary(max_size=1))), min_size=2, max_size=6
)


def files(tree):
    return {path: one for path, one in describe_tree(tree).items() if one[0] != "directory"}


@settings(suppress_health_check=[HealthCheck.filter_too_much])
@given(TURNS)
@example(  # A file became a directory, into which the other writer put a file.
    [
        (False, [("write", 0, b"a", b"")]),
        (True, [("remove", 0, b"a", b""), ("write", 0, b"a/b", b"")]),
        (False, [("write", 0, b"a/a", b"")]),
        (True, [("write", 1, b"a", b"x")]),
    ]
)
def test_it_holds_its_own_changes_and_nobody_elses(turns):
    with folder_in_memory() as folder, closing(Store.create(folder / "s" / "db", AUTHOR)) as store:
        store.db.rows("PRAGMA synchronous=OFF")
        own, first, last = [], {}, {}
        for is_ours, steps in [*turns, (True, turns[0][1])]:
            before = files(store.tree())
            revision, _ = store.edit(AUTHOR, lambda draft, steps=steps: make(draft, steps))
            after = files(store.tree())
            own += [revision] * is_ours
            for path in {path for path, _ in before.items() ^ after.items()} if is_ours else ():
                first.setdefault(path, before.get(path))
                last[path] = after.get(path)
            first = {path: first[path] for path in first if first[path] != last[path]}
        series, head = Series(store, own), files(store.tree())
        assume(not series.interleaved)  # The service refuses those.
        with unless_refused(DeskhandError):
            replay.undo(store, series, replay.Options(), lambda _: AUTHOR)
        old, new = files(series.before), files(series.after)
        shown = {path for path, _ in old.items() ^ new.items()}
        expected = head | {path: first[path] for path in shown}

        assert shown <= first.keys()
        # Only what another has removed, inside a directory that it then replaced, may be left out.
        assert not any(first[path] or path in head for path in first.keys() - shown)
        assert files(store.tree()) == {path: one for path, one in expected.items() if one}
        assert fsck(store.db.path) == []
