"""What a push does beside running processes, and what it does while they are paused."""

import os
from contextlib import contextmanager

import pytest

from computerd.files import pauses
from computerd.files.push import Push
from computerd.files.volume import why_no_fuse
from tests.computerd.mirrors import JOB, by_api, capture, mirrored, pause_with
from tests.parts import need
from tests.workspaces.store.writing import read, write


@pytest.fixture(params=["fuse", "copy"])
def mirror(request):
    need(why_no_fuse() if request.param == "fuse" else None)
    with mirrored(request.param, local_paths=["b/cache"]) as made:
        yield made


def watched(look):
    """Gives a pause, and a list of what `look` saw at the start and the end of each."""
    seen = []

    @contextmanager
    def pause():
        seen.append(look())
        try:
            yield []
        finally:
            seen.append(look())

    return pause, seen


@pytest.mark.parametrize("path", ["a/b", "b/a", "new", "new-directory"])
def test_what_is_written_after_its_scan_is_spared(mirror, path):
    store, view, syncer = mirror
    write(store, {b"a/b": b"theirs", b"new": b"theirs", b"new-directory/f": b"theirs"})
    by_api(store, "remove", "b/a", "", b"")
    (view / path).write_text("mine")
    syncer.push(clean=True, pause=pause_with())  # It then makes no scan that could see the write.

    assert path.encode() in capture(syncer, JOB).revision.conflicts
    assert read(store, path.encode()) == b"mine"


@pytest.mark.parametrize(("seconds", "expected"), [(60, [0, 2]), (0, [0, 1, 1, 2])])
def test_files_are_overwritten_in_pauses_that_end_in_time(mirror, monkeypatch, seconds, expected):
    store, view, syncer = mirror
    monkeypatch.setattr(pauses, "_WORK_SECONDS", seconds)
    write(store, {b"a/b": b"new", b"b/a": b"new"})
    pause, seen = watched(lambda: sum((view / f).read_text() == "new" for f in ("a/b", "b/a")))
    syncer.push(clean=False, pause=pause)

    assert seen == expected


def test_new_files_need_no_pause(mirror):
    store, view, syncer = mirror
    write(store, {b"a/new": b"new", b"c/d/new": b"new"})
    pause, seen = watched(list)
    syncer.push(clean=False, pause=pause)

    assert (seen, (view / "c/d/new").read_text()) == ([], "new")


def test_a_failure_ends_the_pause(mirror, monkeypatch):
    store, _, syncer = mirror
    write(store, {b"a/b": b"new"})
    monkeypatch.setattr(Push, "_overwrite", lambda *_: 1 / 0)
    pause, seen = watched(list)
    with pytest.raises(ZeroDivisionError):
        syncer.push(clean=False, pause=pause)

    assert len(seen) == 2


def test_a_local_path_is_emptied_while_processes_run(mirror, monkeypatch):
    store, view, syncer = mirror
    monkeypatch.setattr(pauses, "_WORK_SECONDS", 60)
    (view / "b/cache").mkdir()
    (view / "b/cache/f").touch()
    capture(syncer, JOB)
    by_api(store, "remove", "b", "", b"")
    pause, seen = watched((view / "b/cache/f").exists)
    syncer.push(clean=False, pause=pause)

    assert (seen, os.listdir(view)) == ([True, True, False, False], ["a"])


def test_a_large_stored_file_is_copied_up_before_the_pause():
    need(why_no_fuse())
    with mirrored("fuse", stored={b"large": bytes(1 << 20)}) as (store, view, syncer):
        write(store, {b"large": b"small"})
        pause, seen = watched(lambda: (view.with_name("disk") / "files/large").stat().st_size)
        syncer.push(clean=False, pause=pause)

    assert seen == [1 << 20, 5]
