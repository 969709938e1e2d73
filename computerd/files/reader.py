"""Reads the files of a scan: into the store, into a copy for later, or only for a hash."""

import mmap
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from blake3 import blake3

from computerd.files.scan_cache import signature
from workspaces.store.nodes import Content, Node
from workspaces.store.schema import CHUNK_BYTES
from workspaces.store.staging import Staging

_MOST_MEMORY_BYTES, _SLACK_BYTES = 256 << 20, 4 << 20


class _Changing(Exception):
    """The file was written to while it was being read."""


def _pieces(fd: int, start: int, size: int) -> Iterator[bytes]:
    """Reads no more than `size`, so that a growing file has an end."""
    end = start + size
    while start < end and (piece := os.pread(fd, min(end - start, CHUNK_BYTES), start)):
        start += len(piece)
        yield piece


def _slices(data: memoryview) -> Iterator[bytes]:
    return (bytes(data[start : start + CHUNK_BYTES]) for start in range(0, len(data), CHUNK_BYTES))


def _ready_memory(size: int) -> memoryview:
    """Filling it causes no page fault. In a VM, huge pages make that three times as fast again."""
    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    with suppress(OSError):  # The kernel may have none.
        memory.madvise(mmap.MADV_HUGEPAGE)
    memory[:: mmap.PAGESIZE] = bytes(len(range(0, size, mmap.PAGESIZE)))
    return memoryview(memory)


def _unchanged_pieces(fd: int, seen: os.stat_result) -> Iterator[bytes]:
    for piece in _pieces(fd, 0, seen.st_size):
        if signature(os.fstat(fd)) != signature(seen):
            raise _Changing
        yield piece


class FileReader(ExitStack):
    """A reader serves one scan. It skips what is not `wanted`, and what passes its budget."""

    def __init__(self, staging: Staging, budget: int, wanted: Callable[[bytes], bool]) -> None:
        super().__init__()
        self.is_over_budget = False
        self.gave_up = False  # It has staged a part of a file.
        self._staging, self._budget, self._wanted = staging, budget, wanted
        self._copies: list[Iterator[bytes]] = []
        self._spool, self._room = -1, memoryview(b"")

    def _admits(self, path: bytes, size: int) -> bool:
        if not self._wanted(path):
            return False
        if size > min(self._budget, self._staging.limits.file_bytes):
            self.is_over_budget = True
            return False
        self._budget -= size
        return True

    def stage(self, path: bytes, fd: int, seen: os.stat_result) -> Content:
        """It gives up on a large file that changes, which has to be read in a pause anyway."""
        size = seen.st_size
        if self._admits(path, size):
            if size <= CHUNK_BYTES:
                return self._staging.add_small(b"".join(_pieces(fd, 0, size)))
            try:
                return self._staging.add(_unchanged_pieces(fd, seen), path)
            except _Changing:
                self.gave_up = True
        return Content(b"", size)

    def prepare_copies(self, folder: Path, expected_bytes: int) -> None:
        """Copies go to memory, and past 256 MiB to a temporary file. Memory that is mapped in
        advance fills five times as fast."""
        self._spool = self.enter_context(tempfile.TemporaryFile(dir=folder)).fileno()  # noqa: SIM115
        self._room = _ready_memory(min(expected_bytes, _MOST_MEMORY_BYTES) + _SLACK_BYTES)

    def copy(self, path: bytes, fd: int, seen: os.stat_result) -> Content:
        """A pause only copies, since hashing would make it several times as long. The hash that it
        returns is a stand-in."""
        wanted, size = seen.st_size, 0
        if not self._admits(path, wanted):
            return Content(b"", wanted)
        if wanted <= len(self._room):
            size = os.preadv(fd, [self._room[:wanted]], 0)
            self._copies.append(_slices(self._room[:size]))
            self._room = self._room[size:]
        else:
            start = os.lseek(self._spool, 0, os.SEEK_CUR)
            while size < wanted and (sent := os.sendfile(self._spool, fd, size, wanted - size)):
                size += sent
            self._copies.append(_pieces(self._spool, start, size))
        return Content(b"%d" % (len(self._copies) - 1), size)

    def stage_copies(self) -> dict[bytes, Content]:
        """Returns the real contents for each stand-in hash."""
        return {b"%d" % n: self._staging.add(pieces) for n, pieces in enumerate(self._copies)}


def hash_if_like(expected: Node | None, fd: int, size: int) -> Content:
    """A file that cannot be the expected one is not even read."""
    if expected is None or expected.size != size or not expected.data:
        return Content(b"", size)
    whole = blake3()
    for piece in _pieces(fd, 0, size):
        whole.update(piece)
    return Content(whole.digest(), size)
