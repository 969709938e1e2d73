"""What a name in the tree points to."""

import itertools
import time
from typing import Final, NamedTuple

FILE: Final = 1
DIRECTORY: Final = 2
SYMLINK: Final = 3
KIND_NAMES: Final = {FILE: "file", DIRECTORY: "directory", SYMLINK: "symlink"}

ROOT: Final = 1
_LATEST_NS: Final = 2**63 - 1

# Uncommitted inodes count down, so they collide neither with stored ones nor between drafts.
_provisional = itertools.count(-1, -1)


class Content(NamedTuple):
    hash: bytes
    size: int


class Node(NamedTuple):
    ino: int
    kind: int
    mode: int
    mtime_ns: int
    size: int
    data: bytes  # It is a file's BLAKE3, a link's target, or empty for a directory.
    links: int

    @property
    def is_dir(self) -> bool:
        return self.kind == DIRECTORY

    @property
    def content(self) -> Content:
        return Content(self.data, self.size)

    def renewed(self) -> "Node":
        """Gives the same attributes on an inode of their own, not yet linked anywhere."""
        return Node(next(_provisional), *self[1:6], 0)


def _new(kind: int, mode: int, mtime_ns: int | None, size: int, data: bytes) -> Node:
    mtime_ns = time.time_ns() if mtime_ns is None else storable_time(mtime_ns)
    return Node(next(_provisional), kind, mode & 0o7777, mtime_ns, size, data, 0)


def new_file(content: Content, mode: int = 0o644, mtime_ns: int | None = None) -> Node:
    return _new(FILE, mode, mtime_ns, content.size, content.hash)


def new_directory(mode: int = 0o755, mtime_ns: int | None = None) -> Node:
    return _new(DIRECTORY, mode, mtime_ns, 0, b"")


def new_symlink(target: bytes, mtime_ns: int | None = None) -> Node:
    return _new(SYMLINK, 0o777, mtime_ns, len(target), target)


def storable_time(mtime_ns: int) -> int:
    return max(-_LATEST_NS, min(mtime_ns, _LATEST_NS))


def identical(a: Node | None, b: Node | None) -> bool:
    """Says whether they are equal in everything that a diff reports."""
    if a is None or b is None:
        return a is b
    return a[1:6] == b[1:6]


def equivalent(a: Node | None, b: Node | None) -> bool:
    """Says whether they are equal apart from the time, which is no reason for a conflict."""
    if a is None or b is None:
        return a is b
    return a.kind == b.kind and a.mode == b.mode and a.data == b.data
