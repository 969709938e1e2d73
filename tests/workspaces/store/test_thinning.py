import os
import random
import time
from contextlib import closing
from itertools import pairwise

import pytest

from primitives import paths
from primitives.errors import DeskhandError
from tests.trees import describe_tree
from tests.workspaces.store.replica import Replica
from tests.workspaces.store.test_collection import MIB, collect
from tests.workspaces.store.writing import AUTHOR, put, read, write
from workspaces.store import Author, Draft, Store, held, log, reads, snapshots
from workspaces.store.diff import count_changes, diff_revisions
from workspaces.store.fsck import fsck
from workspaces.store.replicas.exporting import Depth
from workspaces.store.staging import Staging

DAY = 86_400
MONTH = 30 * DAY


@pytest.fixture
def store(store):
    store.db.rows("PRAGMA synchronous=OFF")  # These make hundreds of revisions.
    return store


def job(store, files, name="job", **detail):
    """A file that is None is deleted."""

    def change(draft):
        for path, data in files.items():
            draft.remove(path) if data is None else put(draft, path, data)

    author = Author("background", "container.background", detail={"jobs_of": [name], **detail})
    return store.edit(author, change)[0].number


def age(store, seconds, apart=2):
    """Spaces the revisions evenly, with the newest that old."""
    newest, step = time.time_ns() - seconds * 10**9, apart * 10**9
    query = "UPDATE revisions SET time_ns = ? - (? - number) * ?"
    store.db.rows(query, (newest, store.head().number, step))


def changed(store, number):
    changes = diff_revisions(store.tree_before(number), store.tree(number))
    return {change.path for change in changes if not change.is_directory_time}


def log_of(store, path):
    found = log.newest_first(store, path, store.head().number)
    return [revision.number for revision, has_changed in found if has_changed]


def test_the_last_minute_stays_whole_and_gaps_grow_with_age(store):
    for number in range(400):
        job(store, {b"log": b"%d" % number})
    age(store, 0)
    kept = collect(store, MONTH)

    assert kept[-30:] == list(range(371, 401))
    assert len(kept) < 60
    for earlier, later in pairwise(kept):
        assert later - earlier <= max((405 - later) / 4, 1)
        assert store.tree_before(later).number == earlier


@pytest.mark.parametrize(("size", "is_thinned"), [(10, False), (4 * MIB, True)])
def test_a_terminals_revisions_are_thinned_only_for_space(store, size, is_thinned):
    author = Author("user:a", "exec.terminal", execution="t")
    for _ in range(14):
        store.edit(author, lambda draft: put(draft, b"file", os.urandom(size)))
    age(store, DAY)
    collect(store, MONTH)
    kept = store.revisions_of("t")

    assert (len(kept) < 14, kept[0].since, kept[-1].number) == (is_thinned, 0, 14)


def test_a_survivor_names_every_writer_and_counts_every_change(store):
    write(store, {b"old": b""})
    job(store, {b"a": b"1", b"brief": b""}, "first", uncertain=["/workspace/a"])
    job(store, {b"b": b"1", b"brief": None}, "second", uncertain=[])
    job(store, {b"old": None}, "second")
    store.db.rows("""UPDATE revisions SET conflicts = '["a"]' WHERE number = 2""")
    age(store, DAY)

    assert collect(store, MONTH) == [0, 1, 4]
    assert (store.head().conflicts, store.head().author.detail) == (
        (b"a",),
        {
            "jobs_of": ["first", "second"],
            "uncertain": ["/workspace/a"],
            "changes": {"added": 2, "modified": 0, "deleted": 1},
            "since": 1,
        },
    )


def test_whatever_is_named_read_undone_or_unaudited_stays(store):
    for number in range(1, 17):
        job(store, {b"log": b"%d" % number})
    snapshots.create(store, "s", "test", 2)
    base = store.tree(4)
    with closing(Staging(store.db, store.limits, base.number)) as staging:
        draft = Draft(base, staging)
        put(draft, b"mine", b"held")
        held.hold(store, draft, draft.staging, Author("a", "", execution="dry"), 60)
    store.edit(Author("a", "revision.undo", detail={"undoes": 9}), lambda d: put(d, b"x"))
    age(store, DAY)
    with closing(Store(store.db.path)) as reader:
        reader.tree(6)

        assert collect(store, MONTH, up_to=13) == [0, 2, 4, 6, 8, 9, 13, 14, 15, 16, 17]
    assert collect(store, MONTH) == [0, 2, 4, 8, 9, 16, 17]


