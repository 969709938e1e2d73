"""Opens things in a directory that hostile code may be changing at the same moment.

Every step goes from one descriptor to the next and follows no symlink, so nothing outside
the directory can be reached.
"""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from primitives import paths

# These errors mean that the container changed a name between two of our calls.
RACES = {errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EISDIR, errno.ENXIO, errno.EEXIST}

_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK  # Never wait for the other end of a FIFO.


class Opener:
    """Without root, it borrows the owner's rights that a mode withholds, until it is closed."""

    def __init__(self, rights: int) -> None:
        self._rights = 0 if os.geteuid() == 0 else rights
        self._borrowed: dict[int, tuple[int, int]] = {}

    def directory(
        self, name: bytes | Path, parent: int | None = None
    ) -> tuple[int, os.stat_result]:
        if not self._rights:
            fd = os.open(name, _DIRECTORY, dir_fd=parent)
            return fd, os.fstat(fd)
        handle = os.open(name, _DIRECTORY | os.O_PATH, dir_fd=parent)
        try:
            seen = os.fstat(handle)
            if seen.st_mode & self._rights != self._rights:
                os.chmod(_named(handle), stat.S_IMODE(seen.st_mode) | self._rights)
                self._borrowed.setdefault(seen.st_ino, (os.dup(handle), seen.st_mode))
            return os.open(b".", _DIRECTORY, dir_fd=handle), seen
        finally:
            os.close(handle)

    def file(self, name: bytes, parent: int) -> int:
        try:
            return os.open(name, _FILE, dir_fd=parent)
        except PermissionError:
            handle = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=parent)
        try:
            mode = os.fstat(handle).st_mode
            if not stat.S_ISREG(mode):
                raise OSError(errno.ENXIO, "no longer a file")
            os.chmod(_named(handle), stat.S_IMODE(mode) | stat.S_IRUSR)
            try:
                return os.open(_named(handle), os.O_RDONLY | os.O_NONBLOCK)
            finally:
                os.chmod(_named(handle), stat.S_IMODE(mode))
        finally:
            os.close(handle)

    def set_directory_mode(self, fd: int, mode: int) -> None:
        os.fchmod(fd, mode | self._rights)
        ino = os.fstat(fd).st_ino
        if ino in self._borrowed:
            self._borrowed[ino] = (self._borrowed[ino][0], mode)
        elif mode | self._rights != mode:
            self._borrowed[ino] = (os.dup(fd), mode)

    def close(self) -> None:
        for fd, mode in self._borrowed.values():
            with suppress(OSError):
                os.chmod(_named(fd), stat.S_IMODE(mode))
            os.close(fd)
        self._borrowed.clear()


@contextmanager
def open_directory(root: Path, path: bytes) -> Iterator[int]:
    fd = os.open(root, _DIRECTORY)
    try:
        for name in paths.parts(path):
            fd, parent = os.open(name, _DIRECTORY, dir_fd=fd), fd
            os.close(parent)
        yield fd
    finally:
        os.close(fd)


def _named(fd: int) -> str:
    return f"/proc/self/fd/{fd}"
