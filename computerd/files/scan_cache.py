"""What earlier scans have learned of a volume, and which paths the next one has to visit.

A scan visits only what the watch has reported. It visits everything where there is no watch, as in
a private overlay, and after very many changes.
"""

import os
import stat
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from computerd.files.volume import Volume
from computerd.files.watch import LEAST_EVENT_LIMIT
from primitives import paths
from workspaces.store.nodes import Node

MANY_FILES = 300  # A whole scan of more would be felt in every command.
_SLACK = 10_000

InodePaths = dict[int, Collection[bytes]]


def signature(seen: os.stat_result) -> tuple[int, int, int]:
    return seen.st_ctime_ns, seen.st_mtime_ns, seen.st_size


class CachedFile(NamedTuple):
    """A file is not read again while its ctime, mtime and size stay. No command can set a ctime
    back, so a rewrite that keeps the other two still shows."""

    signature: tuple[int, int, int]
    node: Node
    # These could write when it was read. A write through a mapping changes no time, so the file is
    # read again once one of them has ended.
    writers: frozenset[str]


@dataclass(slots=True)
class Dirty:
    """Each node stands for a path that a scan has to visit, and holds those below it."""

    is_whole: bool = False  # It may be another directory altogether.
    below: dict[bytes, "Dirty"] = field(default_factory=dict)

    def add(self, path: bytes, *, is_whole: bool = False) -> None:
        dirty = self
        for name in paths.parts(path):
            dirty = dirty.below.get(name) or dirty.below.setdefault(name, Dirty())
        dirty.is_whole |= is_whole

    def covers(self, path: bytes) -> bool:
        dirty: Dirty | None = self
        for name in paths.parts(path):
            if dirty is None or dirty.is_whole:
                break
            dirty = dirty.below.get(name)
        return dirty is not None


class ScanCache:
    """Its keys are the disk's inode numbers."""

    def __init__(
        self, volume: Volume, kept: Callable[[], dict[int, CachedFile]] | None = None
    ) -> None:
        """With a `kept` copy, nothing is dirty and nothing is read until something changes."""
        self._volume, self._kept = volume, kept
        self._dirty: Dirty | None = None if kept else Dirty(is_whole=True)
        self._inode_paths: InodePaths = {}
        self._read_while_running: defaultdict[frozenset[str], set[int]] = defaultdict(set)
        self._until_whole_scan = 0  # Paths that are gone pile up until a whole scan clears them.

    @cached_property
    def files(self) -> dict[int, CachedFile]:
        return self._kept() if self._kept else {}

    def dirty_paths(self) -> Dirty | None:
        """Adds the watch's events to the dirty paths, which pile up until a scan is adopted."""
        watch = self._volume.watch
        if (events := watch and watch.events()) is None or (events and not self._inode_paths):
            self.mark_dirty(b"", is_whole=True)
        for ino, name in events or ():
            if ino in self.files and self.files[ino].writers:  # A mapping may have been closed.
                del self.files[ino]
            for path in self.paths_of(ino):
                self.mark_dirty(paths.join(path, name), is_whole=bool(name))
        return self._dirty

    def mark_dirty(self, path: bytes, *, is_whole: bool = False) -> None:
        self._dirty = self._dirty or Dirty()
        self._dirty.add(path, is_whole=is_whole)

    def mark_changed_files(self) -> None:
        """Finds writes that made no event, in a third of the time of a whole scan."""
        if (dirty := self.dirty_paths()) and dirty.is_whole:
            return
        if not self._inode_paths:
            self.mark_dirty(b"", is_whole=True)
        root, files = os.open(self._volume.changes, os.O_PATH), self.files
        try:
            for path in chain.from_iterable(self._inode_paths.values()):
                try:
                    seen = os.lstat(path, dir_fd=root)
                except FileNotFoundError:  # Its removal made an event.
                    continue
                except OSError:
                    self.mark_dirty(path)
                    continue
                cached = files.get(seen.st_ino)
                is_same = cached and cached.signature == signature(seen)
                if not (is_same or stat.S_ISDIR(seen.st_mode)):
                    self.mark_dirty(path)
        finally:
            os.close(root)

    def paths_of(self, ino: int) -> Collection[bytes]:
        """Returns where the inode was last seen."""
        return self._inode_paths.get(ino, ())

    def forget(self, ino: int) -> None:
        self.files.pop(ino, None)
        for path in self.paths_of(ino):
            self.mark_dirty(path)

    def forget_contents(self, hashes: Collection[bytes]) -> None:
        """Makes a file with one of these hashes be read again, even under another name."""
        for ino in [i for i, k in self.files.items() if k.node.data in hashes] if hashes else ():
            self.forget(ino)

    def forget_live_reads(self, writers: frozenset[str]) -> None:
        """Files that were read while anyone but `writers` was running will be read again."""
        for earlier in [earlier for earlier in self._read_while_running if not earlier <= writers]:
            for ino in self._read_while_running.pop(earlier):
                self.forget(ino)

    def update(self, files: dict[int, CachedFile], inode_paths: InodePaths, is_whole: bool) -> None:
        """Takes in the latest scan. Its files' contents must be staged by now."""
        if is_whole:
            self.files = files
            self._read_while_running.clear()
        elif files:
            self.files.update(files)
        for ino, one in files.items():
            if one.writers:
                self._read_while_running[one.writers].add(ino)
        self._dirty = None
        if (watch := self._volume.watch) is None:
            return
        if is_whole:
            self._inode_paths, self._until_whole_scan = inode_paths, len(inode_paths) + _SLACK
        else:
            self._inode_paths.update(inode_paths)
            self._until_whole_scan -= len(inode_paths)
        # Listening costs a fifth of an `untar`. After events for half of the known files, a whole
        # scan costs about as much as the command's own work, so the watch stops until the next
        # capture.
        watch.event_limit = max(len(self._inode_paths) // 2, LEAST_EVENT_LIMIT)
        if self._until_whole_scan < 0:
            self.mark_dirty(b"", is_whole=True)
