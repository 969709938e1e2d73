"""Files' contents, fetched in blocks when they are read, and kept on disk by their hash."""

import asyncio
import errno
import time
from collections import OrderedDict, deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote
from weakref import WeakValueDictionary

from blake3 import blake3

from deskhand.errors import Conflict, Denied, Expired, IsADirectory, NotADirectory, NotFound
from deskhand.files import Files
from deskhand.fuse.tree import Node, Tree, raw, stale
from deskhand.sync_async import Async

BLOCK_BYTES = 4 << 20
_DISK_BLOCK_BYTES = 4096
_SMALL_BYTES = 128 << 10
_BATCH_FILES = 100
_BATCH_QUERY_BYTES = 3000  # Proxies take URLs of about 8 KiB.
_SCAN_FILES, _SCAN_SECONDS = 4, 2  # So many files fetched in so short a time mean a search.
_NOT_THERE = (Conflict, Denied, Expired, IsADirectory, NotADirectory, NotFound)

Key = tuple[str, int]  # It has a file's hash and a block's number.


class Contents:
    """The blocks that were used longest ago make room."""

    def __init__(self, files: Files[Async], tree: Tree, folder: Path, most_bytes: int) -> None:
        self._files, self._tree, self._folder = files, tree, folder
        self._room = most_bytes
        self._sizes: OrderedDict[Key, int] = OrderedDict()
        self._fetching: WeakValueDictionary[Key, asyncio.Lock] = WeakValueDictionary()
        self._checks: dict[Key, blake3] = {}  # Each has hashed all that comes before its block.
        self._misses: deque[float] = deque(maxlen=_SCAN_FILES)
        self._ahead: dict[Node, Iterator[Node]] = {}  # A search has yet to reach these files.

    async def read(self, node: Node, start: int, count: int) -> bytes:
        pieces, end = [], min(start + count, node.size)
        while start < end:
            number, offset = divmod(start, BLOCK_BYTES)
            wanted = min(end - start, BLOCK_BYTES - offset)
            pieces.append(await self._part(node, number, offset, wanted))
            start += wanted
        return b"".join(pieces)

    async def _part(self, node: Node, number: int, offset: int, count: int) -> bytes:
        key = node.hash, number
        async with self._fetching.setdefault(key, asyncio.Lock()):
            if key not in self._sizes and node.size <= _SMALL_BYTES:
                await self._read_ahead(node)
            if key in self._sizes:
                self._sizes.move_to_end(key)
                with suppress(FileNotFoundError), self._path(key).open("rb") as file:
                    if key in self._checks:
                        self._verify(key, file.read(), node.size)
                    file.seek(offset)
                    return file.read(count)
            size = node.size
            block = await self._fetch(node, number)
            self._verify(key, block, size)
            self.add(key, block)
            return block[offset : offset + count]

    async def _read_ahead(self, node: Node) -> None:
        """A search gets a file's small neighbours with it, which saves it a request for each."""
        self._misses.append(now := time.monotonic())
        is_scan = len(self._misses) == _SCAN_FILES and now - self._misses[0] < _SCAN_SECONDS
        if not (is_scan and (directory := node.parent)):
            return
        if directory not in self._ahead:
            self._ahead[directory] = iter(list(directory.children.values()))
        wanted, room = {node.name: node.hash}, _BATCH_QUERY_BYTES
        for one in self._ahead[directory]:
            if one.hash and 0 < one.size <= _SMALL_BYTES and (one.hash, 0) not in self._sizes:
                wanted[one.name] = one.hash
                room -= len(quote(raw(one.name)))
                if len(wanted) == _BATCH_FILES or room < 0:
                    break
        if len(wanted) == 1:
            del self._ahead[directory]
            return
        await self._tree.refresh()
        with suppress(*_NOT_THERE):
            revision = self._tree.revision
            found = await self._files.read_many(directory.path, [*wanted], revision=revision)
            for name, digest in reversed(wanted.items()):
                if name in found and blake3(found[name]).hexdigest() == digest:
                    self.add((digest, 0), found[name])

    async def _fetch(self, node: Node, number: int) -> bytes:
        """The revision serves a file that has changed since, and the head one that has expired."""
        await self._tree.refresh()
        start, wanted = number * BLOCK_BYTES, node.hash
        end = None if node.size <= BLOCK_BYTES else start + BLOCK_BYTES
        for path, revision in (node.origin, (node.path, None)):
            with suppress(*_NOT_THERE):
                return await self._files.read(
                    path, revision=revision, start=start, end=end, if_match=wanted
                )
        raise stale()

    def _verify(self, key: Key, block: bytes, size: int) -> None:
        """A hash covers a whole file, so one of many blocks is checked only if read in order."""
        digest, number = key
        left = size - number * BLOCK_BYTES
        check = self._checks.pop(key, None) if number else blake3()
        is_sound = len(block) == min(left, BLOCK_BYTES)
        if check and is_sound:
            check.update(block)
            if left > BLOCK_BYTES:
                self._checks[digest, number + 1] = check
            else:
                is_sound = check.hexdigest() == digest
        if not is_sound:
            self.drop(digest, size)
            raise damaged()

    def add(self, key: Key, block: bytes) -> None:
        self._remove(key)
        size = len(block) + -len(block) % _DISK_BLOCK_BYTES
        while self._sizes and self._room < size:
            self._remove(next(iter(self._sizes)))
        with suppress(OSError):  # A full disk makes reads slow, and fails none.
            self._path(key).write_bytes(block)
            self._sizes[key] = size
            self._room -= size

    def drop(self, digest: str, size: int) -> None:
        for number in range(size // BLOCK_BYTES + 1):
            self._remove((digest, number))

    def _remove(self, key: Key) -> None:
        if key in self._sizes:
            self._room += self._sizes.pop(key)
            self._path(key).unlink(missing_ok=True)

    def _path(self, key: Key) -> Path:
        return self._folder / f"{bytes.fromhex(key[0]).hex()}-{key[1]}"


def damaged() -> OSError:
    return OSError(errno.EBADMSG, "The bytes that came do not match the file's hash")
