"""Capture and push in every order, on a real overlay and in copy mode, with no container."""

import os
import shutil
import tempfile
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import pytest
from django.conf import settings
from hypothesis import example, given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from computerd.files.mirror import Mirror
from computerd.files.volume import Volume, remove_folder, why_no_fuse
from computerd.spec import Spec
from tests.parts import need
from tests.trees import describe_disk, describe_tree
from tests.workspaces.store.writing import AUTHOR, put, read, write
from workspaces.store import DeskhandError, Limits, Store
from workspaces.store.collection import collect
from workspaces.store.fsck import fsck
from workspaces.store.replay import Options, undo
from workspaces.store.schema import FOREVER

JOB = frozenset({"job"})
PATHS = st.lists(st.sampled_from("ab"), min_size=1, max_size=3).map("/".join)
EDITS = st.tuples(
    st.sampled_from(["api", "container"]),
    st.sampled_from(["write", "write", "remove", "move", "link", "chmod"]),
    PATHS,
    PATHS,
)
STEPS = st.lists(
    st.one_of(EDITS, EDITS, st.sampled_from(["capture", "push", "collect", "undo"])),
    min_size=5,
    max_size=30,
)


@contextmanager
def mirrored(files):
    folder = Path(tempfile.mkdtemp())
    store = Store.create(folder / "store" / "file", AUTHOR)
    write(store, {b"a/a/a": b"1", b"a/b": b"2", b"b/a": b"3"})
    options = replace(settings.CONTAINER, files=files, disk_bytes=16 << 20)
    spec = Spec(str(folder / "container"), str(store.db.path), Limits(), options)
    spec.folder.mkdir()
    volume = Volume(spec, store, os.geteuid())
    try:
        mirror = Mirror(store, volume)
        mirror.push(clean=True, quiet=True)
        mirror.wait_for_tick()
        yield store, volume.view, mirror
    finally:
        volume.close()
        store.close()
        remove_folder(spec.folder)
        shutil.rmtree(folder)


def by_api(store, verb, path, other, data):
    path, other = path.encode(), other.encode()
    change = {
        "write": lambda draft: put(draft, path, data),
        "remove": lambda draft: draft.remove(path, recursive=True),
        "move": lambda draft: draft.move(path, other),
        "link": lambda draft: draft.link(path, other),
        "chmod": lambda draft: draft.chmod(path, 0o700 | len(data)),
    }[verb]
    with suppress(DeskhandError):
        store.edit(AUTHOR, change)


def on_disk(root, verb, path, other, data):
    path, other = root / path, root / other
    with suppress(OSError):
        if verb == "write":
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
        elif verb == "remove":
            (shutil.rmtree if path.is_dir() else os.unlink)(path)
        elif verb == "chmod":
            path.chmod(0o700 | len(data))
        else:
            (os.rename if verb == "move" else os.link)(path, other)


@pytest.mark.parametrize("files", ["fuse", "copy"])
@hypothesis_settings(max_examples=hypothesis_settings().max_examples // 2)
@given(steps=STEPS)
@example(
    steps=[("container", "remove", "a", "a"), ("api", "write", "a/a/b", "a"), "push", "capture"]
)
def test_both_sides_agree_in_the_end(files, steps):
    need(why_no_fuse() if files == "fuse" else None)
    with mirrored(files) as (store, view, mirror), closing(Store(store.db.path)) as outside:
        clean = True
        for number, step in enumerate(steps):
            if step == "capture":
                mirror.capture(lambda _: AUTHOR, JOB)
                clean = True
            elif step == "push":
                mirror.push(clean=clean, quiet=False)
            elif step == "collect":
                outside.pins.keep_only()
                collect(outside, 0, None, FOREVER)
            elif step == "undo":
                with suppress(DeskhandError):
                    undo(outside, outside.head().number, Options(), lambda _: AUTHOR)
            elif step[0] == "api":
                by_api(outside, *step[1:], b"a" * number)
            else:
                on_disk(view, *step[1:], b"c" * number)
                clean = False
        mirror.capture(lambda _: AUTHOR, frozenset())
        mirror.push(clean=True, quiet=True)

        assert describe_disk(view) == describe_tree(store.tree())
        assert not mirror.is_behind()
        assert mirror.capture(lambda _: AUTHOR, frozenset()).revision is None
        assert fsck(store.db.path) == []


@pytest.mark.parametrize("path", [b"a/b", b"new"])
def test_what_a_job_writes_between_capture_and_push_is_not_overwritten(path):
    with mirrored("copy") as (store, view, mirror):
        write(store, {path: b"api"})
        mirror.capture(lambda _: AUTHOR, JOB)
        (view / path.decode()).write_bytes(b"job")
        mirror.push(clean=True, quiet=False)

        assert mirror.capture(lambda _: AUTHOR, JOB).revision.conflicts == (path,)
        assert read(store, path) == b"job"
