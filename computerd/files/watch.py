"""Which inodes and names of a scratch disk have changed, as fanotify tells it.

Unlike inotify it names the inode, so it also reports a write through a link that has since gone.
"""

import fcntl
import logging
import os
import select
import struct
import termios
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from computerd import linux

log = logging.getLogger(__name__)

# MODIFY, ATTRIB, MOVE_SELF, and CLOSE_WRITE, which is all that follows a mapping's writes.
_CONTENT = 0x2 | 0x4 | 0x800 | 0x8
_NAMES = 0x40 | 0x80 | 0x100 | 0x200  # MOVED_FROM, MOVED_TO, CREATE and DELETE.
_OVERFLOW, _ON_DIRECTORIES = 0x4000, 0x40000000
_WITH_NAME = 2
_EVENT = struct.Struct("=I2xHQ")
_RECORD = struct.Struct("=BxH8xI4xI")  # An ext4 handle starts with the inode's number.
_HANDLE_AT = 20
LEAST_PATIENCE = 1000
# The reader is outside the container's limits, so it takes at most a quarter of a core.
_PAUSE_SECONDS, _PAUSE_FACTOR = 0.005, 3

# An inode that has changed, or a directory and a name that now means something else.
Event = tuple[int, bytes]


class Watch:
    def __init__(self, disk: Path) -> None:
        self.patience = LEAST_PATIENCE  # After so many events it stops listening.
        self._disk, self._fd = disk, linux.open_fanotify()
        self._heard: set[Event] | None = None  # None while it is not listening.
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._wake, self._waker = os.pipe()
        self._thread = threading.Thread(target=self._keep_reading, daemon=True)

    def keep_up(self) -> None:
        """The kernel compares each event with those that wait, which doubled the time of a
        large `tar -x`."""
        self._thread.start()

    def _keep_reading(self) -> None:
        pause = 0.0
        while not self._closed.wait(max(pause, _PAUSE_SECONDS)):
            select.select([self._fd, self._wake], [], [])
            with self._lock:
                began = time.thread_time()
                self._read()
            pause = _PAUSE_FACTOR * (time.thread_time() - began)

    def _read(self) -> None:
        """It has an end even while they keep coming."""
        (waiting,) = struct.unpack("i", fcntl.ioctl(self._fd, termios.FIONREAD, bytes(4)))
        with suppress(BlockingIOError):
            while waiting > 0:  # Some kernels count only each event's fixed part.
                data, start = os.read(self._fd, 1 << 16), 0
                while start < len(data):
                    length, fixed, mask = _EVENT.unpack_from(data, start)
                    self._hear(mask, data[start + fixed : start + length])
                    start, waiting = start + length, waiting - fixed

    def _hear(self, mask: int, records: bytes) -> None:
        if self._heard is None:
            return
        self._heard.update(_subjects(mask, records))
        if mask & _OVERFLOW or len(self._heard) > self.patience:
            self._heard = None
            linux.watch_file_system(self._fd, self._disk, 0)

    def events(self) -> set[Event] | None:
        """All since the last call, or None if any were lost."""
        with self._lock:
            self._read()
            if self._heard is None:
                linux.watch_file_system(self._fd, self._disk, _CONTENT | _NAMES | _ON_DIRECTORIES)
            heard, self._heard = self._heard, set()
        return heard

    def close(self) -> None:
        self._closed.set()
        os.write(self._waker, b"1")
        if self._thread.ident:
            self._thread.join()
        for fd in (self._fd, self._wake, self._waker):
            os.close(fd)


def _subjects(mask: int, records: bytes) -> Iterator[Event]:
    while records:
        kind, size, handle_size, ino = _RECORD.unpack_from(records)
        if kind == _WITH_NAME and mask & _NAMES:
            yield ino, records[_HANDLE_AT + handle_size : size].partition(b"\0")[0]
        elif kind != _WITH_NAME or mask & _ON_DIRECTORIES:
            yield ino, b""
        records = records[size:]


def start(disk: Path, view: Path, changes: Path) -> Watch | None:
    """Only if it sees a write through `view`, which on an overlay takes Linux 6.5."""
    try:
        watch = Watch(disk)
    except OSError as error:
        log.info("Every capture will scan all changed files: %s", error)
        return None
    with suppress(OSError), (probe := view / ".deskhand-probe").open("xb", 0) as file:
        try:
            watch.events()
            file.write(b"1")
            if ((changes / probe.name).stat().st_ino, b"") in (watch.events() or ()):
                return watch
        finally:
            probe.unlink()
    log.info("Every capture will scan all changed files: fanotify does not report their writes")
    watch.close()
    return None
