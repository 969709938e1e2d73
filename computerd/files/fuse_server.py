"""Serves one revision read-only, by version 7.31 of the kernel's FUSE protocol.

It speaks the protocol itself so that opening a file sends no message, and a cached file costs no
call to Python. pyfuse3 cannot serve that, since it passes on a read's handle and not its inode:
through it, a warm `grep -r` took 16 times as long as on disk.
"""

import errno
import logging
import os
import select
import stat
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, lru_cache

from primitives.errors import DeskhandError
from workspaces.store import RevisionTree
from workspaces.store.chunks import Chunks
from workspaces.store.nodes import DIRECTORY, FILE, ROOT, SYMLINK, Node, new_directory
from workspaces.store.schema import CHUNK_BYTES

log = logging.getLogger(__name__)

_LOOKUP, _GETATTR, _READLINK, _READ, _STATFS, _INIT, _OPENDIR = 1, 3, 5, 15, 17, 26, 27
_RELEASEDIR, _READDIRPLUS = 29, 44
_UNANSWERED = {2, 36, 42}  # These are FORGET, INTERRUPT and BATCH_FORGET.
# It has ASYNC_READ, EXPORT_SUPPORT, DO_READDIRPLUS, PARALLEL_DIROPS, MAX_PAGES and CACHE_SYMLINKS.
_WANTED = 1 | 1 << 4 | 1 << 13 | 1 << 18 | 1 << 22 | 1 << 23
_NO_OPENDIR_SUPPORT = 1 << 24
_FOREVER_SECONDS = 10**8
_BLOCK_BYTES = 4096
_MOST_LISTED = 2000
_AWAKE_SECONDS = 0.0002
_TYPES = {FILE: stat.S_IFREG, DIRECTORY: stat.S_IFDIR, SYMLINK: stat.S_IFLNK}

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
_BLANK_ROOT = new_directory()._replace(ino=ROOT, links=1)  # An overlay shows its own in its place.


class _NotAttached(Exception):
    """The mount has no workspace yet."""


class _CachedChunks(Chunks):
    chunk = lru_cache(16)(Chunks.chunk)
    manifest = lru_cache(32)(Chunks.manifest)


