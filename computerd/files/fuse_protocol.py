"""The read-only part of the kernel's FUSE protocol, version 7.31.

A file that is opened without a message is read from the page cache at native speed. The Python
bindings cannot serve such a file, since they pass on a read's handle and not its inode.
"""

import errno
import logging
import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple, Protocol

from computerd import linux

log = logging.getLogger(__name__)

_LOOKUP, _GETATTR, _READLINK, _READ, _STATFS, _INIT, _OPENDIR = 1, 3, 5, 15, 17, 26, 27
_RELEASEDIR, _READDIRPLUS = 29, 44
_UNANSWERED = {2, 36, 42}  # FORGET, INTERRUPT and BATCH_FORGET.
# ASYNC_READ, EXPORT_SUPPORT, DO_READDIRPLUS, PARALLEL_DIROPS, MAX_PAGES and CACHE_SYMLINKS.
_WANTED = 1 | 1 << 4 | 1 << 13 | 1 << 18 | 1 << 22 | 1 << 23
_NO_OPENDIR_SUPPORT = 1 << 24
_FOREVER_SECONDS = 10**8
_BLOCK_BYTES = 4096

_REQUEST = struct.Struct("=4xIQQ16x")
_REPLY = struct.Struct("=IiQ")
_INIT_IN = struct.Struct("=8xII")
_INIT_OUT = struct.Struct("=IIIIHHIIH34x")
_RANGE = struct.Struct("=8xQI")
_ATTRIBUTES = struct.Struct("=3Q3q7I4xI4x")
_ENTRY = struct.Struct("=Q8xQQ8x")
_DIRENT = struct.Struct("=QQII")
_VALID_FOREVER = struct.pack("=Q8x", _FOREVER_SECONDS)
_STATISTICS = struct.pack("=40xIII28x", _BLOCK_BYTES, 255, _BLOCK_BYTES)
# Inode 0 lets the kernel remember that a name is missing.
_MISSING = _ENTRY.pack(0, _FOREVER_SECONDS, 0) + bytes(_ATTRIBUTES.size)


class Stat(NamedTuple):
    ino: int
    mode: int
    size: int
    links: int
    mtime_ns: int


class Files(Protocol):
    """Nothing about them may ever change. The root is inode 1."""

    def stat(self, ino: int) -> Stat: ...

    def lookup(self, directory: int, name: bytes) -> Stat | None:
        """Also of . and .."""

    def listing(self, directory: int, start: int) -> Iterator[tuple[bytes, Stat]]: ...

    def target(self, ino: int) -> bytes: ...

    def read(self, ino: int, start: int, size: int) -> bytes: ...


class Server:
    def __init__(self, files: Files, owner: int, mountpoint: str) -> None:
        self._files, self._owner = files, owner
        self._needs_opendir = True
        self._device = os.open("/dev/fuse", os.O_RDWR)
        flags = linux.MS_RDONLY | linux.MS_NOSUID | linux.MS_NODEV
        options = f"fd={self._device},rootmode=40000,user_id={os.getuid()},group_id={os.getgid()}"
        linux.mount("deskhand", mountpoint, "fuse.deskhand", flags, options)

    def serve(self) -> None:
        """Until it is unmounted."""
        while True:
            try:
                request = os.read(self._device, 1 << 14)
            except FileNotFoundError:  # Its caller has given up.
                continue
            except OSError as error:
                if error.errno == errno.ENODEV:
                    return
                raise
            operation, number, ino = _REQUEST.unpack_from(request)
            if operation in _UNANSWERED:
                continue
            try:
                body = self._answer(operation, ino, request[_REQUEST.size :])
                status = -errno.ENOSYS if body is None else 0
            except Exception:  # One damaged file must not take the whole mount down.
                log.exception("Operation %d on inode %d failed", operation, ino)
                body, status = None, -errno.EIO
            header = _REPLY.pack(_REPLY.size + len(body or b""), status, number)
            with suppress(FileNotFoundError):
                os.writev(self._device, (header, body or b""))

    def _answer(self, operation: int, ino: int, data: bytes) -> bytes | None:
        """After None, the kernel does without that operation, and never sends it again."""
        if operation == _READ:
            return self._files.read(ino, *_RANGE.unpack_from(data))
        if operation == _LOOKUP:
            found = self._files.lookup(ino, data[:-1])
            return self._entry(found) if found else _MISSING
        if operation == _READDIRPLUS:
            return self._page(ino, *_RANGE.unpack_from(data))
        if operation == _GETATTR:
            return _VALID_FOREVER + self._attributes(self._files.stat(ino))
        if operation == _READLINK:
            return self._files.target(ino)
        if operation == _INIT:
            readahead, offered = _INIT_IN.unpack_from(data)
            self._needs_opendir = not offered & _NO_OPENDIR_SUPPORT  # Before Linux 5.1.
            return _INIT_OUT.pack(7, 31, readahead, offered & _WANTED, 16, 12, _BLOCK_BYTES, 1, 256)
        if operation == _OPENDIR and self._needs_opendir:
            return bytes(16)
        return {_STATFS: _STATISTICS, _RELEASEDIR: b""}.get(operation)

    def _attributes(self, stat: Stat) -> bytes:
        seconds, rest = divmod(stat.mtime_ns, 10**9)
        return _ATTRIBUTES.pack(
            *(stat.ino, stat.size, -(-stat.size // 512), seconds, seconds, seconds),
            *(rest, rest, rest, stat.mode, stat.links, self._owner, self._owner, _BLOCK_BYTES),
        )

    def _entry(self, stat: Stat) -> bytes:
        return _ENTRY.pack(stat.ino, _FOREVER_SECONDS, _FOREVER_SECONDS) + self._attributes(stat)

    def _page(self, directory: int, start: int, size: int) -> bytes:
        page = bytearray()
        for following, (name, stat) in enumerate(self._files.listing(directory, start), start + 1):
            record = self._entry(stat) + _DIRENT.pack(
                stat.ino, following, len(name), stat.mode >> 12
            )
            record += name + bytes(-len(name) % 8)
            if len(page) + len(record) > size:
                break
            page += record
        return bytes(page)
