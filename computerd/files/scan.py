"""Reads an overlay's upper directory, or a plain one, as a layer over the mounted revision."""

import errno
import os
import stat
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from typing import NamedTuple

from computerd.files.opener import RACES, Opener
from computerd.files.scan_cache import CachedFile, Dirty, InodePaths, ScanCache, signature
from computerd.files.volume import Volume
from primitives import paths
from primitives.errors import DeskhandError
from workspaces.store.diff import Change, Hints, compare, diff_layers
from workspaces.store.layer import Layer, StackedLayer
from workspaces.store.nodes import ROOT, Content, Node, new_directory, new_file, new_symlink

# It takes a file's path, descriptor and status. An empty hash means that it left the file unread.
ReadFile = Callable[[bytes, int, os.stat_result], Content]

_OPAQUE, _REDIRECT = "trusted.overlay.opaque", "trusted.overlay.redirect"
_SPECIAL = {stat.S_IFIFO: "FIFO", stat.S_IFSOCK: "socket"}
_TICK_NS = 50_000_000  # This is well above the step of the kernel's file clock.


class _Level(NamedTuple):
    fd: int
    path: bytes
    ino: int
    lower: Node | None  # This directory of the revision shows through it.
    names: Iterator[bytes]
    dirty: Dirty | None  # It is None where every name is visited.


