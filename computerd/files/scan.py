"""Reads an overlay's upper directory, or a plain one, as a layer over the mounted revision."""

import errno
import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import NamedTuple

from computerd.files.opener import RACES, Opener
from computerd.files.volume import Volume
from workspaces.store import DeskhandError, paths
from workspaces.store.layer import Layer
from workspaces.store.nodes import ROOT, Content, Node, new_directory, new_file, new_symlink
from workspaces.store.schema import CHUNK_BYTES

# Takes a file's path, size and bytes.
Reader = Callable[[bytes, int, Iterator[bytes]], Content]

_OPAQUE, _REDIRECT = "trusted.overlay.opaque", "trusted.overlay.redirect"
_SPECIAL = {stat.S_IFIFO: "FIFO", stat.S_IFSOCK: "socket"}
_TICK_NS = 50_000_000  # Well above the step of the kernel's file clock.


class Known(NamedTuple):
    """A file that need not be read again. No command can set a ctime back, so a rewrite that
    keeps size and mtime still shows."""

    signature: tuple[int, int, int]
    node: Node
    # Who could write when it was read. A write through a mapping changes no time, so the file
    # is read again once one of them has ended.
    writers: frozenset[str]


def signature(seen: os.stat_result) -> tuple[int, int, int]:
    return seen.st_ctime_ns, seen.st_mtime_ns, seen.st_size


class _Level(NamedTuple):
    fd: int
    path: bytes
    ino: int  # Positive if it merges with a directory of the revision.
    names: Iterator[str]


class Scan:
    def __init__(
        self, volume: Volume, known: dict[int, Known], read: Reader, writers: frozenset[str]
    ) -> None:
        self.view = Layer(volume.base)
        self.known: dict[int, Known] = {}
        self.skipped: dict[bytes, str] = {}
        self.local: set[bytes] = set()
        self.backdated: set[bytes] = set()  # Directories whose time was set on purpose.
        self.newest_ns = 0
        self._overlay = volume.mode == "fuse"
        self._before = known
        self._read = read
        self._writers = writers
        self._linked: dict[int, Known] = {}
        self._stack: list[_Level] = []
        self._opener = Opener(stat.S_IRUSR | stat.S_IXUSR)
        with closing(self._opener):
            try:
                self._walk(*self._opener.directory(volume.changes))
            finally:
                for level in self._stack:
                    os.close(level.fd)

    def _walk(self, fd: int, seen: os.stat_result) -> None:
        self.view.nodes[ROOT] = self._enter(fd, seen, b"", self.view.base.node(ROOT))
        while self._stack:
            level = self._stack[-1]
            name = next(level.names, None)
            if name is None:
                os.close(self._stack.pop().fd)
                continue
            for _ in range(3):
                try:
                    raw = os.fsencode(name)
                    self.view.place(level.ino, raw, self._visit(level, raw))
                    break
                except OSError as error:
                    if error.errno not in RACES:
                        raise

    def _visit(self, level: _Level, name: bytes) -> Node | None:
        seen = os.stat(name, dir_fd=level.fd, follow_symlinks=False)
        kind, path = stat.S_IFMT(seen.st_mode), paths.join(level.path, name)
        if kind == stat.S_IFCHR and self._overlay and not seen.st_rdev:
            return None  # A whiteout.
        if self.view.limits.is_local(path):
            self.local.add(path)
            return None
        try:
            self.view.limits.check_path(path)
        except DeskhandError as error:
            self.skipped[path] = error.message
            return None
        if kind == stat.S_IFREG:
            return self._file(level.fd, name, path, seen)
        if kind == stat.S_IFDIR:
            fd, seen = self._opener.directory(name, level.fd)
            return self._enter(fd, seen, path, self._lower(fd, level, name))
        if kind == stat.S_IFLNK:
            return new_symlink(_readlink(name, level.fd), seen.st_mtime_ns)._replace(links=1)
        self.skipped[path] = f"A {_SPECIAL.get(kind, 'device')} cannot be stored."
        return None

    def _lower(self, fd: int, parent: _Level, name: bytes) -> Node | None:
        """The directory of the revision that shows through this one."""
        if not self._overlay:
            return None
        marks = os.listxattr(fd)
        if _OPAQUE in marks and os.getxattr(fd, _OPAQUE) == b"y":
            return None
        if _REDIRECT in marks:
            name = os.getxattr(fd, _REDIRECT)
        if name.startswith(b"/"):
            found = self.view.base.get(name[1:])
        else:
            found = self.view.base.child(parent.ino, name) if parent.ino > 0 else None
        return found if found and found.is_dir else None

    def _enter(self, fd: int, seen: os.stat_result, path: bytes, lower: Node | None) -> Node:
        node = new_directory(seen.st_mode, seen.st_mtime_ns)
        node = node._replace(ino=lower.ino if lower else node.ino, links=1)
        try:
            self._stack.append(_Level(fd, path, node.ino, iter(os.listdir(fd))))
        except OSError:
            os.close(fd)
            raise
        if abs(seen.st_mtime_ns - seen.st_ctime_ns) > _TICK_NS:
            self.backdated.add(path)
        return node

    def _file(self, directory: int, name: bytes, path: bytes, seen: os.stat_result) -> Node:
        known = self._before.get(seen.st_ino)
        if known and known.signature == signature(seen):
            self.known[seen.st_ino] = known
            return known.node
        if (known := self._linked.get(seen.st_ino)) and known.signature == signature(seen):
            return known.node
        fd = self._opener.file(name, directory)
        try:
            seen, now = os.fstat(fd), time.time_ns()
            if not stat.S_ISREG(seen.st_mode):
                raise OSError(errno.ENXIO, "no longer a file")
            content = self._read(path, seen.st_size, _pieces(fd, seen.st_size))
        finally:
            os.close(fd)
        node = new_file(content, seen.st_mode, seen.st_mtime_ns)._replace(links=seen.st_nlink)
        known = Known(signature(seen), node, self._writers)
        if node.links > 1:
            self._linked[seen.st_ino] = known
        # A second write within one tick of the file clock would leave the signature as it is.
        if not self._writers or seen.st_ctime_ns < now - _TICK_NS:
            self.known[seen.st_ino] = known
            self.newest_ns = max(self.newest_ns, seen.st_ctime_ns)
        return node


def _readlink(name: bytes, directory: int) -> bytes:
    try:
        return os.readlink(name, dir_fd=directory)
    except OSError as error:
        if error.errno == errno.EINVAL:
            raise OSError(errno.ENXIO, "no longer a link") from error
        raise


def _pieces(fd: int, size: int) -> Iterator[bytes]:
    """No more than `size`, so that a growing file has an end."""
    while size and (piece := os.read(fd, min(size, CHUNK_BYTES))):
        size -= len(piece)
        yield piece
