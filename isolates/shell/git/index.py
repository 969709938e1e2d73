"""The index. dulwich's `Index` needs a host file, and its entries would slow every command."""

import hashlib
import struct
from binascii import hexlify, unhexlify
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from isolates.shell.codec import raw
from isolates.shell.errors import Unsupported
from isolates.shell.git.errors import fatal
from isolates.shell.git.git_dir import GitDir
from isolates.shell.git.names import displaced, in_byte_order, is_safe_path
from isolates.shell.git.object_store import ObjectStore
from isolates.shell.git.objects import EMPTY_BLOB, FileMap, Item
from isolates.shell.link import Inode
from workspaces.store import git_index
from workspaces.store.git_index import DEVICE, INO, MODE, MTIME, NANOSECONDS, OBJECT, SIZE

Stages = list[Item | None]  # They are the base, ours and theirs.

_NO_STAT = (0,) * 10
_ASSUMED, _SKIPPED, _INTENDED = 0x8000, 0x4000 << 16, 0x2000 << 16
_LOW, _OURS, _SECOND = 0xFFFFFFFF, 1 << 31, 10**9


def _fingerprint(inode: Inode) -> int:
    """Returns 31 bits of the store's content hash. An entry keeps them in its device field, which
    git does not compare, and a status then reads no file."""
    return _OURS | int.from_bytes(inode[5][:4])


class Index:
    """`files` holds what is staged. Paths in conflict, and those of `add -N`, are kept apart."""

    def __init__(self, git_dir: GitDir, objects: ObjectStore) -> None:
        self._git_dir, self._objects = git_dir, objects
        self.files: FileMap = {}
        self.conflicts: dict[str, Stages] = {}
        self.intended: FileMap = {}
        self.overlooked: dict[str, int] = {}  # These are assume-unchanged or skip-worktree.
        self._stats: dict[str, tuple[int, ...]] = {}
        self._fresh: set[str] = set()
        self._written_at = 0
        if (data := git_dir.read("index")) is not None:
            self._written_at = git_dir.files.stat("index").mtime_ns // _SECOND
            try:
                self._parse(data)
            except git_index.RequiredExtension:
                raise Unsupported("git's split and sparse indexes") from None
            except ValueError:
                raise fatal("index file corrupt") from None

    def _parse(self, data: bytes) -> None:
        for name, fields, flags in git_index.read_entries(data):
            path = name.decode("utf-8", "surrogateescape")
            item: Any = fields[MODE], hexlify(fields[OBJECT])
            if stage := flags >> 12 & 3:
                self.conflicts.setdefault(path, [None] * 3)[stage - 1] = item
            elif flags & _INTENDED:
                self.intended[path] = item
            else:
                self.files[path], self._stats[path] = item, fields
                if flags & (_ASSUMED | _SKIPPED):
                    self.overlooked[path] = flags & (_ASSUMED | _SKIPPED)

    def __contains__(self, path: str) -> bool:
        return path in self.files or path in self.conflicts or path in self.intended

    @property
    def paths(self) -> list[str]:
        return [*self.files, *self.conflicts, *self.intended]

    @cached_property
    def _stamps(self) -> Counter[tuple[int, ...]]:
        return Counter((s[MTIME], s[NANOSECONDS], s[SIZE]) for s in self._stats.values())

    def is_up_to_date(self, path: str, inode: Inode) -> bool:
        """Tells whether the file is sure to hold what is staged, without reading it."""
        stat = self._stats.get(path, _NO_STAT)
        if stat[MTIME] * _SECOND + stat[NANOSECONDS] != inode[3] or stat[SIZE] != inode[4]:
            return False
        if stat[DEVICE] & _OURS:
            return stat[DEVICE] == _fingerprint(inode)
        # git's own entries are trusted by time and size, unless they are racy: a file as new as
        # the index may have changed again within the second.
        if not 0 < stat[MTIME] < self._written_at:
            return False
        # Real git wrote this, perhaps on a copy with other inodes. Then the time must tell the
        # file from any that could have been moved over it.
        stamp = stat[MTIME], stat[NANOSECONDS], stat[SIZE]
        return stat[INO] == inode[0] or (stat[NANOSECONDS] > 0 and self._stamps[stamp] == 1)

    def refresh(self, path: str, inode: Inode) -> None:
        """Records that the file holds what is staged, with the fields that a FUSE mount shows."""
        seconds, rest = divmod(inode[3], _SECOND)
        time, ino = (seconds & _LOW, rest), max(inode[0], 0) & _LOW
        self._stats[path] = (*time, *time, _fingerprint(inode), ino, 0, 0, 0, inode[4] & _LOW)
        self._fresh.add(path)

    def remove(self, path: str) -> None:
        for table in (self.files, self.conflicts, self.intended, self.overlooked, self._stats):
            table.pop(path, None)

    def stage(self, path: str, item: Item | None) -> None:
        if item and self.files.get(path) == item:
            return
        self.remove(path)
        if item:
            if not is_safe_path(path):
                raise fatal(f"invalid path '{path}'")
            self.files[path] = item

    def make_room(self, paths: Iterable[str]) -> None:
        for path in displaced(self.paths, {path for path in paths if path not in self}):
            self.remove(path)

    def stage_all(self, items: dict[str, Item | None]) -> None:
        self.make_room(path for path, item in items.items() if item)
        for path, item in items.items():
            self.stage(path, item)

    def intend(self, path: str, mode: int) -> None:
        self.intended[path] = mode, EMPTY_BLOB

    def set_conflict(self, path: str, stages: Stages) -> None:
        self.remove(path)
        self.conflicts[path] = stages

    def stages(self, path: str) -> list[tuple[int, Item]]:
        if path not in self.conflicts:
            return [(0, self.files.get(path) or self.intended[path])]
        return [(stage, item) for stage, item in enumerate(self.conflicts[path], 1) if item]

    def _stat_to_save(self, path: str) -> list[int]:
        stat = list(self._stats.get(path, _NO_STAT)[:10])
        if stat[MTIME] >= self._written_at and path not in self._fresh:
            # A newer index would hide that it is racy, so real git is made to read the file.
            stat[INO if stat[DEVICE] & _OURS else MTIME] = 0
        return stat

    def require_unlocked(self) -> None:
        """It is also called before a file changes, so a command that cannot save does nothing."""
        if self._git_dir.files.try_stat("index.lock"):
            raise fatal(f"Unable to create '{self._git_dir.path}/index.lock': File exists.")

    def save(self) -> None:
        self.require_unlocked()
        entries, version, pack = [], 2, git_index.ENTRY.pack
        for path in in_byte_order(self.paths):
            name, stat = raw(path), self._stat_to_save(path)
            flags = self.overlooked.get(path, 0) | _INTENDED * (path in self.intended)
            more = (flags >> 16).to_bytes(2) if flags >> 16 else b""
            version = 3 if more else version
            flags = flags & 0xFFFF | git_index.EXTENDED * bool(more) | min(len(name), 0xFFF)
            for stage, (stat[MODE], oid) in self.stages(path):
                entry = pack(*stat, unhexlify(oid), flags | stage << 12) + more + name
                entries.append(entry + bytes(8 - len(entry) % 8))
        data = struct.pack("!4sII", b"DIRC", version, len(entries)) + b"".join(entries)
        self._objects.flush()
        self._git_dir.write("index", data + hashlib.sha1(data, usedforsecurity=False).digest())
