"""A read-only mount under capture and push in every order, with no container."""

import pytest
from hypothesis import given, settings

from computerd.files.volume import why_no_fuse
from tests.computerd import test_mirror as plain
from tests.parts import need
from tests.trees import describe_disk, describe_tree
from tests.workspaces.store.writing import read
from workspaces.store import mounts
from workspaces.store.fsck import fsck

pytestmark = [pytest.mark.container, pytest.mark.parametrize("files", ["fuse", "copy"])]


def capture(mirror):
    captured = plain.capture(mirror)
    mirror.tracker.wait_for_tick()
    return captured


def test_a_dropped_file_is_stored_if_it_is_moved_out_before_the_push(files):
    need(why_no_fuse() if files == "fuse" else None)
    with plain.mirrored(files) as (store, view, mirror):
        mounts.announce(store.db.path, {"a/a": None})
        (view / "a/a/new").mkdir()
        (view / "a/a/new/file").write_bytes(b"dropped at first")
        assert [one["path"] for one in capture(mirror).skipped] == ["/workspace/a/a/new/file"]
        assert capture(mirror).skipped == []
        (view / "a/a/new").rename(view / "out")
        capture(mirror)
        assert read(store, b"out/file") == b"dropped at first"


@settings(max_examples=max(settings().max_examples // 10, 1))
@given(steps=plain.STEPS)
def test_nothing_changes_the_mount_and_the_container_gets_it_back(files, steps):
    need(why_no_fuse() if files == "fuse" else None)
    with plain.mirrored(files) as (store, view, mirror):
        mounts.announce(store.db.path, {"a/a": None})

        def mounted():
            tree = store.tree()
            top = tree.find(b"a/a", follow=False)
            return [(path, node.mode, node.data) for path, node in (top, *tree.walk(top))]

        before = mounted()
        for number, step in enumerate(steps):
            if step == "push":
                mirror.push(clean=False, pause=plain.pause_with())
            elif isinstance(step, str):
                capture(mirror)
            elif step[0] == "api":
                plain.by_api(store, *step[1:], b"%d" % number)
            else:
                plain.on_disk(view, *step[1:], b"%d" % number)
            assert mounted() == before
        capture(mirror)
        mirror.push(clean=True)
        assert mounted() == before
        assert describe_disk(view) == describe_tree(store.tree())
        assert fsck(store.db.path) == []
