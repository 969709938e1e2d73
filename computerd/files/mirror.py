"""Keeps a container's /workspace and the store's head in step.

`synced` is what /workspace held at the last look or push. What a look finds to differ from it is
the container's work, which is `pending` until a commit takes it. Where the head differs from it
for any other reason, the container is behind, and a push mends that.
"""

import errno
import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

from computerd.files.blame import Blame
from computerd.files.intake import Intake, hash_if_like
from computerd.files.pending import NOBODY, Pending, Writers, is_unread
from computerd.files.push import TEMPORARY, Push
from computerd.files.scan import Scan, signature
from computerd.files.survey import Known, Survey
from computerd.files.volume import Volume
from computerd.inside.open_files import OpenFile
from workspaces.store import Author, DeskhandError, Entry, Revision, Store, Tree, held, paths
from workspaces.store.diff import (
    Change,
    count_changes,
    diff_revisions,
    no_changes,
    significant,
)
from workspaces.store.layer import Layer
from workspaces.store.merge import merge
from workspaces.store.nodes import FILE, Content, Node, identical
from workspaces.store.staging import Staging

_LISTED = 100
_RESCANS = 3
_UNCHECKED_BYTES = 256 << 20  # A look reads no more until it knows that the changes fit.
_ANYONE = frozenset({"anyone"})
_CLOCK_REALTIME_COARSE = 5  # The clock that stamps files.

# Says whether a file is to be read now.
Wanted = Callable[[bytes], bool]


@dataclass
class Captured:
    changes: dict[str, int] = field(default_factory=no_changes)
    skipped: list[dict[str, Any]] = field(default_factory=list)
    revision: Revision | None = None
    held_until: int | None = None

    def as_json(self) -> dict[str, Any]:
        revision = self.revision
        conflicts = [paths.absolute(path) for path in revision.conflicts] if revision else []
        fields = {name: value for name, value in vars(self).items() if value is not None}
        return fields | {"revision": revision and revision.number, "conflicts": conflicts}


@contextmanager
def file_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        code = errno.errorcode.get(error.errno or 0, "EIO")
        message = f"The container's files could not be synced: {os.strerror(error.errno or 5)}."
        if code == "ENOSPC":
            message += " Stop the container to empty its disk (DESKHAND_CONTAINER_DISK_BYTES)."
        raise DeskhandError(code, message) from error


def _moved_into(refused: list[Change], kept: list[Change]) -> list[Change]:
    """The deletions that are the other half of a refused move, which would lose its files."""

    def mark(path: bytes, node: Node) -> tuple[bytes, bytes]:
        return node.data, b"" if node.size else paths.split(path)[1]

    arrived = {mark(c.path, c.new) for c in refused if c.new and not c.new.is_dir}
    deleted = [change for change in kept if change.new is None] if arrived else []
    moved = {
        c.path for c in deleted if c.old and not c.old.is_dir and mark(c.path, c.old) in arrived
    }
    moved |= {above for path in moved for above in paths.ancestors(path)}
    return [change for change in deleted if change.path in moved]


def everything(_: bytes) -> bool:
    return True


def _contents(changes: Iterable[Change]) -> list[Content]:
    return [new.content for _, _, new in changes if new and new.kind == FILE]


