"""Scans a container's /workspace, and keeps what has changed until a revision takes it."""

import os
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import AbstractContextManager, suppress

from computerd.files import kept_copy
from computerd.files.attribution import Attribution
from computerd.files.pending import NOBODY, Pending, Writers, is_unread
from computerd.files.reader import FileReader, hash_if_like
from computerd.files.refusals import exceeded_limit
from computerd.files.scan import ReadFile, Scan
from computerd.files.scan_cache import MANY_FILES, CachedFile, ScanCache, signature
from computerd.files.volume import Volume
from workspaces.store import Store
from workspaces.store.layer import Layer
from workspaces.store.nodes import Content, Node
from workspaces.store.staging import Staging

_RESCANS = 3
_UNCHECKED_BYTES = 256 << 20  # A scan reads no more until it knows that the changes fit.
_ANYONE = frozenset({"anyone"})
_CLOCK_REALTIME_COARSE = 5  # This clock stamps files.

# It says whether a file is to be read now.
Wanted = Callable[[bytes], bool]


def everything(_: bytes) -> bool:
    return True


class ChangeTracker:
    def __init__(
        self,
        store: Store,
        volume: Volume,
        attribution: Attribution,
        kept: kept_copy.KeptCopy | None,
    ) -> None:
        self.synced = Layer(volume.base)  # /workspace held this at the last scan or push.
        self.pending = Pending()
        self.attribution = attribution
        self.local: set[bytes] = set()  # The last scan met these local paths.
        self.skipped: dict[bytes, str] = {}  # These cannot be stored, and await reporting.
        self._store, self._volume = store, volume
        self._cache = ScanCache(volume, kept and kept.files)
        if kept:
            volume.keep_listening(kept.directories)
        self._staging: Staging | None = None
        self._has_garbage = False
        self._oversized: set[bytes] = set()
        self._reported: set[bytes] = set()
        self._changed_during_scan = False
        self._newest_ns = 0

    @property
    def staging(self) -> Staging:
        """It has the contents of what is pending."""
        self._staging = self._staging or self._store.staging()
        return self._staging

    def scan(self, running: Writers, wanted: Wanted = everything) -> Writers:
        """Reads what has changed, while the `running` writers go on. Returns those of them that may
        have written meanwhile."""
        self._cache.forget_live_reads(running)
        if self._volume.watch and self._volume.watch.may_have_missed(is_still=not running):
            self._cache.mark_changed_files()
        self._oversized = set()
        if self._scan_and_stage(running, _UNCHECKED_BYTES, wanted):
            for group in self.pending.groups({}):
                changes = self.pending.changes(self.synced, group)
                if exceeded_limit(self._store, changes, self.synced):
                    self._oversized.update(change.path for change in changes)
            self._scan_and_stage(running, self._store.limits.workspace_bytes, wanted)
        if not running or not self._changed_during_scan:
            return NOBODY
        return self.attribution.writers_during_scan(lambda ino: bool(self._cache.paths_of(ino)))

    def _scan_and_stage(self, running: Writers, budget: int, wanted: Wanted) -> bool:
        """Says whether the budget ran out."""
        with self._reader(budget, wanted) as reader:
            result = self._walk(reader.stage, running)
        self._has_garbage |= reader.gave_up
        self._adopt(result, running)
        return reader.is_over_budget

    def scan_paused(
        self, pause: AbstractContextManager[None], running: Writers, wanted: Wanted = everything
    ) -> None:
        """Reads the state of one instant. The pause lasts only while files are copied."""
        watch, self._has_garbage = self._volume.watch, True
        with self._reader(self._store.limits.workspace_bytes, wanted) as reader:
            unread = (c for c, _ in self.pending.work() if is_unread(c.new) and wanted(c.path))
            reader.prepare_copies(self._volume.folder, sum(c.new.size for c in unread if c.new))
            with pause:
                for _ in range(_RESCANS):
                    result = self._walk(reader.copy, running)
                    # A system call that was under way may have ended since the pause began.
                    if not (watch and watch.has_events()):
                        break
            result.fill(reader.stage_copies())
        self._adopt(result, running)

    def _reader(self, budget: int, wanted: Wanted) -> FileReader:
        self.staging.limits = self._store.limits
        self._cache.dirty_paths()  # A watch that had stopped listens again.
        self.attribution.begin_scan()
        return FileReader(self.staging, budget, lambda p: p not in self._oversized and wanted(p))

    def _walk(self, read: ReadFile, running: Writers) -> Scan:
        try:
            return Scan(self._volume, self.synced, self._cache, read, running)
        except BaseException:
            self._has_garbage = True
            raise
        finally:  # A failing disk may also be why a read failed.
            self._volume.require_intact()

    def _adopt(self, result: Scan, running: Writers) -> None:
        changes = result.changes()
        self.pending.add(self.attribution.end_scan(changes, result.inode_paths), result.backdated)
        if not running and result.is_whole and len(result.cached) > MANY_FILES:
            self._volume.keep_listening()
        self.synced = result.adopt()
        self._newest_ns = max(self._newest_ns, result.newest_ns)
        self.note_skipped(result)
        self._changed_during_scan = bool(running) and self._cache.dirty_paths() is not None
        for change, _ in self.pending.work():
            if is_unread(change.new):
                self._cache.mark_dirty(change.path)

    def note_skipped(self, result: Scan) -> None:
        self.local = result.local | result.unseen(self.local)
        self.skipped |= {p: result.skipped[p] for p in result.skipped.keys() - self._reported}
        self._reported = result.skipped.keys() | result.unseen(self._reported)

    def reread(self, files: Iterable[bytes]) -> None:
        """Makes the next scan read these files, since a mapping's write may change no time."""
        root = os.fsencode(self._volume.changes)
        for path in files:
            with suppress(OSError):
                self._cache.forget(os.lstat(root + b"/" + path).st_ino)
                self._cache.mark_dirty(path)

    def forget_live_reads(self) -> None:
        """Makes the next scan read again all that was read beside a running process."""
        self._cache.forget_live_reads(NOBODY)
        self._cache.mark_dirty(b"", is_whole=True)

    def lacks_contents(self, group: Writers) -> bool:
        """Says whether a file of these writers is still to be read."""
        return any(
            writers & group and is_unread(change.new) and change.path not in self._oversized
            for change, writers in self.pending.work()
        )

    def compare(self) -> Scan:
        """Makes a scan that stores nothing and leaves `synced` as it is."""
        return self._walk(
            lambda path, fd, seen: hash_if_like(self.synced.get(path), fd, seen.st_size), _ANYONE
        )

    def wait_for_tick(self) -> None:
        """Call it before a command starts, so that its writes get a ctime that is not cached."""
        for _ in range(20):
            if time.clock_gettime_ns(_CLOCK_REALTIME_COARSE) > self._newest_ns:
                return
            time.sleep(0.001)

    def cache_pushed(self, written: Mapping[bytes, Node]) -> None:
        """Spares the next scan from reading what was just written."""
        root = os.fsencode(self._volume.changes)
        for path, node in written.items():
            with suppress(OSError):
                seen = os.lstat(root + b"/" + path)
                if (seen.st_mtime_ns, seen.st_size) == (node.mtime_ns, node.size):
                    node = node.renewed()._replace(links=1)
                    self._cache.files[seen.st_ino] = CachedFile(signature(seen), node, NOBODY)
                    self._newest_ns = max(self._newest_ns, seen.st_ctime_ns)

    def keep_copy(self, revision: int) -> None:
        unstored = self.local | self._reported
        kept_copy.keep(self._volume, self._store, revision, lambda: self._cache.files, unstored)

    def close(self) -> None:
        if self._staging:
            self._staging.close()
            self._staging = None

    def has_garbage(self) -> bool:
        """Says whether something may be staged that no pending change uses."""
        return self._has_garbage or any(self.pending.superseded)

    def release(self, stored: Iterable[Content], dropped: Collection[bytes]) -> bool:
        """Lets go of contents that are no longer pending, and says whether any still are. A file
        with a hash that was `dropped`, or never stored, has to be read again."""
        needed = self.pending.contents()
        unstored = self.pending.superseded - {content.hash for content in (*needed, *stored)}
        self._cache.forget_contents(unstored.union(dropped))
        self.pending.superseded.clear()
        self._has_garbage = False
        if needed:
            self.staging.retain(needed)
        else:
            self.close()
        return bool(needed)
