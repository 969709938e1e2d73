"""Keeps a container's /workspace and the store's head in step.

Where /workspace differs from `synced`, that is the container's work, and a commit takes it. Where
the head differs from `synced`, the container is behind, and a push mends that.
"""

import errno
import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

from computerd.files import kept_copy
from computerd.files.attribution import Attribution
from computerd.files.pauses import PushPause
from computerd.files.pending import NOBODY, Writers, is_unread
from computerd.files.push import TEMPORARY, Push
from computerd.files.refusals import exceeded_limit, split_refused
from computerd.files.tracker import ChangeTracker
from computerd.files.volume import Volume
from primitives import paths
from primitives.errors import DeskhandError
from workspaces.store import Author, Entry, Revision, Store, Tree, held
from workspaces.store.diff import Change, count_changes, diff_revisions, no_changes, significant
from workspaces.store.layer import Layer
from workspaces.store.merge import merge
from workspaces.store.nodes import FILE, Content, identical

_LISTED = 100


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


def _contents(changes: Iterable[Change]) -> list[Content]:
    return [new.content for _, _, new in changes if new and new.kind == FILE]


class Syncer:
    def __init__(
        self, store: Store, volume: Volume, attribution: Attribution | None = None
    ) -> None:
        """Attaches the volume. Without `attribution`, there is only ever one writer."""
        kept = kept_copy.take(volume, store)
        volume.attach(store, kept and kept.tree)
        attribution = attribution or Attribution(volume, lambda _: [])
        self.tracker = ChangeTracker(store, volume, attribution, kept)
        self.pending = self.tracker.pending
        self._store = store
        self._volume = volume
        self._revision = volume.base.number
        self._pushed = self._revision  # No change up to this one is still on its way in.
        # `synced` may differ from `_revision` here. Each path names the revision with its contents.
        self._behind: dict[bytes, int] = {}
        self._needed: set[int] = set()  # Pending work relies on their contents.
        self._dropped: set[bytes] = set()  # These were not stored, and are not yet put back.
        self._since = store.head().number if volume.mode == "copy" else self._revision

    @property
    def _synced(self) -> Layer:
        return self.tracker.synced

    def _storable(self, group: Writers | None) -> tuple[list[Change], list[Change]]:
        """Returns the pending changes that can be stored, and those that a mount refuses. An
        overlay cannot make a part of itself read-only, so refused changes are dropped, and the next
        push puts the files back."""
        changes, refused = split_refused(self._store, self.pending.changes(self._synced, group))
        if any(is_unread(change.new) for change in changes):
            busy = DeskhandError("EBUSY", "Files kept growing while the changes were being read.")
            raise exceeded_limit(self._store, changes, self._synced) or busy
        return changes, refused

    def commit(
        self,
        author: Callable[[Captured], Author],
        group: Writers | None = None,
        pushed: Collection[bytes] = (),
    ) -> Captured:
        """Makes one revision of the group's pending work, if there is any. Where that is at a
        `pushed` path, it has overwritten another's."""
        changes, refused = self._storable(group)
        captured = self._describe(changes, refused)
        if any(self.pending.writers_of(change.path) for change in changes):
            is_all = not self.tracker.has_garbage() and len(self.pending) == len(changes)
            keep = partial(self.tracker.staging.keep, None if is_all else _contents(changes))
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
            self._needed.add(self._revision)
        # Merged with work that was not yet pushed, the head may differ at these paths.
        if number != self._revision + 1 or self._behind:
            self._catch_up(number)
            self._behind.update((change.path, number) for change in changes)
        if self._pushed == number - 1:
            self._pushed = number
        self._revision = number

    def hold(self, author: Author, seconds: float) -> Captured:
        """Stores the container's work without committing it. None of its processes may run."""
        self.tracker.scan(NOBODY)
        changes, refused = self._storable(None)
        captured = self._describe(changes, refused)
        if any(captured.changes.values()):
            self.tracker.staging.retain(_contents(changes))
            layer = Layer(self._store.tree(self._revision))
            merge(layer, changes, self._synced)
            captured.held_until = held.hold(
                self._store, layer, self.tracker.staging, author, seconds
            )
        return captured

    def measure(self) -> Captured:
        """Returns what a commit would report, and stores nothing."""
        scan = self.tracker.compare()
        self.tracker.note_skipped(scan)
        return self._describe(*split_refused(self._store, scan.changes()))

    def discard(self, is_dropped: Callable[[bytes, Writers], bool]) -> None:
        """Drops pending work. The next push puts the stored files back."""
        changes = self.pending.changes(self._synced)
        writers_of = self.pending.writers_of
        self._forget([c for c in changes if is_dropped(c.path, writers_of(c.path))], [])

    def release_unused(self) -> None:
        """Lets go of contents that scans have staged in vain."""
        self._forget([], [])

    def _forget(self, dropped: list[Change], stored: list[Content]) -> None:
        """What has not been stored must be read again if it turns up under another name."""
        self.pending.remove(change.path for change in dropped)
        self._dropped = self._dropped & self._behind.keys() | {change.path for change in dropped}
        self._behind.update((change.path, self._revision) for change in dropped)
        hashes = {node.data for node in map(self._synced.get, self._dropped) if node}
        if not self.tracker.release(stored, hashes):
            self._needed.clear()
        self._unpin()

    def _describe(self, changes: list[Change], refused: list[Change]) -> Captured:
        reasons, self.tracker.skipped = dict(sorted(self.tracker.skipped.items())[:_LISTED]), {}
        for path, _, _ in islice(significant(refused), _LISTED - len(reasons)):
            reasons[path] = self._store.limits.mounts.reason(path)
        skipped = [{"path": paths.absolute(p), "reason": reason} for p, reason in reasons.items()]
        return Captured(count_changes(changes), skipped)

    def _unpin(self) -> None:
        needed = {self._volume.base.number, self._revision, *self._behind.values(), *self._needed}
        self._store.pins.keep_only(*needed)

    def keep_copy(self) -> None:
        """Call it after the last capture, once no process is left."""
        if not (self._behind or self.pending.writers()):
            with suppress(OSError, DeskhandError):
                self.tracker.keep_copy(self._revision)

    def head_has_moved(self, store: Store | None = None) -> bool:
        """Says whether there is a revision that no finished push has brought. Any thread may ask,
        with a `store` of its own."""
        return (store or self._store).head().number != self._pushed

    def is_behind(self) -> bool:
        return bool(self._behind) or self.head_has_moved()

    def push(self, *, clean: bool, pause: PushPause | None = None) -> list[Change]:
        """Unless the container is `clean`, a path that holds uncommitted work stays behind: the
        commit of that work then reports the conflict. `pause` is None if nothing is running."""
        head, before = self._store.tree(), self._revision
        incoming = self._catch_up(head.number)
        changes = self._differences(head)
        work = self._work() if changes and not clean else []
        names = {paths.split(change.path)[1] for change in changes}
        push = Push(self._volume, head, pause)
        try:
            with self._volume.own_writes(
                lambda _, n: n in names or n.startswith(TEMPORARY), is_alone=pause is None
            ):
                if self._follow_moves(incoming, work, push, before):
                    changes, work = self._differences(head), self._work() if work else []
                if changes := _without_clashes(changes, work):
                    push.apply(changes)
        finally:
            # A file that was not deleted counts as gone, so the next scan finds it as new work.
            merge(self._synced, [*push.undeleted, *push.applied], head)
            self.pending.remove(change.path for change in push.applied)
            for change in (*push.undeleted, *push.applied):
                del self._behind[change.path]
            self.tracker.reread(change.path for change in push.undeleted)
            self._unpin()
            self._pushed = head.number
        if pause is None:
            self.tracker.cache_pushed(push.written)
        return push.applied

    def _differences(self, head: Tree) -> list[Change]:
        behind = sorted(self._behind, key=paths.parts)
        everything = (Change(path, self._synced.get(path), head.get(path)) for path in behind)
        changes = [change for change in everything if not identical(change.old, change.new)]
        self._behind = {change.path: self._behind[change.path] for change in changes}
        return changes

    def work_at(self, targets: Collection[bytes]) -> list[bytes]:
        """Lists the uncommitted paths at or below these, and those that a push to one needs."""
        if not (work := self._work()):
            return []
        head, reached = self._store.tree(), set(map(paths.plain, targets))
        for path in targets:
            with suppress(DeskhandError):
                reached.add(head.resolve(path).path)
        above = {directory for path in reached for directory in paths.ancestors(path)}
        return [
            path
            for path, _, new in work
            if not reached.isdisjoint((path, *paths.ancestors(path)))
            or (path in above and not (new and new.is_dir))
        ]

    def _work(self) -> list[Change]:
        """Lists all that is not committed, whether a scan has adopted it or not."""
        unseen = [
            change for change in self.tracker.compare().changes() if not change.is_directory_time
        ]
        return [change for change, _ in self.pending.work()] + unseen

    def _catch_up(self, number: int) -> list[Change]:
        if number == self._revision:
            return []
        changes = diff_revisions(self._store.tree(self._revision), self._store.tree(number))
        for change in changes:
            self._behind.setdefault(change.path, self._revision)
        self._revision = number
        return changes

    def _follow_moves(
        self, incoming: list[Change], work: list[Change], push: Push, since: int
    ) -> bool:
        """Renames what the store renamed, which spares copying it and keeps descriptors on it.
        Whatever this gets wrong or leaves out is behind, and is pushed like any other path."""
        synced, has_moved = self._synced, False
        gone = {c.old.ino: c.path for c in incoming if c.old and c.old.links == 1 and not c.new}
        busy = {change.path for change in work}
        for path, _, new in incoming:
            source = gone.get(new.ino) if new else None
            if not source or paths.is_within(path, source) or synced.get(path):
                continue
            node = synced.get(source)
            (was_in, old_name), (now_in, name) = paths.split(source), paths.split(path)
            before, after = synced.get(was_in), synced.get(now_in)
            if not (node and before and after and after.is_dir) or busy & {source, path}:
                continue
            if (node.is_dir or push.has_processes) and push.rename(source, path):
                synced.set_entry(before.ino, old_name, None)
                synced.set_entry(after.ino, name, node)
                if node.is_dir:
                    self.pending.move(source, path)
                has_moved, below = True, synced.walk(Entry(path, node)) if node.is_dir else ()
                for rest in [b"", *(paths.relative(entry.path, path) for entry in below)]:
                    for top in (source, path):
                        self._behind.setdefault(paths.join(top, rest), since)
        return has_moved


def _without_clashes(changes: list[Change], work: list[Change]) -> list[Change]:
    """Leaves out the changes that would overwrite uncommitted work."""
    changed = {change.path for change in work}
    closed = {change.path for change in work if not (change.new and change.new.is_dir)}
    return [
        change
        for change in changes
        if change.path not in changed
        and not (closed and closed.intersection(paths.ancestors(change.path)))
    ]
