"""Copy mode between commands and between containers, with no container."""

import os
import random
import shutil
import time
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

import pytest
from django.conf import settings as django_settings
from hypothesis import settings

from computerd.files import inotify, kept_copy, scan, tracker
from computerd.files.syncer import Syncer
from computerd.files.volume import Volume, remove_folder
from computerd.spec import Shape
from tests.computerd.mirrors import JOB, by_api, capture, on_disk
from tests.computerd.test_watch import VERBS
from tests.trees import describe_disk, describe_tree
from tests.workspaces.store.writing import AUTHOR, read, write
from workspaces.store import Limits, Store, purge
from workspaces.store.collection import collect
from workspaces.store.fsck import fsck
from workspaces.store.schema import FOREVER

FILES = {b"a/a/a": b"1", b"a/b": b"2", b"b/a": b"3", b"c": b"4"}


@pytest.fixture(autouse=True)
def _as_for_an_ordinary_user_with_many_files(monkeypatch):
    monkeypatch.setattr(Volume, "_mount_disk", lambda *_: False)
    for module in (kept_copy, tracker):
        monkeypatch.setattr(module, "MANY_FILES", 0)


@pytest.fixture
def outside(tmp_path):
    with closing(Store.create(tmp_path / "store" / "file", AUTHOR)) as store:
        write(store, FILES)
        yield store


@pytest.fixture
def started(outside, tmp_path):
    @contextmanager
    def start(local_paths=()):
        shape = Shape(replace(django_settings.CONTAINER, files="copy"))
        with ExitStack() as stack:
            stack.callback(remove_folder, tmp_path / "one")
            volume = stack.enter_context(closing(Volume(shape, tmp_path / "one", os.geteuid())))
            store = Store(outside.db.path, Limits(local_paths=local_paths))
            syncer = Syncer(stack.enter_context(closing(store)), volume)
            stack.callback(syncer.tracker.close)
            syncer.written = [change.path for change in syncer.push(clean=True)]
            syncer.tracker.wait_for_tick()
            yield volume.view, syncer
            capture(syncer)
            syncer.keep_copy()

    return start


@pytest.fixture
def visited(monkeypatch):
    names, visit = [], scan.Scan._visit
    monkeypatch.setattr(
        scan.Scan, "_visit", lambda s, at, name: names.append(name) or visit(s, at, name)
    )
    return names