class Server:
    def __init__(self, device: int, owner: int, probe: bytes) -> None:
        """`probe` is a name that no file has, and that may be looked up before `attach`."""
        self._device, self._owner, self._probe = device, owner, probe
        self._open_tree: Callable[[], RevisionTree] | None = None
        # The kernel asks for less than a chunk, or a directory, at a time.
        self._file = lru_cache(32)(lambda ino: self._tree.node(ino))
        self._listing = lru_cache(16)(self._list)
        self._needs_opendir = True
        self._waiting = select.poll()
        self._waiting.register(device, select.POLLIN)
        # Each file that was listed lately has the next one of its directory.
        self._listed: dict[int, tuple[Node, Node | None]] = {}
        self._expected: Node | None = None

    def attach(self, open_tree: Callable[[], RevisionTree]) -> None:
        """It is called at the first request that needs it, so that a start does not wait."""
        self._open_tree = open_tree

    @cached_property
    def _tree(self) -> RevisionTree:
        if self._open_tree is None:  # An answer would stay in the kernel's caches.
            raise _NotAttached
        return self._open_tree()

    @cached_property
    def _chunks(self) -> Chunks:
        return _CachedChunks(self._tree.db)

    def serve(self) -> None:
        """Returns when the file system is unmounted."""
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
            body, status = None, -errno.EIO
            try:
                body = self._answer(operation, ino, request[_REQUEST.size :])
                status = -errno.ENOSYS if body is None else 0
            except _NotAttached:
                pass
            except Exception:  # One damaged file must not take the whole mount down.
                log.exception("Operation %d on inode %d failed", operation, ino)
            header = _REPLY.pack(_REPLY.size + len(body or b""), status, number)
            with suppress(FileNotFoundError):
                os.writev(self._device, (header, body or b""))
            self._read_ahead()
            self._stay_awake()

    def _read_ahead(self) -> None:
        """Unpacks the next file while the reader is busy with this one."""
        node, self._expected = self._expected, None
        if node and 0 < node.size <= CHUNK_BYTES:
            with suppress(DeskhandError):  # Its own read reports that.
                self._chunks.chunk(node.data)

    def _stay_awake(self) -> None:
        """Requests come in runs, and waking this thread would cost more than answering one."""
        until = time.monotonic() + _AWAKE_SECONDS
        while time.monotonic() < until and not self._waiting.poll(0):
            os.sched_yield()

    def _answer(self, operation: int, ino: int, data: bytes) -> bytes | None:
        """After None, the kernel does without that operation, and never sends it again."""
        if operation == _READ:
            start, size = _RANGE.unpack_from(data)
            node, self._expected = self._listed.get(ino) or (self._file(ino), None)
            return b"".join(self._chunks.read(node.content, start, start + size))
        if operation == _LOOKUP:
            found = None if data[:-1] == self._probe else self._lookup(ino, data[:-1])
            return self._entry(found) if found else _MISSING
        if operation == _READDIRPLUS:
            return self._page(ino, *_RANGE.unpack_from(data))
        if operation == _GETATTR:
            node = _BLANK_ROOT if ino == ROOT else self._tree.node(ino)
            return _VALID_FOREVER + self._attributes(node)
        if operation == _READLINK:
            return self._tree.node(ino).data
        if operation == _INIT:
            readahead, offered = _INIT_IN.unpack_from(data)
            self._needs_opendir = not offered & _NO_OPENDIR_SUPPORT  # Linux offers it since 5.1.
            return _INIT_OUT.pack(7, 31, readahead, offered & _WANTED, 16, 12, _BLOCK_BYTES, 1, 256)
        if operation == _OPENDIR and self._needs_opendir:
            return bytes(16)
        return {_STATFS: _STATISTICS, _RELEASEDIR: b""}.get(operation)

    def _lookup(self, directory: int, name: bytes) -> Node | None:
        if name == b".." and directory != ROOT:
            return self._tree.node(self._tree.parents(directory)[0][0])
        if name in (b".", b".."):
            return self._tree.node(directory)
        return self._tree.child(directory, name)

    def _list(self, directory: int) -> list[tuple[bytes, Node]]:
        dots = [(name, node) for name in (b".", b"..") if (node := self._lookup(directory, name))]
        children = list(self._tree.children(directory))
        files = [node for _, node in children if node.kind == FILE][:_MOST_LISTED]
        if len(self._listed) + len(files) > _MOST_LISTED:
            self._listed.clear()
        self._listed.update(
            (pair[0].ino, pair) for pair in zip(files, [*files[1:], None], strict=False)
        )
        return dots + children

    def _attributes(self, node: Node) -> bytes:
        seconds, rest = divmod(node.mtime_ns, 10**9)
        size = _BLOCK_BYTES if node.is_dir else node.size  # `test -s` is true of a directory.
        mode = _TYPES[node.kind] | node.mode
        blocks = 0 if node.kind == SYMLINK else -(-size // _BLOCK_BYTES)  # `du` counts as on disk.
        return _ATTRIBUTES.pack(
            *(node.ino, size, blocks * _BLOCK_BYTES // 512, seconds, seconds, seconds),
            *(rest, rest, rest, mode, node.links, self._owner, self._owner, _BLOCK_BYTES),
        )

    def _entry(self, node: Node) -> bytes:
        return _ENTRY.pack(node.ino, _FOREVER_SECONDS, _FOREVER_SECONDS) + self._attributes(node)

    def _page(self, directory: int, start: int, size: int) -> bytes:
        page, entries = bytearray(), self._listing(directory)
        for index in range(start, len(entries)):
            name, node = entries[index]
            header = _DIRENT.pack(node.ino, index + 1, len(name), _TYPES[node.kind] >> 12)
            record = self._entry(node) + header + name + bytes(-len(name) % 8)
            if len(page) + len(record) > size:
                break
            page += record
        return bytes(page)
