import gzip
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from primitives.errors import DeskhandError
from tests.trees import describe_tree
from tests.workspaces.store.writing import AUTHOR, count, put, read, write
from workspaces.store import Author, Limits, Store, collection, held, pins, purge, replay, snapshots
from workspaces.store.fork import fork
from workspaces.store.fsck import fsck
from workspaces.store.schema import FOREVER

MIB = 1 << 20


def collect(store, seconds=0, most_bytes=None, up_to=FOREVER):
    store.pins.keep_only()
    collection.collect(store, seconds, most_bytes, up_to)
    return [number for (number,) in store.db.rows("SELECT number FROM revisions")]


def on_disk(store):
    return sum(path.stat().st_size for path in store.db.path.parent.iterdir())


def test_the_file_shrinks_back(store):
    for _ in range(100):
        write(store, {b"f": (last := os.urandom(MIB))})
    assert on_disk(store) > 100 * MIB

    assert (collect(store), read(store, b"f")) == ([0, 100], last)
    assert on_disk(store) < 2 * MIB
    with pytest.raises(DeskhandError, match="Revision 99 has expired"):
        store.tree(99)


def test_a_state_is_kept_from_when_it_was_replaced(store):
    for number in range(4):
        write(store, {b"f": b"%d" % number})
    store.db.rows("UPDATE revisions SET time_ns = 1 WHERE number < 4")

    assert collect(store, 60, up_to=1) == [0, 2, 3, 4]  # The rest have no audit event yet.
    assert collect(store, 60) == [0, 3, 4]


def test_a_size_counts_only_what_expiry_would_free(store):
    write(store, {b"snapped": os.urandom(3 * MIB), b"stays": os.urandom(3 * MIB)})
    snapshots.create(store, "s", "test")
    store.edit(AUTHOR, lambda draft: (draft.remove(b"snapped"), draft.chmod(b"stays", 0o600)))
    for _ in range(5):
        write(store, {b"f": os.urandom(MIB)})

    assert collect(store, 60, 4 * MIB) == list(range(8))
    assert collect(store, 60, 2 * MIB) == [0, 1, 5, 6, 7]


@pytest.mark.parametrize("has_ranges", [True, False])
def test_a_reader_keeps_its_revision_until_it_is_done(store, monkeypatch, has_ranges):
    monkeypatch.setattr(pins, "_HAS_RANGES", has_ranges)
    write(store, {b"f": b"first"})
    with closing(Store(store.db.path)) as reader:
        tree = reader.tree()
        write(store, {b"f": b"second"})
        collect(store)

        assert describe_tree(tree)[b"f"][2] == b"first"
    assert (collect(store), count(store, "chunks")) == ([0, 2], 1)


def _committed(store, meanwhile=lambda: None):
    with store.draft() as draft:
        put(draft, b"f", b"mine")
        meanwhile()
        store.commit(draft, AUTHOR)


@pytest.mark.parametrize(
    "make",
    [
        _committed,
        lambda store: _committed(store, lambda: write(store, {b"other": b""})),
        lambda store: store.edit(AUTHOR, lambda draft: put(draft, b"f", b"mine")),
        lambda store: replay.restore(store, 1, b"", False, lambda _: AUTHOR),
        lambda store: purge.purge(store, b"unwanted", AUTHOR),
    ],
    ids=["commit", "merge", "edit", "restore", "purge"],
)
def test_a_writer_keeps_the_revision_that_it_made_until_it_is_done(store, make):
    write(store, {b"f": b"mine"})
    write(store, {b"unwanted": b"x"})
    with closing(Store(store.db.path)) as writer:
        make(writer)
        number = store.head().number
        write(store, {b"f": b"later"})
        collect(store)

        assert read(writer, b"f", number) == b"mine"
    assert collect(store) == [0, number + 1]


