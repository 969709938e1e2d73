"""An execution's output: one append-only file of records, each a stream number and its bytes."""

import codecs
import os
import struct
import time
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import NamedTuple

STREAMS = {1: "stdout", 2: "stderr"}
NOTIFY_SECONDS = 0.02  # Writes within this time of a notification get none of their own.
_HEADER = struct.Struct("!BI")


class Record(NamedTuple):
    number: int
    stream: int
    data: bytes


def whole_characters(data: bytes) -> int:
    """Returns how many bytes come before an unfinished UTF-8 character at the end."""
    tail = data[-3:]
    return len(data) - len(tail) + codecs.utf_8_decode(tail, "ignore", False)[1]


class OutputWriter:
    """Text is cut only between characters, so that any record decodes by itself."""

    def __init__(self, fd: int, limit: int, is_text: bool, notify: Callable[[], None]) -> None:
        self.truncated = False
        self._fd = fd
        self._bytes_left = dict.fromkeys(STREAMS, limit)
        self._held = dict.fromkeys(STREAMS, b"")
        self._is_text = is_text
        self._notify = notify
        self._notified_at = 0.0
        self._size = 0

    def write(self, stream: int, data: bytes) -> None:
        kept = data[: self._bytes_left[stream]]
        self._bytes_left[stream] -= len(kept)
        was_cut = len(kept) < len(data)
        self.truncated |= was_cut
        kept = self._held[stream] + kept
        end = whole_characters(kept) if self._is_text else len(kept)
        self._held[stream] = b"" if was_cut else kept[end:]
        self._append(stream, kept[:end])

    def _append(self, stream: int, data: bytes) -> None:
        if not data:
            return
        record = _HEADER.pack(stream, len(data)) + data
        try:
            written = os.pwrite(self._fd, record, self._size)
        except OSError:
            written = 0
        if written < len(record):  # The disk is full. The command matters more than its output.
            os.ftruncate(self._fd, self._size)
            self._bytes_left, self.truncated = dict.fromkeys(STREAMS, 0), True
            return
        self._size += written
        if time.monotonic() - self._notified_at > NOTIFY_SECONDS:
            self._notified_at = time.monotonic()
            self._notify()

    def close(self) -> None:
        for stream, rest in self._held.items():
            self._append(stream, rest)
        if self._size:
            os.fsync(self._fd)


class OutputReader:
    """Resumes where it last stopped, and never returns a record that is only half written."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = 0
        self.count = 0

    def records(self, wanted: Callable[[int, int], bool] = lambda *_: True) -> Iterator[Record]:
        """`wanted` takes a record's number and stream. Other records are skipped unread."""
        try:
            file = self._path.open("rb")
        except FileNotFoundError:
            return
        with file:
            size = os.fstat(file.fileno()).st_size
            while self._offset + _HEADER.size <= size:
                file.seek(self._offset)
                stream, length = _HEADER.unpack(file.read(_HEADER.size))
                if stream not in STREAMS or self._offset + _HEADER.size + length > size:
                    return
                self._offset += _HEADER.size + length
                self.count += 1
                if wanted(self.count, stream):
                    yield Record(self.count, stream, file.read(length))


def read_stream(path: Path, name: str) -> Generator[bytes, None, None]:
    for record in OutputReader(path).records(lambda _, stream: STREAMS[stream] == name):
        yield record.data


def heads(path: Path, limit: int) -> dict[int, bytes]:
    """Returns the first `limit` bytes of each stream, and one more byte if it goes on."""
    found = {stream: bytearray() for stream in STREAMS}
    for record in OutputReader(path).records(lambda _, stream: len(found[stream]) <= limit):
        found[record.stream] += record.data
    return {stream: bytes(data[: limit + 1]) for stream, data in found.items()}
