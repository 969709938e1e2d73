import os
import signal
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from primitives.errors import DeskhandError
from tests.trees import describe_tree
from tests.workspaces.store.writing import AUTHOR, count, put, read, write
from workspaces.store import Limits, Store
from workspaces.store.diff import count_changes, diff_revisions
from workspaces.store.fsck import fsck
from workspaces.store.schema import CHUNK_BYTES

BIG = 9 << 20  # More than a draft keeps in memory.


def refusal(call, *args, **options):
    with pytest.raises(DeskhandError) as caught:
        call(*args, **options)
    return caught.value


def replace_directory(draft):
    draft.remove(b"d", recursive=True)
    put(draft, b"d")


def test_a_touch_does_not_revert_another_writers_content(store):
    write(store, {b"f": b"old"})
    with store.draft() as draft:
        draft.set_mtime(b"f", 1)
        write(store, {b"f": b"new"})

        assert (store.commit(draft, AUTHOR).conflicts, read(store, b"f")) == ((), b"new")


def test_an_old_revision_reads_as_it_was(store):
    write(store, {b"d/f": b"one"})
    write(store, {b"d/f": b"two"})
    store.edit(AUTHOR, lambda draft: draft.remove(b"d", recursive=True))

    assert [read(store, b"d/f", number) for number in (1, 2)] == [b"one", b"two"]
    assert describe_tree(store.tree()) == describe_tree(store.tree(0)) == {}
    assert refusal(store.tree, 4).code == "ENOENT"


def test_equal_chunks_are_stored_once(store):
    data = os.urandom(4 * CHUNK_BYTES)
    write(store, {b"a": data, b"b": data})
    write(store, {b"a": b"!" + data[1:]})

    assert count(store, "chunks") == 5


def test_moving_a_directory_writes_one_entry_whatever_it_holds(store):
    write(store, {b"big/%d" % n: b"x" for n in range(300)})
    before = count(store, "entries")
    store.edit(AUTHOR, lambda draft: draft.move(b"big", b"new"))

    assert count(store, "entries") == before + 1
    assert read(store, b"new/299") == b"x"


def test_appending_stores_each_chunk_once(store):
    pieces = [os.urandom(1000) for _ in range(1000)]
    with store.draft() as draft:
        for piece in pieces:
            draft.append(b"log", piece)
        store.commit(draft, AUTHOR)

    assert read(store, b"log") == b"".join(pieces)
    assert count(store, "chunks") == 4


@pytest.mark.parametrize(
    ("theirs", "ours", "conflicts", "files"),
    [
        (lambda d: put(d, b"x"), lambda d: put(d, b"y"), (), {b"d/f", b"x", b"y"}),
        (lambda d: put(d, b"d/f", b"1"), lambda d: put(d, b"d/f", b"2"), (b"d/f",), {b"d/f"}),
        (lambda d: put(d, b"d/f", b"1"), lambda d: put(d, b"d/f", b"1"), (), {b"d/f"}),
        (lambda d: put(d, b"d/f", b"1"), lambda d: d.remove(b"d/f"), (b"d/f",), set()),
        (lambda d: d.remove(b"d/f"), lambda d: put(d, b"d/f", b"2"), (b"d/f",), {b"d/f"}),
        (lambda d: d.remove(b"d/f"), lambda d: d.remove(b"d/f"), (), set()),
        (lambda d: put(d, b"d/g"), lambda d: d.remove(b"d", recursive=True), (), {b"d/g"}),
        (lambda d: d.move(b"d", b"e"), lambda d: put(d, b"d/g"), (b"d",), {b"d/g", b"e/f"}),
        (lambda d: put(d, b"n"), lambda d: put(d, b"n/g"), (b"n",), {b"d/f", b"n/g"}),
        (lambda d: put(d, b"n/g"), lambda d: put(d, b"n"), (b"n",), {b"d/f", b"n"}),
        (lambda d: put(d, b"d/g"), replace_directory, (b"d",), {b"d"}),
        (lambda d: d.remove(b"d/f"), lambda d: d.set_mtime(b"d/f", 1), (), set()),
        (lambda d: put(d, b"n/1"), lambda d: put(d, b"n/2"), (), {b"d/f", b"n/1", b"n/2"}),
    ],
)
def test_the_later_commit_wins_and_names_what_it_overwrote(store, theirs, ours, conflicts, files):
    write(store, {b"d/f": b"base"})
    with store.draft() as draft:
        ours(draft)
        earlier, _ = store.edit(AUTHOR, theirs)
        overwritten = describe_tree(store.tree())
        revision = store.commit(draft, AUTHOR)
        wanted = describe_tree(draft)

    result = describe_tree(store.tree())
    assert revision.conflicts == store.head().conflicts == conflicts
    assert {path for path, (kind, *_) in result.items() if kind == "file"} == files
    assert all(result.get(path) == wanted.get(path) for path in conflicts)
    assert describe_tree(store.tree(earlier.number)) == overwritten
    assert fsck(store.db.path) == []