def test_held_changes_lapse_and_are_then_collected(store):
    write(store, {b"f": b"base"})
    for name, seconds in (("lapsed", -601), ("lapsing", -1), ("waiting", 60)):
        with store.draft() as draft:
            put(draft, b"f", name.encode())
            held.hold(store, draft, draft.staging, Author("a", "", execution=name), seconds)
    write(store, {b"f": b"head"})

    assert (collect(store), count(store, "chunks")) == ([0, 1, 2], 4)
    assert (held.load(store, "lapsing"), bool(held.load(store, "waiting"))) == (None, True)


def test_held_changes_give_way_only_to_their_own_actors(store):
    store.limits = Limits(workspace_bytes=250)
    for number, (actor, size) in enumerate([("a", 1), *[("b", 100)] * 3, *[("c", 0)] * 101]):
        with store.draft() as draft:
            put(draft, b"f", bytes(size))
            held.hold(store, draft, draft.staging, Author(actor, "", execution=f"{number}"), -1)

    assert store.db.rows("SELECT actor, count(*) FROM held GROUP BY 1") == [
        ("a", 1),
        ("b", 2),
        ("c", 100),
    ]
    assert purge.is_there(store, b"f")  # Lapsed, but still in the file.


def test_held_changes_and_output_share_the_limit_but_leave_history_half(store):
    for _ in range(8):
        write(store, {b"f": os.urandom(MIB)})
    for name in "abc":  # Each is another actor's.
        with store.draft() as draft:
            put(draft, b"g", os.urandom(MIB))
            held.hold(store, draft, draft.staging, Author(name, "", execution=name), 60)

    assert collect(store, 60, 12 * MIB) == list(range(9))
    assert collect(store, 60, 8 * MIB) == [0, *range(2, 9)]
    assert store.db.rows("SELECT execution FROM held") == [("b",), ("c",)]
    collection.collect(store, 60, 8 * MIB, FOREVER, output_bytes=100 * MIB)
    assert collect(store, 60) == [0, *range(4, 9)]


def test_a_purge_names_what_the_file_was_called_before(store):
    write(store, {b"old": b"secret"})
    store.edit(AUTHOR, lambda draft: (draft.move(b"old", b"new"), draft.append(b"new", b"!")))

    assert purge.purge(store, b"new", AUTHOR).copies == [(b"old", 1)]


def test_writers_that_reuse_old_contents_lose_nothing_to_a_collection(store):
    contents = [os.urandom(size) for size in (10, 300_000, 9 * MIB) for _ in range(2)]

    def keep_writing(name):
        with closing(Store(store.db.path)) as own:
            for data in contents * 4:
                with own.draft() as draft:
                    put(draft, name, data)
                    number = own.commit(draft, AUTHOR).number
                assert read(own, name, number) == data
                own.pins.keep_only()

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(keep_writing, name) for name in (b"a", b"b")]
        while not all(writer.done() for writer in writers):
            collect(store)
    [writer.result() for writer in writers]

    assert (collect(store), fsck(store.db.path)) == ([0, 48], [])
    assert on_disk(store) < 11 * MIB


def test_a_fork_holds_nothing_of_other_revisions(store, tmp_path):
    earlier, later = os.urandom(64), os.urandom(64)
    for data in (earlier, b"wanted", later):
        write(store, {b"f": data})
    fork(store.tree(2), path := tmp_path / "fork" / "store", AUTHOR)

    assert [data in path.read_bytes() for data in (earlier, b"wanted", later)] == [
        False,
        True,
        False,
    ]


def test_a_store_of_format_1_opens_whole_and_has_history(tmp_path):
    packed = Path(__file__).parent / "formats" / "1.sqlite3.gz"
    (path := tmp_path / "store").write_bytes(gzip.decompress(packed.read_bytes()))
    with closing(Store(path)) as store:
        assert (read(store, b"d/f", 1), read(store, b"big", 2)) == (b"one\n", b"0123456789" * 60000)
        assert sorted(describe_tree(store.tree())) == [b"e", b"e/f", b"hard", b"soft", b"\xff"]
        snapshots.create(store, "s", "test", 1)

        assert (collect(store), read(store, b"hard")) == ([0, 1, 3], b"two\n")
    assert fsck(path) == []
