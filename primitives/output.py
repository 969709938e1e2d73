"""An execution's output on disk: numbered records, each a stream's number and its bytes.

A command's output goes to one append-only file, which keeps the start. What has no end in sight
goes to the *log*, which keeps the newest: that is the output of a background execution, a terminal,
or the jobs that a command left. The log is a folder of segments, each named by the number of its
first record. Its records also have a time, for replay.
"""

import codecs
import os
import struct
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

STREAMS = {1: "stdout", 2: "stderr"}
RESIZE = 3  # Such a record holds a terminal's new size, as COLSxROWS.
LOCK = "lock"  # This file in a log is locked for as long as the log may grow.
_HEADER = struct.Struct("!BI")
_LOG_HEADER = struct.Struct("!BIQ")
_SEGMENTS = 64
_LEAST_SEGMENT_BYTES = 4096


class Record(NamedTuple):
    number: int
    stream: int
    data: bytes
    ms: int = 0  # It counts from the command's start.


def whole_characters(data: bytes) -> int:
    """Returns how many bytes come before an unfinished UTF-8 character at the end."""
    tail = data[-3:]
    return len(data) - len(tail) + codecs.utf_8_decode(tail, "ignore", False)[1]


def log_of(path: Path) -> Path:
    return path.with_suffix(".log")


class OutputWriter:
    """Text is cut only between characters, so that any record decodes by itself."""

    def __init__(self, fd: int, limit: int, is_text: bool, on_append: Callable[[], None]) -> None:
        self.truncated = False
        self.count = 0
        self._fd = fd
        self._bytes_left = dict.fromkeys(STREAMS, limit)
        self._held = dict.fromkeys(STREAMS, b"")
        self._is_text = is_text
        self._on_append = on_append
        self._size = 0

    def write(self, stream: int, data: bytes) -> None:
        kept = data[: self._bytes_left[stream]]
        self._bytes_left[stream] -= len(kept)
        was_cut = len(kept) < len(data)
        self.truncated |= was_cut
        kept = self._held[stream] + kept
        end = whole_characters(kept) if self._is_text else len(kept)
        self._held[stream] = b"" if was_cut else kept[end:]
        if end:
            self._append(stream, kept[:end])

    def _append(self, stream: int, data: bytes) -> None:
        if not self._store(_HEADER.pack(stream, len(data)) + data):
            self._bytes_left = dict.fromkeys(STREAMS, 0)

    def _store(self, record: bytes) -> bool:
        try:
            written = os.pwrite(self._fd, record, self._size)
        except OSError:
            written = 0
        if written < len(record):  # The disk is full. The command matters more than its output.
            os.ftruncate(self._fd, self._size)
            self.truncated = True
            return False
        self._size += written
        self.count += 1
        self._on_append()
        return True

    def flush(self) -> None:
        for stream, rest in self._held.items():
            if rest:
                self._held[stream] = b""
                self._append(stream, rest)

    def sync(self) -> None:
        if self._size:
            os.fsync(self._fd)