@pytest.mark.parametrize("seed", range(settings().max_examples // 20))
def test_store_and_disk_agree_through_work_stops_and_outside_changes(outside, started, seed):
    chance, reused = random.Random(seed), 0

    def path():
        return "/".join(chance.choices("abc", k=chance.randint(1, 3)))

    def from_outside():
        for _ in range(chance.choice([0, 0, 1, 3])):
            by_api(outside, chance.choice(["write", "remove", "move"]), path(), path(), b"api")

    for life in range(15):
        with started() as (view, syncer):
            reused += syncer._volume.base.number > 0
            for turn in range(chance.randint(0, 5)):
                assert describe_tree(outside.tree()) == describe_disk(view), (life, turn)
                for _ in range(chance.randint(0, 3)):
                    on_disk(view, chance.choice(VERBS), path(), path(), b"%d" % turn)
                capture(syncer, chance.choice([frozenset(), JOB]))
                assert describe_tree(outside.tree()) == describe_disk(view), (life, turn)
                from_outside()
                syncer.push(clean=True)
                syncer.tracker.wait_for_tick()
        from_outside()

    assert reused > 5
    assert fsck(outside.db.path) == []


def test_only_what_changed_is_written_or_scanned(outside, started, visited):
    with started():
        pass
    visited.clear()
    with started() as (view, syncer):
        assert (syncer.written, capture(syncer).revision, visited) == ([], None, [])
    write(outside, {b"b/a": b"new"})
    with started() as (view, syncer):
        assert (syncer.written, (view / "b/a").read_bytes()) == ([b"b/a"], b"new")
        assert capture(syncer).revision is None
        write(outside, {b"c": b"newer"})
        syncer.push(clean=True)
        on_disk(view, "append", "a/b", "", b"!")
        visited.clear()

        assert capture(syncer).changes == {"added": 0, "modified": 1, "deleted": 0}
        assert b"b" in visited
        assert visited.count(b"a") == 1


def test_a_removal_or_a_new_directory_causes_no_whole_scan(outside, started, visited):
    with started() as (view, syncer):
        capture(syncer)
        (view / "new").mkdir()
        (view / "c").rename(view / "new/moved")
        visited.clear()

        assert capture(syncer).changes == {"added": 1, "modified": 0, "deleted": 1}
        assert set(visited) == {b"c", b"moved", b"new"}


@pytest.mark.parametrize("link", ["link", "new/link"])
def test_a_write_through_a_link_that_is_gone_is_found(outside, started, link):
    with started() as (view, syncer):
        capture(syncer)
        (view / link).parent.mkdir(exist_ok=True)
        os.link(view / "c", view / link)
        with (view / link).open("ab", 0) as file:
            (view / link).unlink()
            for expected in (b"45", b"455"):
                file.write(b"5")
                capture(syncer, JOB)

                assert read(outside, b"c") == expected


def test_what_is_not_stored_is_not_kept(outside, started, tmp_path):
    (tmp_path / "host").mkdir(0o500)
    with started(["**/cache"]) as (view, _):
        on_disk(view, "write", "a/cache/f", "", b"local")
        (view / "cache").symlink_to(tmp_path / "host")
        os.mkfifo(view / "b/pipe")
    with started(["**/cache"]) as (view, syncer):
        assert syncer.written == []
        assert sorted(str(path.relative_to(view)) for path in view.rglob("*")) == sorted(
            ["a", "a/a", "b", *map(bytes.decode, FILES)]
        )
    assert (tmp_path / "host").stat().st_mode & 0o777 == 0o500


@pytest.mark.parametrize("doubt", ["a lost file", "a restart", "a purge", "expiry", "local paths"])
def test_a_copy_in_doubt_is_written_anew(outside, started, tmp_path, monkeypatch, doubt):
    with started():
        pass
    if doubt == "a lost file":
        (tmp_path / "copies/one/files/a/a/a").unlink()
    elif doubt == "a restart":
        monkeypatch.setattr(kept_copy, "_BOOT", tmp_path / "boot")
        (tmp_path / "boot").write_text("another")
    elif doubt == "a purge":
        purge.purge(outside, b"c", AUTHOR)
    elif doubt == "expiry":
        write(outside, {b"c": b"new"})
        outside.pins.keep_only()
        collect(outside, 0, None, FOREVER)
    head = outside.head().number
    with started(["cache"] * (doubt == "local paths")) as (view, syncer):
        assert b"a/a/a" in syncer.written
        assert describe_tree(outside.tree()) == describe_disk(view)
    assert outside.head().number == head


@pytest.mark.parametrize("lose", [Path.unlink, lambda cache: cache.write_bytes(b"\1garbled")])
def test_a_copy_that_has_lost_its_cache_is_read_again(outside, started, tmp_path, lose):
    with started():
        pass
    lose(tmp_path / "copies/one/cache")
    with started() as (view, syncer):
        on_disk(view, "append", "c", "", b"5")

        assert capture(syncer).changes == {"added": 0, "modified": 1, "deleted": 0}


def test_old_and_surplus_copies_go_and_all_go_on_a_full_disk(tmp_path, monkeypatch):
    for hours in range(4):
        (copy := tmp_path / "copies" / str(hours)).mkdir(parents=True)
        os.utime(copy, (then := time.time() - 9 * hours * 3600, then))
    usage = shutil.disk_usage(tmp_path)._replace(total=100, free=50)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)

    def left():
        kept_copy.collect(tmp_path)
        return sorted(os.listdir(tmp_path / "copies"))

    assert left() == ["0", "1", "2"]
    monkeypatch.setattr(kept_copy, "_MOST_COPIES", 2)
    assert left() == ["0", "1"]
    usage = usage._replace(free=9)
    assert left() == []


def test_a_new_link_joins_a_file_that_was_stored_earlier(outside, started):
    with started() as (view, syncer):
        capture(syncer)
        os.link(view / "c", view / "a/link")
        capture(syncer)

    assert outside.tree().get(b"c").ino == outside.tree().get(b"a/link").ino


def test_a_workspace_that_outgrows_its_share_of_watches_gives_them_back(
    outside, started, tmp_path, monkeypatch
):
    (most := tmp_path / "most").write_text("40")
    monkeypatch.setattr(inotify, "_MOST_WATCHES", most)
    with started() as (view, syncer):
        capture(syncer)
        watches = Path(f"/proc/self/fdinfo/{syncer._volume.watch._fd}")
        assert watches.read_text().count("inotify wd") == 4
        (view / "/".join("d" * 10)).mkdir(parents=True)
        capture(syncer)
        (view / "c").write_bytes(b"later")
        capture(syncer)

        assert (watches.read_text().count("inotify wd"), read(outside, b"c")) == (0, b"later")