class Scan:
    """A scan visits only the dirty paths, and takes the rest from `synced`. It decodes an overlay's
    whiteouts, opaque directories and renames."""

    def __init__(
        self,
        volume: Volume,
        synced: Layer,
        cache: ScanCache,
        read: ReadFile,
        writers: frozenset[str],
    ) -> None:
        self.dirty = cache.dirty_paths()
        self.is_whole = bool(self.dirty and self.dirty.is_whole)
        self.view = Layer(volume.base) if self.is_whole else StackedLayer(synced)
        self.cached: dict[int, CachedFile] = {}
        self.inode_paths: InodePaths = {}
        self.skipped: dict[bytes, str] = {}
        self.local: set[bytes] = set()
        self.backdated: set[bytes] = set()  # These directories had their time set on purpose.
        self.newest_ns = 0
        self._overlay = volume.mode == "fuse"
        self._synced, self._cache = synced, cache
        self._files: list[tuple[int, Node]] = []  # These were opened; the int is the disk's inode.
        self._read = read
        self._writers = writers
        self._linked: dict[int, CachedFile] = {}
        self._names_of: dict[int, set[bytes]] = {}
        self._hints: Hints = defaultdict(set)
        self._merged: list[int] = []
        self._stack: list[_Level] = []
        if self.dirty is None:
            return
        self._opener = Opener(stat.S_IRUSR | stat.S_IXUSR)
        with closing(self._opener):
            try:
                self._walk(*self._opener.directory(volume.changes))
            finally:
                for level in self._stack:
                    os.close(level.fd)

    def changes(self) -> list[Change]:
        """Returns the difference from `synced`. ELOOP means that a directory moved meanwhile."""
        if self.is_whole:
            return diff_layers(self._synced, self.view)
        for ino in self._merged if self._writers else ():
            if len(list(self.view.paths_of(ino))) > 1:
                raise DeskhandError("ELOOP", "One directory is in two places.")
        return list(compare(self._synced, self.view, self._hints))

    def fill(self, contents: Mapping[bytes, Content]) -> None:
        """Replaces the stand-in hashes that `FileReader.copy` gave."""
        for ino, node in self._files:
            if content := contents.get(node.data):
                real = self.view.nodes[node.ino] = node._replace(
                    data=content.hash, size=content.size
                )
                if (cached := self.cached.get(ino)) and cached.node is node:
                    self.cached[ino] = cached._replace(node=real)

    def unseen(self, among: set[bytes]) -> set[bytes]:
        return {path for path in among if not (self.dirty and self.dirty.covers(path))}

    def adopt(self) -> Layer:
        """Updates the cache, and returns the new `synced`."""
        self._cache.update(self.cached, self.inode_paths, self.is_whole)
        if isinstance(self.view, StackedLayer):
            self.view.apply()
            return self._synced
        return self.view

    def _walk(self, fd: int, seen: os.stat_result) -> None:
        root, dirty = self.view.base.node(ROOT), None if self.is_whole else self.dirty
        for hidden, _ in () if self._overlay or dirty else self.view.base.children(ROOT):
            self.view.set_entry(ROOT, hidden, None)
        lower = root if self._overlay else None
        self.view.nodes[ROOT] = self._enter(fd, seen, b"", lower, root, dirty)
        while self._stack:
            level = self._stack[-1]
            name = next(level.names, None)
            if name is None:
                os.close(self._stack.pop().fd)
                continue
            if not self.is_whole:
                self._hints[level.ino].add(name)
            for _ in range(3):
                try:
                    self.view.set_entry(level.ino, name, self._visit(level, name))
                    break
                except OSError as error:
                    if error.errno not in RACES:
                        raise
            else:
                if level.dirty and not self._below(level, name):
                    self.view.set_entry(level.ino, name, None)

    def _below(self, level: _Level, name: bytes) -> Node | None:
        return level.lower and self.view.base.child(level.lower.ino, name)

    def _note_path(self, path: bytes, seen: os.stat_result) -> None:
        if seen.st_nlink == 1 or stat.S_ISDIR(seen.st_mode):
            self.inode_paths[seen.st_ino] = (path,)
            return
        if seen.st_ino not in self._names_of:  # Its other names may not be visited.
            self._names_of[seen.st_ino] = set(
                () if self.is_whole else self._cache.paths_of(seen.st_ino)
            )
        self.inode_paths[seen.st_ino] = names = self._names_of[seen.st_ino]
        names.add(path)

    def _visit(self, level: _Level, name: bytes) -> Node | None:
        seen = os.stat(name, dir_fd=level.fd, follow_symlinks=False)
        kind, path = stat.S_IFMT(seen.st_mode), paths.join(level.path, name)
        if kind == stat.S_IFCHR and self._overlay and not seen.st_rdev:
            return None  # This is a whiteout.
        if self.view.limits.is_local(path):
            self.local.add(path)
            return None
        try:
            self.view.limits.check_path(path)
        except DeskhandError as error:
            if not self._synced.get(path):  # Leaving out one that is stored would delete it.
                self.skipped[path] = error.message
                return None
        if kind == stat.S_IFREG:
            self._note_path(path, seen)
            return self._file(level.fd, name, path, seen)
        if kind == stat.S_IFDIR:
            fd, seen = self._opener.directory(name, level.fd)
            lower, dirty = self._lower(fd, level, name), level.dirty and level.dirty.below[name]
            has_stayed = dirty and not dirty.is_whole and path in self._cache.paths_of(seen.st_ino)
            if has_stayed and (same := self.view.child(level.ino, name)) and same.is_dir:
                return self._enter(fd, seen, path, lower, same, dirty)
            return self._enter(fd, seen, path, lower, lower, None)
        if kind == stat.S_IFLNK:
            self._note_path(path, seen)
            return new_symlink(_readlink(name, level.fd), seen.st_mtime_ns)._replace(links=1)
        self.skipped[path] = f"A {_SPECIAL.get(kind, 'device')} cannot be stored."
        return None

    def _lower(self, fd: int, parent: _Level, name: bytes) -> Node | None:
        """Finds the directory of the revision that shows through this one."""
        if not self._overlay:
            return None
        marks = os.listxattr(fd)
        if _OPAQUE in marks and os.getxattr(fd, _OPAQUE) == b"y":
            return None
        if _REDIRECT in marks:
            name = os.getxattr(fd, _REDIRECT)
        found = self.view.base.get(name[1:]) if name.startswith(b"/") else self._below(parent, name)
        return found if found and found.is_dir else None

    def _enter(
        self,
        fd: int,
        seen: os.stat_result,
        path: bytes,
        lower: Node | None,
        same: Node | None,
        dirty: Dirty | None,
    ) -> Node:
        node = new_directory(seen.st_mode, seen.st_mtime_ns)
        node = node._replace(ino=same.ino if same else node.ino, links=1)
        try:
            names = iter(dirty.below) if dirty else map(os.fsencode, os.listdir(fd))
        except OSError:
            os.close(fd)
            raise
        self._stack.append(_Level(fd, path, node.ino, lower, names, dirty))
        self._note_path(path, seen)
        if same and not (dirty or self.is_whole):
            self._hints[same.ino].update(self.view.entries.get(same.ino, ()))
            self.view.entries[same.ino] = {}
            self._merged.append(same.ino)
        if abs(seen.st_mtime_ns - seen.st_ctime_ns) > _TICK_NS:
            self.backdated.add(path)
        return node

    def _file(self, directory: int, name: bytes, path: bytes, seen: os.stat_result) -> Node:
        cached = self._cache.files.get(seen.st_ino)
        if cached and cached.signature == signature(seen):
            self.cached[seen.st_ino] = cached
            return cached.node
        if (cached := self._linked.get(seen.st_ino)) and cached.signature == signature(seen):
            return cached.node
        fd = self._opener.file(name, directory)
        try:
            seen, now = os.fstat(fd), time.time_ns()
            if not stat.S_ISREG(seen.st_mode):
                raise OSError(errno.ENXIO, "no longer a file")
            content = self._read(path, fd, seen)
        finally:
            os.close(fd)
        node = new_file(content, seen.st_mode, seen.st_mtime_ns)._replace(links=seen.st_nlink)
        cached = CachedFile(signature(seen), node, self._writers)
        self._files.append((seen.st_ino, node))
        if node.links > 1:
            self._linked[seen.st_ino] = cached
        # A second write within one tick of the file clock would leave the signature as it is.
        if content.hash and (not self._writers or seen.st_ctime_ns < now - _TICK_NS):
            self.cached[seen.st_ino] = cached
            self.newest_ns = max(self.newest_ns, seen.st_ctime_ns)
        return node


def _readlink(name: bytes, directory: int) -> bytes:
    try:
        return os.readlink(name, dir_fd=directory)
    except OSError as error:
        if error.errno == errno.EINVAL:
            raise OSError(errno.ENXIO, "no longer a link") from error
        raise
