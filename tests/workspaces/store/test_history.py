"""Whatever is done to a store, each revision that it keeps reads as it did when it was made."""

import tempfile
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from unittest import mock

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from primitives import paths
from primitives.errors import DeskhandError
from tests.trees import describe_exactly, describe_tree
from tests.workspaces.store.edits import DATA, PATHS, edits, make
from tests.workspaces.store.replica import Replica
from tests.workspaces.store.writing import AUTHOR, count, folder_in_memory, put
from workspaces.store import Store, collection, held, log, purge, replay, snapshots, staging
from workspaces.store.fork import fork
from workspaces.store.fsck import fsck
from workspaces.store.replicas import parts
from workspaces.store.replicas.exporting import Depth
from workspaces.store.schema import FOREVER
from workspaces.store.series import Series

PICK = st.integers(0, 100)
NAME = "store.sqlite3"


def make_author(_):
    return AUTHOR


def within(files, top):
    return {path: value for path, value in files.items() if paths.is_within(path, top)}


def require_new_times(before, after, began):
    """New contents have a new time. A further name for a file that stayed is no new contents."""
    linked = {path for group in after[2] for path in group}
    for path, (kind, _, *contents) in after[0].items():
        was = before[0].get(path)
        if kind != "directory" and path not in linked and (not was or [*was[2:]] != contents):
            assert after[1][path] >= began


