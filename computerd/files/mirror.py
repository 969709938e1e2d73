"""Keeps a container's /workspace and the store's head in step.

`synced` is what /workspace held when the two last agreed. What differs from it in the
container is the container's work; what differs from it at the head is to be pushed.
"""

import errno
import os
import time
from collections import ChainMap
from collections.abc import Callable, Iterator, MutableMapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from blake3 import blake3

from computerd.files.push import Push
from computerd.files.scan import Reader, Scan, signature
from computerd.files.survey import Known, Survey
from computerd.files.volume import Volume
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
_ANYONE = frozenset({"anyone"})
_CLOCK_REALTIME_COARSE = 5  # The clock that stamps files.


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


class Mirror:
    def __init__(self, store: Store, volume: Volume) -> None:
        self._store = store
        self._volume = volume
        self._synced = Layer(volume.base)
        self._seen = volume.base.number
        self._behind: set[bytes] = set()  # Where `synced` may differ from revision `seen`.
        self._survey = Survey(volume.watch)
        self._newest_ns = 0
        self._reported: set[bytes] = set()
        self._dropped: set[bytes] = set()  # Changed in a mount, and not yet put back.
        self._since = store.head().number if volume.mode == "copy" else self._seen
        self.local: set[bytes] = set()  # The local paths that the last scan met.

    def is_behind(self) -> bool:
        return bool(self._behind) or self._store.head().number != self._seen

    def capture(self, author: Callable[[Captured], Author], writers: frozenset[str]) -> Captured:
        """Commits the container's work as one revision, if there is any. `writers` names the
        commands and jobs that are still running."""
        self._survey.distrust(writers)
        with closing(self._store.staging()) as staging:
            scan, changes = self._scan(self._stager(staging), writers)
            changes, refused = self._sort(changes, staging)
            captured = self._describe(scan, changes, refused)
            if any(not c.is_directory_time or c.path in scan.backdated for c in changes):
                signed = author(captured)
                revision = self._store.commit_changes(
                    changes, scan.view, staging, signed, self._since
                )
                captured.revision = revision
                self._synced = scan.adopt()
                # Merged with work that was not yet pushed, the head may differ at these paths.
                if revision.number != self._seen + 1 or self._behind:
                    self._catch_up(revision.number)
                    self._behind.update(change.path for change in changes)
                self._seen = revision.number
            elif refused:
                self._synced = scan.adopt()
                self._behind.update(change.path for change in changes)
            else:
                self._synced = scan.adopt()
                self._postpone(changes)
        self._survey.learn(scan.known, scan.is_whole)
        self._newest_ns = max(self._newest_ns, scan.newest_ns)
        self._drop(refused)
        self._unpin()
        return captured

    def _postpone(self, times: list[Change]) -> None:
        """Directories' times go with the next revision."""
        for path, old, new in times:
            if old and new:
                self._synced.nodes[new.ino] = new._replace(mtime_ns=old.mtime_ns)
                self._survey.doubt(path)

    def _sort(
        self, changes: list[Change], staging: Staging | None = None
    ) -> tuple[list[Change], list[Change]]:
        """Into those to keep, and those that a mount refuses."""
        self._store.learn_mounts()
        kept, refused = self._store.limits.mounts.sort(changes)
        if rescued := _moved_into(refused, kept):
            refused = sorted(refused + rescued, key=lambda change: paths.parts(change.path))
            staying = {change.path for change in rescued}
            kept = [change for change in kept if change.path not in staying]
        if refused and staging:
            staging.retain(c.new.content for c in kept if c.new and c.new.kind == FILE)
        return kept, refused

    def _drop(self, refused: list[Change]) -> None:
        """The next push puts the mounted files back. Until then, what is there instead has not
        been stored, so it must be read again if it turns up under another name."""
        self._dropped = self._dropped & self._behind | {change.path for change in refused}
        self._behind |= self._dropped
        if unstored := {node.data for node in map(self._synced.get, self._dropped) if node}:
            for ino in [i for i, k in self._survey.known.items() if k.node.data in unstored]:
                self._survey.forget(ino)

    def hold(self, author: Author, seconds: float) -> Captured:
        """Stores the container's work without committing it. No command of its may be running."""
        self._survey.distrust(frozenset())
        with closing(self._store.staging()) as staging:
            scan, changes = self._scan(self._stager(staging), frozenset())
            changes, refused = self._sort(changes, staging)
            captured = self._describe(scan, changes, refused)
            if any(captured.changes.values()):
                layer = Layer(self._store.tree(self._seen))
                merge(layer, changes, scan.view)
                captured.held_until = held.hold(self._store, layer, staging, author, seconds)
        return captured

    def _unpin(self) -> None:
        """While any path is behind, `synced` may rely on contents of an older revision."""
        if not self._behind:
            self._store.pins.keep_only(self._volume.base.number, self._seen)

    def distrust(self) -> None:
        """The next capture also finds what running jobs have written through mappings."""
        self._survey.distrust(frozenset())
        self._survey.doubt(b"", is_whole=True)

    def measure(self) -> Captured:
        """What `capture` would report, with nothing stored."""
        scan, changes = self._scan(self._hash_only, _ANYONE)
        return self._describe(scan, *self._sort(changes))

    def roll_back(self) -> None:
        """Drops the container's uncommitted work."""
        scan, changes = self._scan(self._hash_only, _ANYONE)
        self._synced = scan.adopt()
        self._behind.update(change.path for change in changes)
        self.push(clean=True, quiet=False)

    def push(self, *, clean: bool, quiet: bool) -> None:
        """Unless the container is `clean`, a path that holds uncommitted work stays behind: the
        commit of that work then reports the conflict. `quiet` means that nothing is running."""
        head = self._store.tree()
        news = self._catch_up(head.number)
        if clean:
            self._follow_moves(news, head)
        everything = (
            Change(path, self._synced.get(path), head.get(path))
            for path in sorted(self._behind, key=paths.parts)
        )
        changes = [change for change in everything if not identical(change.old, change.new)]
        self._behind = {change.path for change in changes}
        if changes and not clean:
            changes = self._unopposed(changes)
        if not changes:
            self._unpin()
            return
        push = Push(self._volume, head, careful=not quiet)
        try:
            push.apply(changes)
        finally:
            merge(self._synced, push.applied, head)
            self._behind.difference_update(change.path for change in push.applied)
        self._unpin()
        if quiet:
            self._remember(push)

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
                    self._survey.known[seen.st_ino] = Known(signature(seen), node, frozenset())
                    self._newest_ns = max(self._newest_ns, seen.st_ctime_ns)

    def _catch_up(self, number: int) -> list[Change]:
        if number == self._seen:
            return []
        changes = diff_revisions(self._store.tree(self._seen), self._store.tree(number))
        self._behind.update(change.path for change in changes)
        self._seen = number
        return changes

    def _follow_moves(self, news: list[Change], head: Tree) -> None:
        """Renames what the store renamed, which spares copying it. Whatever this gets wrong or
        leaves out is behind, and is pushed like any other path."""
        synced = self._synced
        gone = {c.old.ino: c.path for c in news if c.old and c.old.is_dir and not c.new}
        for path, _, new in news:
            source = gone.get(new.ino) if new else None
            if not source or paths.is_within(path, source) or synced.get(path):
                continue
            node = synced.get(source)
            (was_in, old_name), (now_in, name) = paths.split(source), paths.split(path)
            before, after = synced.get(was_in), synced.get(now_in)
            if not (node and node.is_dir and before and after and after.is_dir):
                continue
            if Push(self._volume, head, careful=True).rename(source, path):
                synced.place(before.ino, old_name, None)
                synced.place(after.ino, name, node)
                below = [paths.relative(e.path, path) for e in synced.walk(Entry(path, node))]
                self._behind.update(
                    paths.join(top, rest) for top in (source, path) for rest in below
                )

    def _unopposed(self, changes: list[Change]) -> list[Change]:
        work = [c for c in self._scan(self._hash_only, _ANYONE)[1] if not c.is_directory_time]
        changed = {change.path for change in work}
        closed = {change.path for change in work if not (change.new and change.new.is_dir)}
        return [
            change
            for change in changes
            if change.path not in changed and closed.isdisjoint(paths.ancestors(change.path))
        ]

    def _scan(self, read: Reader, writers: frozenset[str]) -> tuple[Scan, list[Change]]:
        """A rename during a scan can hide a tree or show it twice, so while anything runs, a
        deletion has to be seen twice."""
        known: MutableMapping[int, Known] = self._survey.known
        suspected: set[bytes] = set()
        for attempt in range(1, _RESCANS + 1):
            try:
                scan = Scan(self._volume, self._synced, self._survey, known, read, writers)
            finally:  # It is also the cause of a read that failed.
                self._volume.require_sound()
            known = ChainMap(scan.known, known)
            self.local = scan.local | scan.unseen(self.local)
            try:
                changes = scan.changes()
            except DeskhandError as error:
                if error.code != "ELOOP":
                    raise
                continue
            deleted = {change.path for change in changes if change.new is None}
            if not writers or deleted <= suspected or attempt == _RESCANS:
                return scan, changes
            suspected = deleted
        raise DeskhandError("EBUSY", "Directories kept moving while the changes were being read.")

    def _describe(self, scan: Scan, changes: list[Change], refused: list[Change]) -> Captured:
        new = sorted(scan.skipped.keys() - self._reported)
        self._reported = scan.skipped.keys() | scan.unseen(self._reported)
        skipped = [{"path": paths.absolute(p), "reason": scan.skipped[p]} for p in new[:_LISTED]]
        for path, _, _ in islice(significant(refused), _LISTED - len(skipped)):
            reason = self._store.limits.mounts.reason(path)
            skipped.append({"path": paths.absolute(path), "reason": reason})
        return Captured(count_changes(changes), skipped)

    def _stager(self, staging: Staging) -> Reader:
        limits = self._store.limits
        sizes: dict[bytes, int] = {}
        total = 0

        def stage(path: bytes, size: int, pieces: Iterator[bytes]) -> Content:
            nonlocal total
            total += size - sizes.get(path, 0)
            sizes[path] = size
            limits.check_file(size, path)
            limits.check_size(total)
            limits.check_entries(len(sizes))
            return staging.add(pieces, path)

        return stage

    def _hash_only(self, path: bytes, size: int, pieces: Iterator[bytes]) -> Content:
        """A file that cannot be the synced one is not even read."""
        synced = self._synced.get(path)
        if synced is None or synced.size != size:
            return Content(b"", size)
        whole = blake3()
        for piece in pieces:
            whole.update(piece)
        return Content(whole.digest(), size)
