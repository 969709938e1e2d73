"""Which inodes and names of a scratch disk have changed, as fanotify tells it.

Unlike inotify it names the inode, so it also reports a write through a link that has since gone.
"""

import fcntl
import logging
import os
import struct
import termios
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


class Overflow(Exception):
    """Events were lost."""


class Watch:
    def __init__(self, disk: Path) -> None:
        self._fd = linux.watch_file_system(disk, _CONTENT | _NAMES | _ON_DIRECTORIES)

    def events(self) -> Iterator[tuple[int, bytes]]:
        """An inode that has changed, or a directory and a name that now means something else.
        It has an end even while they keep coming."""
        (waiting,) = struct.unpack("i", fcntl.ioctl(self._fd, termios.FIONREAD, bytes(4)))
        while waiting > 0:  # Some kernels count only each event's fixed part.
            try:
                data, start = os.read(self._fd, 1 << 16), 0
            except BlockingIOError:
                return
            while start < len(data):
                length, fixed, mask = _EVENT.unpack_from(data, start)
                yield from _subjects(mask, data[start + fixed : start + length])
                start, waiting = start + length, waiting - fixed

    def close(self) -> None:
        os.close(self._fd)


def _subjects(mask: int, records: bytes) -> Iterator[tuple[int, bytes]]:
    if mask & _OVERFLOW:
        raise Overflow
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
    with suppress(OSError, Overflow), (probe := view / ".deskhand-probe").open("xb", 0) as file:
        try:
            list(watch.events())
            file.write(b"1")
            if ((changes / probe.name).stat().st_ino, b"") in watch.events():
                return watch
        finally:
            probe.unlink()
    watch.close()
    return None