def test_writers_on_many_connections_lose_nothing(store):
    def work(name):
        with closing(Store(store.db.path)) as own:
            for n in range(20):
                with own.draft() as draft:
                    put(draft, b"shared/%s-%d" % (name, n), name)
                    own.commit(draft, AUTHOR)

    threads = [threading.Thread(target=work, args=(b"%d" % n,)) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()

    assert (store.head().number, store.head().entries) == (80, 81)
    assert fsck(store.db.path) == []


def test_a_dropped_draft_gives_its_space_back(store):
    empty = store.stored_bytes()
    with store.draft() as draft:
        put(draft, b"big", os.urandom(BIG))
        assert store.stored_bytes() > empty + BIG // 2

    assert store.stored_bytes() == empty
    assert [path.name for path in store.db.path.parent.glob("*draft*")] == []


@pytest.mark.parametrize("shared", [CHUNK_BYTES, BIG])
@pytest.mark.parametrize("dropped_first", [True, False])
def test_a_dropped_draft_leaves_chunks_that_another_uses(store, shared, dropped_first):
    data = os.urandom(BIG)
    with store.draft() as kept, store.draft() as dropped:
        put(dropped, b"a", data)
        put(kept, b"b", data[:shared])
        if dropped_first:
            dropped.staging.close()
        store.commit(kept, AUTHOR)

    assert read(store, b"b") == data[:shared]
    assert count(store, "chunks") == shared // CHUNK_BYTES
    assert fsck(store.db.path) == []


def test_only_the_draft_of_a_dead_process_is_discarded(store):
    script = (
        "import os, sys, pathlib; from workspaces.store import Store\n"
        "staging = Store(pathlib.Path(sys.argv[1])).staging()\n"
        f"staging.add([os.urandom({BIG})]); os.kill(os.getpid(), 9)"
    )
    assert subprocess.call([sys.executable, "-c", script, store.db.path]) == -signal.SIGKILL
    data = os.urandom(BIG)
    with store.draft() as living:
        put(living, b"f", data)
        assert count(store, "drafts") == 2
        store.discard_abandoned_drafts()
        store.commit(living, AUTHOR)

    assert read(store, b"f") == data
    assert count(store, "chunks") == BIG // CHUNK_BYTES


@pytest.mark.parametrize("target", [b"/etc/passwd", b"..", b"d/../../x", b"/workspaces/x", b"/"])
def test_no_link_leads_outside(store, target):
    write(store, {b"d/f": b""})
    store.edit(AUTHOR, lambda draft: draft.symlink(b"link", target))

    assert refusal(store.tree().resolve, b"link").code == "EACCES"
    assert store.tree().find(b"link", follow=False).node.data == target


def test_an_absolute_link_into_the_workspace_is_followed(store):
    write(store, {b"d/f": b"x"})
    store.edit(AUTHOR, lambda draft: draft.symlink(b"d/link", b"/workspace/d/../d/f"))

    assert read(store, b"d/link") == b"x"


@pytest.mark.parametrize(
    ("limits", "files", "code", "setting"),
    [
        (Limits(file_bytes=3), {b"f": b"1234"}, "EFBIG", "MAX_FILE_BYTES"),
        (Limits(workspace_bytes=3), {b"f": b"12", b"g": b"12"}, "EDQUOT", "MAX_WORKSPACE_BYTES"),
        (Limits(entries=2), {b"a/b/c": b""}, "EDQUOT", "MAX_ENTRIES"),
        (Limits(), {b"n" * 256: b""}, "ENAMETOOLONG", "MAX_NAME_BYTES"),
        (Limits(), {b"n/" * 2048 + b"n": b""}, "ENAMETOOLONG", "MAX_PATH_BYTES"),
    ],
)
def test_a_refusal_names_its_limit_and_changes_nothing(store, limits, files, code, setting):
    store.limits = limits
    error = refusal(write, store, files)

    assert error.code == code
    assert f"DESKHAND_{setting}" in error.message
    assert (store.head().number, count(store, "chunks")) == (0, 0)


def test_a_workspace_over_its_quota_can_still_shrink(store):
    write(store, {b"a": b"1234", b"b": b"1234"})
    store.limits = Limits(workspace_bytes=1, entries=0)
    store.edit(AUTHOR, lambda draft: draft.remove(b"a"))

    assert store.head().size == 4


def test_the_deepest_path_works(store):
    path = b"d/" * 2047 + b"f"
    write(store, {path: b"deep"})
    changes = diff_revisions(store.tree(0), store.tree())
    store.edit(AUTHOR, lambda draft: draft.remove(b"d", recursive=True))

    assert read(store, path, 1) == b"deep"
    assert count_changes(changes) == {"added": 1, "modified": 0, "deleted": 0}
    assert store.head().entries == 0


def test_a_walk_resumes_from_any_path(store):
    write(store, dict.fromkeys([b"a/b/c", b"a/b.x", b"a/d/e", b"a.x", b"b/a/a", b"c"], b""))
    tree = store.tree()
    top = tree.find(b"")
    everything = [entry.path for entry in tree.walk(top)]

    for index, path in enumerate(everything):
        assert [entry.path for entry in tree.walk(top, path)] == everything[index:]


def test_a_newer_format_is_refused(store):
    store.db.rows("PRAGMA user_version=99")

    assert "format 99" in refusal(Store, store.db.path).message
