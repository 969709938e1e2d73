"""A capture that scans only where the kernel saw a change."""

import mmap
import os
import random
import time
from functools import partial

import pytest
from hypothesis import settings

from computerd.files.scan import Scan
from computerd.files.volume import why_no_fuse
from computerd.files.watch import LEAST_EVENT_LIMIT
from tests.computerd.mirrors import JOB, by_api, mirrored, on_disk, pause_with
from tests.harness.waiting import eventually
from tests.parts import need
from tests.trees import describe_disk, describe_tree, hard_links_in_tree, hard_links_on_disk
from tests.workspaces.store.writing import AUTHOR, read

VERBS = (
    *("write", "write", "write", "remove", "move", "move", "link", "chmod"),
    *("append", "append by a passing link", "map", "symlink"),
)


@pytest.fixture(autouse=True)
def _can_mount():
    need(why_no_fuse())


@pytest.fixture
def visited(monkeypatch):
    names, visit = [], Scan._visit
    monkeypatch.setattr(
        Scan, "_visit", lambda s, at, name: names.append(name) or visit(s, at, name)
    )
    return names


def capture(syncer, writers=frozenset()):
    syncer.tracker.scan(writers)
    captured = syncer.commit(lambda _: AUTHOR)
    syncer.tracker.wait_for_tick()
    return captured


def roll_back(syncer):
    syncer.tracker.scan(JOB)
    syncer.discard(lambda *_: True)
    syncer.push(clean=False, pause=pause_with())


@pytest.mark.parametrize("files", ["fuse", "copy"])
@pytest.mark.parametrize("seed", range(settings().max_examples // 30))
def test_every_capture_stores_what_the_disk_holds(files, seed):
    chance = random.Random(seed)

    def path():
        return "/".join(chance.choices("abc", k=chance.randint(1, 3)))

    with mirrored(files) as (store, view, syncer):
        need(None if syncer._volume.watch else "the kernel reports no changes")
        syncer._volume.watch.start_reading()
        for turn in range(150):
            for _ in range(chance.randint(0, 4)):
                on_disk(view, chance.choice(VERBS), path(), path(), b"%d" % turn)
            if chance.random() < 0.1:
                chance.choice([syncer.measure, partial(roll_back, syncer)])()
            capture(syncer, chance.choice([frozenset(), JOB]))

            assert describe_tree(store.tree()) == describe_disk(view), turn
            if chance.random() < 0.2:
                by_api(store, chance.choice(["write", "remove", "move"]), path(), path(), b"api")
                syncer.push(clean=True)
                syncer.tracker.wait_for_tick()


def test_a_link_is_kept_whichever_name_is_touched():
    with mirrored("fuse") as (store, view, syncer):
        for edit in (
            ("write", "x/one", ""),
            ("link", "x/one", "b/two"),
            ("move", "b/two", "three"),
            ("move", "x", "y"),
            ("append", "three", ""),
        ):
            on_disk(view, *edit, b"1")
            capture(syncer)

            assert hard_links_in_tree(store.tree()) == hard_links_on_disk(view)
        assert read(store, b"y/one") == b"11"


@pytest.mark.parametrize("writers", [frozenset(), JOB])
def test_earlier_work_is_not_scanned_again(visited, writers):
    with mirrored("fuse") as (_, view, syncer):
        for number in range(200):
            on_disk(view, "write", f"d{number % 10}/f{number}", "", b"1")
        capture(syncer, writers)
        visited.clear()
        assert (capture(syncer, writers).revision, visited) == (None, [])

        on_disk(view, "append", "d3/f13", "", b"2")
        assert capture(syncer, writers).changes["modified"] == 1
        assert visited == [b"d3", b"f13"]


def test_a_jobs_mapped_writes_are_found_when_it_closes_the_file():
    with mirrored("fuse") as (store, view, syncer):
        on_disk(view, "write", "m", "", b"00")
        with (view / "m").open("r+b") as file, mmap.mmap(file.fileno(), 2) as mapped:
            mapped[:1] = b"A"
            eventually(lambda: time.time() > (view / "m").stat().st_ctime + 0.1)  # To be trusted.
            capture(syncer, JOB)
            mapped[1:] = b"B"  # The page is dirty already, so no time changes.
        capture(syncer, JOB)

        assert read(store, b"m") == b"AB"


def test_after_too_many_changes_all_are_found_and_it_listens_again(visited):
    with mirrored("fuse") as (store, view, syncer):
        on_disk(view, "write", "old", "", b"1")
        capture(syncer)
        for number in range(LEAST_EVENT_LIMIT + 1):
            os.mknod(view / str(number))
        syncer._volume.watch.start_reading()
        eventually(lambda: syncer._volume.watch._events is None)
        with (view / "old").open("ab", 0) as file:
            file.write(b"2")
            assert capture(syncer).changes == {"added": 1001, "modified": 1, "deleted": 0}
            visited.clear()
            file.write(b"3")
            capture(syncer)

        assert (read(store, b"old"), visited) == (b"123", [b"old"])
