"""The index, versions 2 to 4. dulwich's reader takes several times as long as a whole status."""

import hashlib
import struct
from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from isolates.shell.codec import raw
from isolates.shell.errors import Unsupported
from isolates.shell.git.database import Database
from isolates.shell.git.errors import fatal
from isolates.shell.git.folder import Folder
from isolates.shell.git.names import displaced, is_safe_path, ordered
from isolates.shell.git.objects import EMPTY_BLOB, Item, Snapshot
from isolates.shell.link import Inode

Stages = list[Item | None]  # The base, ours and theirs.

_ENTRY = struct.Struct("!10I20sH")
_MTIME, _NANOSECONDS, _DEVICE, _INO, _MODE, _SIZE = 2, 3, 4, 5, 6, 9
_NO_STAT = (0,) * 10
_ASSUMED, _EXTENDED, _SKIPPED, _INTENDED = 0x8000, 0x4000, 0x4000 << 16, 0x2000 << 16
_LOW, _OURS, _SECOND = 0xFFFFFFFF, 1 << 31, 10**9


def _fingerprint(inode: Inode) -> int:
    """Kept in the device field, which git does not compare: some of the store's content hash."""
    return _OURS | int.from_bytes(inode[5][:4])


class Index:
    """`files` holds what is staged. Paths in conflict, and those of `add -N`, are kept apart."""

    def __init__(self, folder: Folder, database: Database) -> None:
        self._folder, self._database = folder, database
        self.files: Snapshot = {}
        self.conflicts: dict[str, Stages] = {}
        self.intended: Snapshot = {}
        self.pinned: dict[str, int] = {}  # assume-unchanged and skip-worktree
        self._stats: dict[str, tuple[int, ...]] = {}
        self._fresh: set[str] = set()
        self._written_at = 0
        if (data := folder.read("index")) is not None:
            self._written_at = folder.files.stat("index").mtime_ns // _SECOND
            try:
                self._parse(data)
            except (struct.error, ValueError, IndexError):
                raise fatal("index file corrupt") from None

    def _parse(self, data: bytes) -> None:
        signature, version, count = struct.unpack_from("!4sII", data)
        if signature != b"DIRC" or version not in (2, 3, 4):
            raise ValueError
        at, name, unpack = 12, b"", _ENTRY.unpack_from
        for _ in range(count):
            fields = unpack(data, at)
            flags, start = fields[11], at + 62
            if flags & _EXTENDED:
                flags, start = flags | int.from_bytes(data[start : start + 2]) << 16, start + 2
            if version == 4:
                drop, start = data[start] & 127, start + 1
                while data[start - 1] & 128:
                    drop, start = (drop + 1) << 7 | data[start] & 127, start + 1
                at = data.index(0, start) + 1
                name = name[: len(name) - drop] + data[start : at - 1]
            else:
                end = data.index(0, start)
                name, at = data[start:end], at + ((end - at + 8) & ~7)
            path, item = name.decode("utf-8", "surrogateescape"), (fields[_MODE], fields[10].hex())
            if stage := flags >> 12 & 3:
                self.conflicts.setdefault(path, [None] * 3)[stage - 1] = item
            elif flags & _INTENDED:
                self.intended[path] = item
            else:
                self.files[path], self._stats[path] = item, fields
                if flags & (_ASSUMED | _SKIPPED):
                    self.pinned[path] = flags & (_ASSUMED | _SKIPPED)
        while at < len(data) - 20:
            # Those in capitals are caches, which git makes again.
            if not data[at : at + 1].isupper():
                raise Unsupported("git's split and sparse indexes")
            at += 8 + int.from_bytes(data[at + 4 : at + 8])

    def __contains__(self, path: str) -> bool:
        return path in self.files or path in self.conflicts or path in self.intended

    @property
    def paths(self) -> list[str]:
        return [*self.files, *self.conflicts, *self.intended]

    @cached_property
    def _stamps(self) -> Counter[tuple[int, ...]]:
        return Counter((s[_MTIME], s[_NANOSECONDS], s[_SIZE]) for s in self._stats.values())

    def vouches_for(self, path: str, inode: Inode) -> bool:
        """Whether the file is sure to hold what is staged, without reading it."""
        stat = self._stats.get(path, _NO_STAT)
        if stat[_MTIME] * _SECOND + stat[_NANOSECONDS] != inode[3] or stat[_SIZE] != inode[4]:
            return False
        if stat[_DEVICE] & _OURS:
            return stat[_DEVICE] == _fingerprint(inode)
        if not 0 < stat[_MTIME] < self._written_at:  # Racy: it may have changed within the second.
            return False
        # Real git wrote this, perhaps on a copy with other inodes. Then the time must tell the
        # file from any that could have been moved over it.
        stamp = stat[_MTIME], stat[_NANOSECONDS], stat[_SIZE]
        return stat[_INO] == inode[0] or (stat[_NANOSECONDS] > 0 and self._stamps[stamp] == 1)

    def note(self, path: str, inode: Inode) -> None:
        """The file holds what is staged. The fields are as the container's FUSE mount has them."""
        seconds, rest = divmod(inode[3], _SECOND)
        time, ino = (seconds & _LOW, rest), max(inode[0], 0) & _LOW
        self._stats[path] = (*time, *time, _fingerprint(inode), ino, 0, 0, 0, inode[4] & _LOW)
        self._fresh.add(path)

    def remove(self, path: str) -> None:
        for table in (self.files, self.conflicts, self.intended, self.pinned, self._stats):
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
        if stat[_MTIME] >= self._written_at and path not in self._fresh:
            # A newer index would hide that it is racy, so real git is made to read the file.
            stat[_INO if stat[_DEVICE] & _OURS else _MTIME] = 0
        return stat

    def require_unlocked(self) -> None:
        """Also before a file is changed, so that a command which cannot save does nothing."""
        if self._folder.files.look("index.lock"):
            raise fatal(f"Unable to create '{self._folder.path}/index.lock': File exists.")

    def save(self) -> None:
        self.require_unlocked()
        entries, version = [], 2
        for path in ordered(self.paths):
            name, stat = raw(path), self._stat_to_save(path)
            flags = self.pinned.get(path, 0) | _INTENDED * (path in self.intended)
            more = (flags >> 16).to_bytes(2) if flags >> 16 else b""
            version = 3 if more else version
            flags = flags & 0xFFFF | _EXTENDED * bool(more) | min(len(name), 0xFFF)
            for stage, (stat[_MODE], oid) in self.stages(path):
                entry = _ENTRY.pack(*stat, bytes.fromhex(oid), flags | stage << 12) + more + name
                entries.append(entry + bytes(8 - len(entry) % 8))
        data = struct.pack("!4sII", b"DIRC", version, len(entries)) + b"".join(entries)
        self._database.flush()
        self._folder.write("index", data + hashlib.sha1(data, usedforsecurity=False).digest())