class History(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.open = ExitStack()
        # Every draft goes into the file at once, and a collection needs no pauses.
        self.open.enter_context(mock.patch.object(staging, "_SPILL_BYTES", 1))
        self.open.enter_context(mock.patch.object(collection, "_TURN_SECONDS", 0))
        self.folder = self.open.enter_context(folder_in_memory())
        self.store = self.opened(Store.create(self.folder / "0" / NAME, AUTHOR))
        self.made, self.lasting = {}, {0}
        self.upload = self.pending = None
        self.open.enter_context(mock.patch.multiple(parts, PACK_BYTES=200_000, INLINE_BYTES=100))
        self.replica = Replica()
        self.note()

    def opened(self, store):
        store.db.rows("PRAGMA synchronous=OFF")
        return self.open.enter_context(closing(store))

    def note(self):
        tree = self.store.tree()
        self.made[tree.number] = describe_exactly(tree)
        return self.made[tree.number]

    def kept(self):
        return [number for (number,) in self.store.db.rows("SELECT number FROM revisions")]

    def pick(self, number):
        return self.kept()[-1 - number % len(self.kept())]

    def teardown(self):
        with self.open:
            assert fsck(self.store.db.path) == []

    @rule(steps=edits())
    def edit(self, steps):
        self.store.edit(AUTHOR, lambda draft: make(draft, steps))
        self.note()

    @rule(steps=edits())
    def edit_and_undo_it(self, steps):
        before = self.note()
        self.edit(steps)
        edited, began = self.note(), time.time_ns()
        replay.undo(
            self.store, Series(self.store, [self.store.head()]), replay.Options(), make_author
        )

        assert self.note()[0] == before[0]
        require_new_times(edited, self.note(), began)

    @rule(pick=PICK, on_conflict=st.sampled_from(replay.ON_CONFLICT))
    def undo(self, pick, on_conflict):
        number, head = self.pick(pick), self.note()[0]
        if number - 1 not in self.kept():
            return
        before, after = self.made[number - 1][0], self.made[number][0]
        changed = {path for path in before | after if before.get(path) != after.get(path)}
        later = {path for path in head | after if head.get(path) != after.get(path)}
        try:
            series = Series(self.store, [self.store.tree(number).revision])
            result = replay.undo(self.store, series, replay.Options(None, on_conflict), make_author)
        except DeskhandError as error:
            assert (error.code, on_conflict, bool(later)) == ("ECONFLICT", "fail", True)  # noqa: PT017
            assert self.note()[0] == head
            return
        now = self.note()[0]
        for path in changed - result.skipped.keys():
            is_directory = now.get(path, [""])[0] == "directory"  # Later work may keep it.
            assert now.get(path) == before.get(path) or (is_directory and later)
        if on_conflict != "overwrite":
            assert all(now.get(path) == head.get(path) for path in (now | head).keys() - changed)
            assert all(now.get(p) == head[p] for p in later & head.keys())

    @rule(pick=PICK, path=st.one_of(st.just(b""), PATHS))
    def restore(self, pick, path):
        number, head = self.pick(pick), self.note()[0]
        wanted = self.made[number][0]
        is_plain = all(
            t.get(up, ["directory"])[0] == "directory"
            for t in (head, wanted)
            for up in paths.ancestors(path)
        )
        if not is_plain or (path and path not in head | wanted):
            return
        before, began = self.note(), time.time_ns()
        replay.restore(self.store, number, path, False, make_author)
        now = self.note()

        assert within(now[0], path) == within(wanted, path)
        require_new_times(before, now, began)
        assert all(now[0][p] == head[p] for p in head.keys() - within(head, path).keys())

    @rule(pick=PICK)
    def snapshot(self, pick):
        if (number := self.pick(pick)) not in self.lasting:
            self.lasting.add(snapshots.create(self.store, f"s{number}", "test", number).revision)

    @rule(keeps=st.integers(0, 3), most_bytes=st.sampled_from([None, 0, 300_000]))
    def collect(self, keeps, most_bytes):
        self.store.pins.keep_only()
        seconds = 0 if most_bytes is None else 3600
        collection.collect(self.store, seconds, most_bytes, self.store.head().number - keeps)

    @precondition(lambda self: not self.upload)
    @rule(steps=edits(), data=DATA)
    def begin_an_upload(self, steps, data):
        stack = self.open.enter_context(ExitStack())
        other = stack.enter_context(closing(Store(self.store.db.path)))
        draft = stack.enter_context(other.draft())
        make(draft, steps)
        put(draft, b"upload", data)
        self.upload = stack, other, draft, describe_tree(draft), self.store.last_purge()

    @precondition(lambda self: self.upload)
    @rule(ending=st.sampled_from(["commit", "drop", "hold"]))
    def end_the_upload(self, ending):
        (stack, other, draft, expected, purges), self.upload = self.upload, None
        with stack:
            if purges != self.store.last_purge():
                try:
                    other.commit(draft, AUTHOR)
                except DeskhandError:
                    return
                raise AssertionError("a draft from before a purge was committed")
            assert describe_tree(draft) == expected
            if ending == "commit":
                other.commit(draft, AUTHOR)
            elif ending == "hold" and not self.pending:
                held.hold(other, draft, draft.staging, replace(AUTHOR, execution="e"), 3600)
                self.pending = expected, draft.base.number
        self.note()

    @precondition(lambda self: self.pending)
    @rule()
    def apply(self):
        (expected, base), self.pending = self.pending, None
        assert describe_tree(held.load(self.store, "e")) == expected
        result = replay.apply(self.store, "e", replay.Options(None, "overwrite"), make_author)

        assert self.note()[0] == expected or result.revision.number > base + 1

    @precondition(lambda self: not self.upload)
    @rule(pick=PICK)
    def fork(self, pick):
        number, path = self.pick(pick), Path(tempfile.mkdtemp(dir=self.folder), NAME)
        fork(self.store.tree(number), path, AUTHOR)
        assert fsck(self.store.db.path) == []
        self.store, self.lasting, self.pending = self.opened(Store(path)), {0}, None
        self.replica = Replica()
        self.made = {0: describe_exactly(self.store.tree(0)), 1: self.made[number]}

    @rule(depth=st.sampled_from([*Depth, Depth.APPEND, Depth.MERGE]), is_committed=st.booleans())
    def ship(self, depth, is_committed):
        self.replica.ship(self.store.db.path.parent, depth=depth, is_committed=is_committed)

    @precondition(lambda self: not self.upload)
    @rule()
    def fail_over(self):
        self.replica.ship(self.store.db.path.parent)
        kept, labels = self.kept(), snapshots.starting_at(self.store, "", 1000)
        folder = self.replica.restore(Path(tempfile.mkdtemp(dir=self.folder)))
        self.store = self.opened(Store(folder / NAME))

        assert {*kept} <= {*self.kept()}
        assert snapshots.starting_at(self.store, "", 1000) == labels
        assert fsck(self.store.db.path) == []

    @rule(path=PATHS)
    def purge(self, path):
        if purge.is_there(self.store, path):
            purge.purge(self.store, path, AUTHOR)
            self.pending = None
            for number, (files, times, links) in self.made.items():
                gone = within(files, path).keys()
                groups = ([name for name in group if name not in gone] for group in links)
                rest = ({p: v for p, v in one.items() if p not in gone} for one in (files, times))
                self.made[number] = *rest, sorted(group for group in groups if group[1:])
            self.note()
        purge.erase(self.store)

        assert not any(self.store.tree(number).get(path) for number in self.kept())

    @rule(path=PATHS)
    def log(self, path):
        kept = self.kept()
        found = {r.number for r, has in log.newest_first(self.store, path, FOREVER) if has}
        for number in (n for n in kept if n - 1 in kept):
            (was, then, _), (now, times, _) = self.made[number - 1], self.made[number]
            files = [p for p, (kind, *_) in within(now, path).items() if kind != "directory"]
            differs = within(was, path) != within(now, path) or any(
                then[p] != times[p] for p in files
            )

            assert (number in found) is differs

    @precondition(lambda self: not self.upload and not self.pending)
    @rule()
    def let_everything_go(self):
        for number in self.lasting - {0}:
            snapshots.delete(self.store, f"s{number}")
        self.lasting = {0}
        self.collect(0, None)

        assert self.kept() == sorted({0, self.store.head().number})
        assert count(self.store, "entries") == self.store.head().entries

    @invariant()
    def every_kept_revision_reads_as_it_did(self):
        assert self.lasting <= {*self.kept()}
        for number in self.kept():
            assert describe_exactly(self.store.tree(number)) == self.made[number]


TestHistory = History.TestCase
TestHistory.settings = settings(stateful_step_count=30, max_examples=settings().max_examples // 4)