class LogWriter(OutputWriter):
    """Keeps the newest `limit` bytes. If its folder is deleted, it keeps nothing more."""

    def __init__(
        self, folder: Path, limit: int, is_text: bool, on_append: Callable[[], None], count: int = 0
    ) -> None:
        super().__init__(-1, 1 << 62, is_text, on_append)
        self.count = count
        self._folder, self._limit = folder, limit
        self._segment_bytes = max(limit // _SEGMENTS, _LEAST_SEGMENT_BYTES)
        self._full: deque[tuple[int, int]] = deque()  # Each has a first number and a size.
        self._first = 0
        self._began = time.monotonic()
        self._terminal_size = b""

    def resize(self, cols: int, rows: int) -> None:
        if (size := b"%dx%d" % (cols, rows)) != self._terminal_size:
            self._append(RESIZE, size)
            self._terminal_size = size

    def _append(self, stream: int, data: bytes) -> None:
        ms = round((time.monotonic() - self._began) * 1000)
        if self._fd < 0 or self._size >= self._segment_bytes:
            try:
                self._begin_segment()
            except OSError:
                self.truncated = True
                return
            if size := self._terminal_size:  # A replay may have to start at this segment.
                self._store(_LOG_HEADER.pack(RESIZE, len(size), ms) + size)
        self._store(_LOG_HEADER.pack(stream, len(data), ms) + data)

    def _begin_segment(self) -> None:
        fd = os.open(self._folder / str(self.count + 1), os.O_WRONLY | os.O_CREAT, 0o600)
        if self._fd >= 0:
            os.close(self._fd)
            self._full.append((self._first, self._size))
        self._fd, self._first, self._size = fd, self.count + 1, 0
        while (
            self._full and sum(size for _, size in self._full) + self._segment_bytes > self._limit
        ):
            (self._folder / str(self._full.popleft()[0])).unlink(missing_ok=True)

    def close(self) -> None:
        self.flush()
        if self._fd >= 0:
            os.close(self._fd)
        self._fd, self._size = -1, 0


def _segments(path: Path) -> list[int]:
    try:
        return sorted(int(name) for name in os.listdir(log_of(path)) if name.isdigit())
    except FileNotFoundError:
        return []


class OutputReader:
    """Resumes where it last stopped, and never returns a record that is only half written."""

    def __init__(self, path: Path, after: int = 0) -> None:
        """It starts behind the record with the number `after`."""
        self.count = 0
        self.has_gap = False  # The log had dropped records that it was to read.
        self._path, self._after = path, after
        self._first = 0  # This names the segment that it is in. 0 is the file before the log.
        self._offset = 0

    @property
    def is_in_log(self) -> bool:
        return bool(self._first)

    def records(self, wanted: Callable[[int, int], bool] = lambda *_: True) -> Iterator[Record]:
        """`wanted` takes a record's stream and size. Other records are skipped unread."""
        # The list comes first, since a file is complete once a later one exists.
        firsts = [first for first in (0, *_segments(self._path)) if first >= self._first]
        for first, following in zip(firsts, [*firsts[1:], None], strict=False):
            if following and following <= self._after + 1:
                continue
            if first != self._first:
                self.has_gap |= first > max(self.count, self._after) + 1
                self._first, self._offset, self.count = first, 0, first - 1
            with suppress(FileNotFoundError):
                yield from self._read(wanted)

    def printed(self) -> Iterator[Record]:
        """Leaves out a terminal's changes of size."""
        return self.records(lambda stream, _: stream in STREAMS)

    def _read(self, wanted: Callable[[int, int], bool]) -> Iterator[Record]:
        header = _LOG_HEADER if self._first else _HEADER
        path = log_of(self._path) / str(self._first) if self._first else self._path
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            while self._offset + header.size <= size:
                file.seek(self._offset)
                stream, length, *ms = header.unpack(file.read(header.size))
                if not 0 < stream <= RESIZE or self._offset + header.size + length > size:
                    return
                self._offset += header.size + length
                self.count += 1
                if self.count > self._after and wanted(stream, length):
                    yield Record(self.count, stream, file.read(length), *ms)


def tail_start(path: Path, size: int, streams: tuple[int, ...] = (1, 2)) -> tuple[int, int]:
    """Finds the last `size` bytes of the streams. Returns the number of the record before them, and
    how many bytes of the next one to leave out. It reads no more segments than it must."""
    end = None
    for first in reversed([1, *_segments(path)]):
        reader, total = OutputReader(path, first - 1), 0
        last = deque[tuple[int, int]]()
        for record in reader.records():
            if end and record.number >= end:
                break
            if record.stream in streams:
                last.append((record.number, len(record.data)))
                total += len(record.data)
                while len(last) > 1 and total - last[0][1] >= size:
                    total -= last.popleft()[1]
        if last and total >= size:
            return last[0][0] - 1, total - size
        size, end = size - total, first
    return 0, 0


def size_at(path: Path, after: int) -> bytes | None:
    """Returns the size that a terminal had at a record. Each segment begins with one."""
    first = max((first for first in _segments(path) if first <= after), default=1)
    sizes = OutputReader(path, first - 1).records(lambda stream, _: stream == RESIZE)
    before = takewhile(lambda record: record.number <= after, sizes)
    return next((record.data for record in deque(before, maxlen=1)), None)