class Mirror:
    def __init__(self, store: Store, volume: Volume, blame: Blame | None = None) -> None:
        self.pending = Pending()
        self.blame = blame or Blame(volume, lambda _: [])
        self.local: set[bytes] = set()  # The local paths that the last scan met.
        self._store = store
        self._volume = volume
        self._synced = Layer(volume.base)
        self._seen = volume.base.number
        # Where `synced` may differ from revision `seen`, and the revision that has its contents.
        self._behind: dict[bytes, int] = {}
        self._lenders: set[int] = set()  # Revisions with contents that pending work relies on.
        self._survey = Survey(volume)
        self._staging: Staging | None = None
        self._has_garbage = False  # Something is staged that no pending change uses.
        self._oversized: set[bytes] = set()
        self._was_overtaken = False  # Something changed during the last scan.
        self._newest_ns = 0
        self._skipped: dict[bytes, str] = {}  # Not yet reported.
        self._reported: set[bytes] = set()
        self._dropped: set[bytes] = set()  # Not stored, and not yet put back.
        self._since = store.head().number if volume.mode == "copy" else self._seen

    def look(self, running: Writers, wanted: Wanted = everything) -> Writers:
        """Reads what has changed, while the `running` go on. Returns those of them that may
        have written meanwhile."""
        self._survey.distrust(running)
        if self._volume.watch and not self._volume.watch.is_complete:
            self._survey.doubt(b"", is_whole=True)
        self._oversized = set()
        if self._look(running, _UNCHECKED_BYTES, wanted):
            for group in self.pending.groups({}):
                changes = self.pending.changes(self._synced, group)
                if self._refusal(changes):
                    self._oversized.update(change.path for change in changes)
            self._look(running, self._store.limits.workspace_bytes, wanted)
        if not running or not self._was_overtaken:
            return NOBODY
        return self.blame.heard_during_scan(lambda ino: bool(self._survey.places(ino)))

    def _look(self, running: Writers, budget: int, wanted: Wanted) -> bool:
        """Says whether the budget ran out."""
        with self._intake(budget, wanted) as intake:
            scan = self._scan(intake.stage, running)
        self._has_garbage |= intake.gave_up
        self._adopt(scan, running)
        return intake.is_short

    def look_in(
        self, pause: AbstractContextManager[None], running: Writers, wanted: Wanted = everything
    ) -> None:
        """What it reads is one instant. The pause lasts only while that is copied."""
        watch, self._has_garbage = self._volume.watch, True
        with self._intake(self._store.limits.workspace_bytes, wanted) as intake:
            intake.open_spool(self._volume.folder)
            with pause:
                for _ in range(_RESCANS):
                    scan = self._scan(intake.copy, running)
                    # A system call that was under way may have ended since the pause began.
                    if not (watch and watch.has_events()):
                        break
            scan.fill(intake.stage_copies())
        self._adopt(scan, running)

    def _intake(self, budget: int, wanted: Wanted) -> Intake:
        self._staging = self._staging or self._store.staging()
        self._staging.limits = self._store.limits
        self._survey.doubts()  # A watch that had stopped listens again.
        self.blame.begin_scan()
        return Intake(self._staging, budget, lambda p: p not in self._oversized and wanted(p))

    def _scan(self, read: Callable[..., Content], running: Writers) -> Scan:
        try:
            return Scan(self._volume, self._synced, self._survey, read, running)
        except BaseException:
            self._has_garbage = True
            raise
        finally:  # It is also the cause of a read that failed.
            self._volume.require_sound()

    def _adopt(self, scan: Scan, running: Writers) -> None:
        changes = scan.changes()
        self.pending.add(self.blame.end_scan(changes, scan.places), scan.backdated)
        self._synced = scan.adopt()
        self._survey.learn(scan.known, scan.is_whole)
        self._newest_ns = max(self._newest_ns, scan.newest_ns)
        self._note_left_out(scan)
        self._was_overtaken = bool(running) and self._survey.has_doubts()
        for change, _ in self.pending.work():
            if is_unread(change.new):
                self._survey.doubt(change.path)

    def _note_left_out(self, scan: Scan) -> None:
        self.local = scan.local | scan.unseen(self.local)
        self._skipped |= {p: scan.skipped[p] for p in scan.skipped.keys() - self._reported}
        self._reported = scan.skipped.keys() | scan.unseen(self._reported)

    def reread(self, mapped: Iterable[bytes]) -> None:
        """A write through a mapping causes no event, and may change no time."""
        root = os.fsencode(self._volume.changes)
        for path in mapped:
            with suppress(OSError):
                self._survey.forget(os.lstat(root + b"/" + path).st_ino)
                self._survey.doubt(path)

    def distrust(self) -> None:
        """The next look reads again all that was read beside a running process."""
        self._survey.distrust(NOBODY)
        self._survey.doubt(b"", is_whole=True)

    def lacks_contents(self, group: Writers) -> bool:
        """Whether a file of theirs is still to be read."""
        return any(
            writers & group and is_unread(change.new) and change.path not in self._oversized
            for change, writers in self.pending.work()
        )

    def _refusal(self, changes: list[Change]) -> DeskhandError | None:
        """Sizes are enough to tell that changes are over a limit."""
        layer, changes = Layer(self._store.tree()), self._sort(changes)[0]
        try:
            for path, _, new in changes:
                layer.limits.check_file(new.size if new else 0, path)
            merge(layer, changes, self._synced)
            layer.check_room()
        except DeskhandError as error:
            return error
        return None

    def _take(self, group: Writers | None) -> tuple[list[Change], list[Change]]:
        """Pending changes that can be stored, and those that a mount refuses."""
        changes, refused = self._sort(self.pending.changes(self._synced, group))
        if any(is_unread(change.new) for change in changes):
            busy = DeskhandError("EBUSY", "Files kept growing while the changes were being read.")
            raise self._refusal(changes) or busy
        return changes, refused

    def commit(
        self,
        author: Callable[[Captured], Author],
        group: Writers | None = None,
        pushed: Collection[bytes] = (),
    ) -> Captured:
        """Makes one revision of the group's pending work, if there is any. Where that is at a
        `pushed` path, it has overwritten another's."""
        changes, refused = self._take(group)
        captured = self._describe(changes, refused)
        if any(self.pending.writers_of(change.path) for change in changes):
            assert self._staging
            has_garbage = self._has_garbage or any(self.pending.superseded)
            is_all = not has_garbage and len(self.pending) == len(changes)
            keep = partial(self._staging.keep, None if is_all else _contents(changes))
            conflicts = [c.path for c in significant(changes) if c.path in pushed] if pushed else []
            captured.revision = self._store.commit_changes(
                changes, self._synced, keep, author(captured), self._since, conflicts
            )
            self._follow_commit(changes, captured.revision.number)
        self._forget(refused, _contents(changes))
        return captured

    def _follow_commit(self, changes: list[Change], number: int) -> None:
        self.pending.remove(change.path for change in changes)
        needed = {content.hash for content in self.pending.contents()}
        if needed and any(old and old.data in needed for _, old, _ in changes):
            self._lenders.add(self._seen)
        # Merged with work that was not yet pushed, the head may differ at these paths.
        if number != self._seen + 1 or self._behind:
            self._catch_up(number)
            self._behind.update((change.path, number) for change in changes)
        self._seen = number

    def capture(self, author: Callable[[Captured], Author], running: Writers) -> Captured:
        """All of the container's work as one revision, with no pause."""
        self.look(running)
        return self.commit(author)

    def hold(self, author: Author, seconds: float) -> Captured:
        """Stores the container's work without committing it. Nothing of its may be running."""
        self.look(NOBODY)
        changes, refused = self._take(None)
        captured = self._describe(changes, refused)
        if any(captured.changes.values()):
            assert self._staging
            self._staging.retain(_contents(changes))
            layer = Layer(self._store.tree(self._seen))
            merge(layer, changes, self._synced)
            captured.held_until = held.hold(self._store, layer, self._staging, author, seconds)
        return captured

    def measure(self) -> Captured:
        """What `capture` would report, with nothing stored."""
        scan = self._compare()
        self._note_left_out(scan)
        return self._describe(*self._sort(scan.changes()))

    def _compare(self) -> Scan:
        return self._scan(
            lambda path, fd, seen: hash_if_like(self._synced.get(path), fd, seen.st_size), _ANYONE
        )

    def discard(self, is_doomed: Callable[[bytes, Writers], bool] = lambda *_: True) -> None:
        """Drops pending work. The next push puts the stored files back."""
        changes = self.pending.changes(self._synced)
        self._forget([c for c in changes if is_doomed(c.path, self.pending.writers_of(c.path))], [])

    def tidy(self) -> None:
        """Lets go of what looks have staged in vain."""
        self._forget([], [])

    def _forget(self, dropped: list[Change], stored: list[Content]) -> None:
        """What has not been stored must be read again if it turns up under another name."""
        self.pending.remove(change.path for change in dropped)
        self._dropped = self._dropped & self._behind.keys() | {change.path for change in dropped}
        self._behind.update((change.path, self._seen) for change in dropped)
        needed = self.pending.contents()
        lost = self.pending.superseded - {content.hash for content in (*needed, *stored)}
        lost |= {node.data for node in map(self._synced.get, self._dropped) if node}
        self._survey.forget_contents(lost)
        self.pending.superseded.clear()
        self._has_garbage = False
        if self._staging and needed:
            self._staging.retain(needed)
        else:
            self._lenders.clear()
            self.close()
        self._unpin()

    def close(self) -> None:
        if self._staging:
            self._staging.close()
            self._staging = None

    def _sort(self, changes: list[Change]) -> tuple[list[Change], list[Change]]:
        """Into those to keep, and those that a mount refuses."""
        self._store.learn_mounts()
        kept, refused = self._store.limits.mounts.sort(changes)
        if rescued := _moved_into(refused, kept):
            refused = sorted(refused + rescued, key=lambda change: paths.parts(change.path))
            staying = {change.path for change in rescued}
            kept = [change for change in kept if change.path not in staying]
        return kept, refused

    def _describe(self, changes: list[Change], refused: list[Change]) -> Captured:
        reasons, self._skipped = dict(sorted(self._skipped.items())[:_LISTED]), {}
        for path, _, _ in islice(significant(refused), _LISTED - len(reasons)):
            reasons[path] = self._store.limits.mounts.reason(path)
        skipped = [{"path": paths.absolute(p), "reason": reason} for p, reason in reasons.items()]
        return Captured(count_changes(changes), skipped)

    def _unpin(self) -> None:
        needed = {self._volume.base.number, self._seen, *self._behind.values(), *self._lenders}
        self._store.pins.keep_only(*needed)

    def has_news(self) -> bool:
        """Whether the head has moved since the last push or commit."""
        return self._store.head().number != self._seen

    def is_behind(self) -> bool:
        return bool(self._behind) or self.has_news()

    def push(self, *, clean: bool, in_use: Sequence[OpenFile] | None = None) -> list[Change]:
        """Unless the container is `clean`, a path that holds uncommitted work stays behind: the
        commit of that work then reports the conflict. `in_use` is None if nothing is running."""
        head, before = self._store.tree(), self._seen
        news = self._catch_up(head.number)
        changes = self._differences(head)
        work = self._work() if changes and not clean else []
        names = {paths.split(change.path)[1] for change in changes}
        push = Push(self._volume, head, in_use)
        try:
            with self._volume.own_writes(lambda _, n: n in names or n.startswith(TEMPORARY)):
                if self._follow_moves(news, work, push, before):
                    changes = self._differences(head)
                if changes := _unopposed(changes, work):
                    push.apply(changes)
        finally:
            merge(self._synced, push.applied, head)
            self.pending.remove(change.path for change in push.applied)
            for change in push.applied:
                del self._behind[change.path]
            self._unpin()
        if in_use is None:
            self._remember(push)
        return push.applied

    def _differences(self, head: Tree) -> list[Change]:
        behind = sorted(self._behind, key=paths.parts)
        everything = (Change(path, self._synced.get(path), head.get(path)) for path in behind)
        changes = [change for change in everything if not identical(change.old, change.new)]
        self._behind = {change.path: self._behind[change.path] for change in changes}
        return changes

    def _work(self) -> list[Change]:
        """All that is not committed, whether a look has seen it or not."""
        unseen = [change for change in self._compare().changes() if not change.is_directory_time]
        return [change for change, _ in self.pending.work()] + unseen

    def wait_for_tick(self) -> None:
        """Call before a command starts, so that its writes get a ctime that is not yet known."""
        for _ in range(20):
            if time.clock_gettime_ns(_CLOCK_REALTIME_COARSE) > self._newest_ns:
                return
            time.sleep(0.001)

    def _remember(self, push: Push) -> None:
        """Spares the next scan from reading what was just written."""
        root = os.fsencode(self._volume.changes)
        for path, node in push.written.items():
            with suppress(OSError):
                seen = os.lstat(root + b"/" + path)
                if (seen.st_mtime_ns, seen.st_size) == (node.mtime_ns, node.size):
                    node = node.renewed()._replace(links=1)
                    self._survey.known[seen.st_ino] = Known(signature(seen), node, NOBODY)
                    self._newest_ns = max(self._newest_ns, seen.st_ctime_ns)

    def _catch_up(self, number: int) -> list[Change]:
        if number == self._seen:
            return []
        changes = diff_revisions(self._store.tree(self._seen), self._store.tree(number))
        for change in changes:
            self._behind.setdefault(change.path, self._seen)
        self._seen = number
        return changes

    def _follow_moves(self, news: list[Change], work: list[Change], push: Push, since: int) -> bool:
        """Renames what the store renamed, which spares copying it and keeps descriptors on it.
        Whatever this gets wrong or leaves out is behind, and is pushed like any other path."""
        synced, has_moved = self._synced, False
        gone = {c.old.ino: c.path for c in news if c.old and c.old.links == 1 and not c.new}
        busy = {up for c in work for up in (c.path, *paths.ancestors(c.path))} if gone else set()
        for path, _, new in news:
            source = gone.get(new.ino) if new else None
            if not source or paths.is_within(path, source) or synced.get(path):
                continue
            node = synced.get(source)
            (was_in, old_name), (now_in, name) = paths.split(source), paths.split(path)
            before, after = synced.get(was_in), synced.get(now_in)
            if not (node and before and after and after.is_dir) or busy & {source, path}:
                continue
            if (node.is_dir or push.is_careful) and push.rename(source, path):
                synced.place(before.ino, old_name, None)
                synced.place(after.ino, name, node)
                has_moved, below = True, synced.walk(Entry(path, node)) if node.is_dir else ()
                for rest in [b"", *(paths.relative(entry.path, path) for entry in below)]:
                    for top in (source, path):
                        self._behind.setdefault(paths.join(top, rest), since)
        return has_moved


def _unopposed(changes: list[Change], work: list[Change]) -> list[Change]:
    changed = {change.path for change in work}
    closed = {change.path for change in work if not (change.new and change.new.is_dir)}
    return [
        change
        for change in changes
        if change.path not in changed
        and not (closed and closed.intersection(paths.ancestors(change.path)))
    ]