def test_a_revision_that_a_client_keeps_coming_back_to_stays(store):
    for number in range(1, 7):
        job(store, {b"log": b"%d" % number})
    age(store, DAY)

    def after(seconds):
        for number in (2, 4):
            then = time.time() - seconds - number / 10
            os.utime(f"{store.db.path}-reads/{number}", (then, then))
        return collect(store, MONTH)

    for number in (2, 4):
        reads.note(store.db.path, number)

    assert [after(0), after(30), after(130)] == [[0, 2, 4, 6], [0, 2, 6], [0, 6]]


def test_nothing_is_folded_across_revisions_that_have_expired(store):
    snapshots.create(store, "s", "test", job(store, {b"log": b"1"}))
    write(store, {b"theirs": b""})
    job(store, {b"log": b"3"})
    assert collect(store) == [0, 1, 3]
    job(store, {b"log": b"4"})
    job(store, {b"log": b"5"})
    snapshots.delete(store, "s")
    age(store, DAY)

    assert collect(store, MONTH) == [0, 1, 3, 5]
    assert changed(store, 5) == {b"log"}
    with pytest.raises(DeskhandError, match="Revision 2 has expired"):
        store.tree_before(3)


def test_a_survivor_keeps_its_diff_for_as_long_as_it_is_recent(store):
    write(store, {b"f": b""})
    for number in range(3):
        job(store, {b"log": b"%d" % number})
    age(store, DAY, apart=60)

    assert collect(store, MONTH) == collect(store, DAY + 30) == [0, 1, 4]


def test_a_job_that_deletes_everything_leaves_the_state_before_it(store):
    job(store, {b"download": (data := random.Random(1).randbytes(33 * MIB))})
    job(store, {b"download": None})

    assert (collect(store, MONTH), read(store, b"download", 1)) == ([0, 1, 2], data)


@pytest.mark.parametrize("seed", range(3))
def test_thinning_keeps_every_tree_diff_and_credit_and_so_does_a_replica(store, tmp_path, seed):
    chance, replica = random.Random(seed), Replica()
    trees, commands = {0: {}}, []
    for number in range(1, 81):
        writer = chance.choices(["a", "b", "command"], [5, 5, 1])[0]
        path = b"%s/%d" % (writer.encode(), chance.randrange(3))
        data = None if path in trees[number - 1] and chance.random() < 0.4 else b"%d" % number
        if writer == "command":
            commands.append(write(store, {path: b"%d" % number}).number)
        else:
            job(store, {path: data}, writer)
        trees[number] = describe_tree(store.tree())
        if chance.random() < 0.3:
            replica.ship(store.db.path.parent, depth=chance.choice([Depth.APPEND, Depth.MERGE]))
        if chance.random() < 0.15:
            age(store, chance.choice([0, 100]))
            collect(store, MONTH, up_to=number - chance.randrange(3))
    age(store, 100)
    kept = collect(store, MONTH)
    replica.ship(store.db.path.parent)

    assert len(kept) < 40
    with closing(Store(replica.restore(tmp_path / "next") / "store.sqlite3")) as moved:
        for one in (store, moved):
            assert fsck(one.db.path) == []
            _check_history(one, trees, commands)


def _check_history(store, trees, commands):
    revisions = store.revisions_after(0)
    diffs = {revision.number: changed(store, revision.number) for revision in revisions}
    assert [store.tree_before(number).number for number in commands] == [n - 1 for n in commands]
    for revision in revisions:
        number, detail = revision.number, revision.author.detail
        writers = ["command"] if revision.author == AUTHOR else detail["jobs_of"]
        assert describe_tree(store.tree(number)) == trees[number]
        assert {path.split(b"/")[0].decode() for path in diffs[number]} <= {*writers}
        if "since" in detail:
            both = store.tree_before(number), store.tree(number)
            assert detail["changes"] == count_changes(diff_revisions(*both))
    for path in {path for tree in trees.values() for path in tree}:
        touching = [n for n in diffs if any(paths.is_within(one, path) for one in diffs[n])]
        assert log_of(store, path) == touching[::-1]
