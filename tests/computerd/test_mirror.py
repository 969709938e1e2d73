"""Capture and push in every order, on a real overlay and in copy mode, with no container."""

from contextlib import closing, suppress

import pytest
from hypothesis import example, given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from computerd.files.push import Push
from computerd.files.volume import why_no_fuse
from primitives.errors import DeskhandError
from tests.computerd.mirrors import JOB, by_api, capture, mirrored, on_disk, pause_with
from tests.parts import need
from tests.trees import describe_disk, describe_tree
from tests.workspaces.store.writing import AUTHOR, read, write
from workspaces.store import Store
from workspaces.store.collection import collect
from workspaces.store.fsck import fsck
from workspaces.store.replay import Options, undo
from workspaces.store.schema import FOREVER
from workspaces.store.series import Series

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


@pytest.mark.parametrize("files", ["fuse", "copy"])
@hypothesis_settings(max_examples=hypothesis_settings().max_examples // 2)
@given(steps=STEPS)
@example(
    steps=[("container", "remove", "a", "a"), ("api", "write", "a/a/b", "a"), "push", "capture"]
)
def test_both_sides_agree_in_the_end(files, steps):
    need(why_no_fuse() if files == "fuse" else None)
    made = mirrored(files, is_watched=files == "fuse")
    with made as (store, view, syncer), closing(Store(store.db.path)) as outside:
        clean = True
        for number, step in enumerate(steps):
            if step == "capture":
                capture(syncer, JOB)
                clean = True
            elif step == "push":
                syncer.push(clean=clean, pause=pause_with())
            elif step == "collect":
                outside.pins.keep_only()
                collect(outside, 0, None, FOREVER)
            elif step == "undo":
                with suppress(DeskhandError):
                    undo(outside, Series(outside, [outside.head()]), Options(), lambda _: AUTHOR)
            elif step[0] == "api":
                by_api(outside, *step[1:], b"a" * number)
            else:
                on_disk(view, *step[1:], b"c" * number)
                clean = False
        capture(syncer)
        syncer.push(clean=True)

        assert describe_disk(view) == describe_tree(store.tree())
        assert not syncer.is_behind()
        assert capture(syncer).revision is None
        assert fsck(store.db.path) == []


@pytest.mark.parametrize("path", [b"a/b", b"new"])
def test_what_a_job_writes_between_capture_and_push_is_not_overwritten(path):
    with mirrored("copy") as (store, view, syncer):
        write(store, {path: b"api"})
        capture(syncer, JOB)
        (view / path.decode()).write_bytes(b"job")
        syncer.push(clean=True, pause=pause_with())

        assert capture(syncer, JOB).revision.conflicts == (path,)
        assert read(store, path) == b"job"


def test_a_write_counts_as_arrived_only_once_its_push_has_ended(monkeypatch):
    with mirrored("copy") as (store, view, syncer):
        write(store, {b"new": b"api"})
        (view / "own").write_bytes(b"job")
        capture(syncer, JOB)
        seen, apply = [syncer.head_has_moved()], Push.apply
        monkeypatch.setattr(
            Push, "apply", lambda *a: (seen.append(syncer.head_has_moved()), apply(*a))
        )
        syncer.push(clean=True)
        (view / "own").write_bytes(b"more")
        capture(syncer, JOB)

        assert [*seen, syncer.head_has_moved()] == [True, True, False]
