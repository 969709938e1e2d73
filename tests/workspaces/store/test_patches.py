"""Real git applies each patch to the tree before it, and must arrive at the tree after it."""

import os
import random
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.parts import need_program
from tests.trees import describe_disk, describe_tree
from tests.workspaces.store.edits import edits, make
from tests.workspaces.store.writing import AUTHOR, folder_in_memory, write
from workspaces.store import Store, lines, patches
from workspaces.store.diff import diff_revisions
from workspaces.store.patches import Patch, differences

NAMES = [b"a", b"b", b"c d", b'"q\\', b"\xff\n", "é".encode(), b"end "]
PATHS = st.lists(st.sampled_from(NAMES), min_size=1, max_size=2).map(b"/".join)
LINES = [b"a\n", b"b\n", b"c\r\n", b"\n", b"-- x\n", b"caf\xe9\n", b"end", b"\x0c\r", b"\0"]
TEXTS = st.lists(st.sampled_from(LINES), max_size=14).map(b"".join)


def as_git_sees(files):
    return {
        p: (kind, mode & 0o100, data)
        for p, (kind, mode, data) in files.items()
        if kind != "directory"
    }


def patch_of(store, start, end):
    old, new = store.tree(start), store.tree(end)
    found = differences(diff_revisions(old, new))
    return b"".join(piece for one in found for piece in Patch(one, old, new).pieces())


def check(store, start, end):
    with tempfile.TemporaryDirectory() as folder:
        for path, (kind, mode, data) in describe_tree(store.tree(start)).items():
            place = Path(folder, os.fsdecode(path))
            if kind != "directory":
                place.parent.mkdir(parents=True, exist_ok=True)
                os.symlink(data, place) if kind == "symlink" else place.write_bytes(data)
            if kind == "file":
                place.chmod(mode)
        if patch := patch_of(store, start, end):
            done = subprocess.run(
                [need_program("git"), "apply"], input=patch, cwd=folder, capture_output=True
            )
            assert not done.returncode, (done.stderr, patch[:2000])

        assert as_git_sees(describe_disk(folder)) == as_git_sees(describe_tree(store.tree(end)))


@given(st.lists(edits(PATHS, TEXTS), min_size=3, max_size=4))
def test_git_applies_it_forwards_and_backwards(revisions):
    with (
        folder_in_memory() as folder,
        closing(Store.create(folder / "w" / "store", AUTHOR)) as store,
    ):
        for steps in revisions:
            store.edit(AUTHOR, lambda draft, steps=steps: make(draft, steps))
        check(store, 2, len(revisions))
        check(store, len(revisions), 1)


def test_large_and_binary_files_apply_too(store, monkeypatch):
    monkeypatch.setattr(patches, "TEXT_BYTES", 100_000)
    write(store, {b"text": b"a\n" * 60_000, b"bin": b"\0" + os.urandom(600_000), b"gone": b"\0"})
    write(store, {b"text": b"b\n" * 60_000, b"bin": b"\0" + os.urandom(600_000), b"gone": b""})

    check(store, 1, 2)


def test_a_move_is_a_rename_even_if_the_file_changed(store):
    write(store, {b"d/same": b"1\n", b"d/edited": b"2\n", b"empty": b"", b".git/HEAD": b"x"})
    store.edit(AUTHOR, lambda draft: (draft.move(b"d", b"e"), draft.remove(b"empty")))
    write(store, {b"e/edited": b"3\n", b"other": b"", b".git/HEAD": b"y"})
    found = differences(diff_revisions(store.tree(1), store.tree(3)))

    assert [(one.change, one.old_path, one.path) for one in found] == [
        ("modified", None, b".git/HEAD"),
        ("renamed", b"d/edited", b"e/edited"),
        ("renamed", b"d/same", b"e/same"),
        ("deleted", None, b"empty"),
        ("added", None, b"other"),
    ]
    assert b".git" not in patch_of(store, 1, 3)


@pytest.mark.parametrize("effort", [0, 50, 5000, 200_000])
def test_a_search_that_gives_up_still_gives_a_right_diff(effort):
    old, new = (random.Random(seed).choices("abcd", k=50_000) for seed in (1, 2))
    result = list(old)
    for was, now in reversed(lines.changes(old, new, 3, effort)):
        result[was.start : was.stop] = new[now.start : now.stop]

    assert result == new
