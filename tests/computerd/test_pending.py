"""Two writers whose work is committed apart, in every order, with no container."""

import os
import random
import shutil
from contextlib import ExitStack, closing, nullcontext
from subprocess import PIPE, Popen

import pytest
from hypothesis import settings

from computerd.files.volume import why_no_fuse
from computerd.inside.open_files import OpenFile
from computerd.inside.processes import MARK_BASE
from tests.computerd.mirrors import JOB, by_api, capture, mirrored, on_disk, pause_with
from tests.computerd.test_watch import VERBS
from tests.parts import need
from tests.trees import describe_disk, describe_tree
from tests.workspaces.store.writing import AUTHOR
from workspaces.store import Store, staging
from workspaces.store.collection import collect
from workspaces.store.fsck import fsck
from workspaces.store.schema import FOREVER


@pytest.mark.parametrize("watch", ["fanotify", "inotify"])
@pytest.mark.parametrize("files", ["fuse", "copy"])
@pytest.mark.parametrize("seed", range(settings().max_examples // 100))
def test_nothing_is_lost_whichever_writer_is_committed_first(files, watch, seed, monkeypatch):
    need(why_no_fuse())
    chance = random.Random(seed)
    if seed % 2 == (files == "fuse"):
        monkeypatch.setattr(staging, "_SPILL_BYTES", 1)

    def path():
        return "/".join(chance.choices("abcd", k=chance.randint(1, 3)))

    def write(turn):
        # inotify misses a write by a passing link. Only a capture's first scan makes up for it.
        verb = chance.choice([verb for verb in VERBS if "passing" not in verb])
        on_disk(view, verb, path(), path(), b"%d" % turn)

    made = mirrored(files, is_watched=watch == "fanotify")
    with made as (store, view, syncer), closing(Store(store.db.path)) as outside:
        syncer._volume.listen()
        for turn in range(120):
            syncer.tracker.attribution.everyone = frozenset({chance.choice("xyz")})
            write(turn)
            syncer.tracker.scan(JOB)
            if chance.random() < 0.5:
                write(turn)
                syncer.tracker.scan_paused(nullcontext(), JOB)
            while (
                groups := sorted(syncer.pending.groups({}), key=sorted)
            ) and chance.random() < 0.4:
                revision = syncer.commit(lambda _: AUTHOR, chance.choice(groups)).revision
                assert not revision.conflicts, turn
                outside.pins.keep_only()
                collect(outside, 0, None, FOREVER)
            if not syncer.pending.groups({}):
                assert describe_tree(store.tree()) == describe_disk(view), turn
                by_api(outside, chance.choice(["write", "remove", "move"]), path(), path(), b"api")
                syncer.push(clean=False, pause=pause_with())
        capture(syncer)

        assert describe_tree(store.tree()) == describe_disk(view)
        assert fsck(store.db.path) == []


@pytest.mark.parametrize("files", ["fuse", "copy"])
@pytest.mark.parametrize("seed", range(settings().max_examples // 100))
def test_disk_and_store_agree_after_moves_from_outside_amid_work(files, seed):
    need(why_no_fuse())
    chance = random.Random(seed)

    def path():
        return "/".join(chance.choices("abc", k=chance.randint(1, 3)))

    with mirrored(files) as (store, view, syncer), closing(Store(store.db.path)) as outside:
        for turn in range(60):
            for _ in range(3):
                on_disk(
                    view, chance.choice(["write", "write", *VERBS]), path(), path(), b"%d" % turn
                )
                if chance.random() < 0.5:
                    syncer.tracker.scan(JOB)
            by_api(outside, "move", chance.choice("abc"), path(), b"")
            syncer.push(clean=False, pause=pause_with())
            capture(syncer)
            syncer.push(clean=True)

            assert describe_tree(store.tree()) == describe_disk(view), turn
        assert fsck(store.db.path) == []


@pytest.mark.parametrize("files", ["fuse", "copy"])
def test_work_in_a_directory_goes_with_it(files):
    need(why_no_fuse())
    with mirrored(files) as (store, view, syncer):
        (view / "a/seen").write_bytes(b"1")
        (view / "a/b").unlink()
        syncer.tracker.scan(JOB)
        (view / "a/unseen").write_bytes(b"2")
        by_api(store, "move", "a", "c", b"")
        syncer.push(clean=False, pause=pause_with())

        assert capture(syncer).revision.conflicts == ()
        assert sorted(os.listdir(view)) == ["b", "c"]
        assert sorted(os.listdir(view / "c")) == ["a", "seen", "unseen"]
        assert describe_tree(store.tree()) == describe_disk(view)


@pytest.mark.parametrize("files", ["fuse", "copy"])
def test_a_file_that_a_push_could_not_delete_is_stored_again(files):
    need(why_no_fuse())
    with mirrored(files) as (store, view, syncer), (view / "a/b").open("ab"):
        capture(syncer, JOB)
        by_api(store, "remove", "a", "", b"")
        syncer.push(clean=False, pause=pause_with(OpenFile("a/b", 1, 1, "job", True, None)))
        capture(syncer, JOB)

        assert os.listdir(view / "a") == ["b"]
        assert describe_tree(store.tree()) == describe_disk(view)


def test_a_new_file_does_not_inherit_the_writers_of_its_inode_number():
    need(why_no_fuse())
    with mirrored("copy") as (_, view, syncer), ExitStack() as processes:
        attribution = syncer.tracker.attribution
        attribution.expect({1: frozenset({"one"}), 2: frozenset({"two"})}, has_jobs=False)
        syncer.tracker.scan(JOB)

        def inode_made_by(mark, script):
            """The process stays alive, so that the kernel names it."""
            command = ["prlimit", f"--locks={MARK_BASE + mark}", "bash", "-c", f"{script}; read"]
            process = processes.enter_context(Popen(command, cwd=view, stdin=PIPE, stdout=PIPE))
            number = int(process.stdout.readline())
            attribution.writers_since_scan()
            return number

        # Without a journal, ext4 gives a number out again only in the second in which it was freed.
        for name in "klmnopqrstuvwxyz":
            freed = inode_made_by(1, "echo >journal; n=$(stat -c %i journal); rm journal; echo $n")
            if (taken := inode_made_by(2, f"echo >{name}; stat -c %i {name}")) == freed:
                break
        syncer.tracker.scan(JOB)

        assert (taken, syncer.pending.writers_of(name.encode())) == (freed, {"two"})


@pytest.mark.parametrize("files", ["fuse", "copy"])
@pytest.mark.parametrize("is_seen", [True, False])
def test_a_planted_link_does_not_lead_a_push_to_the_host(files, is_seen, tmp_path):
    """A link is unseen if it is made between the scan for work and the push."""
    need(why_no_fuse())
    with mirrored(files) as (store, view, syncer):
        shutil.rmtree(view / "a")
        (view / "a").symlink_to(tmp_path)
        by_api(store, "write", "a/planted", "", b"x")
        syncer.push(clean=not is_seen, pause=pause_with())
        capture(syncer)

        assert os.listdir(tmp_path) == []
        assert store.tree().get(b"a").data == os.fsencode(tmp_path)
