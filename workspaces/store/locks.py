"""File locks as proof of life: the kernel drops one the moment its holder dies."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from primitives.errors import DeskhandError


def acquire(path: Path, *, wait: bool, shared: bool = False, is_folder: bool = False) -> int | None:
    """Returns a descriptor with the lock, or None if it is taken. A holder may unlink the file."""
    while True:
        fd = os.open(path, os.O_RDONLY if is_folder else os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(
                fd, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB)
            )
        except BlockingIOError:
            os.close(fd)
            return None
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(fd), path.stat()):
                return fd
        os.close(fd)


@contextmanager
def held(path: Path, *, wait: bool = True, shared: bool = False) -> Iterator[bool]:
    fd = acquire(path, wait=wait, shared=shared)
    try:
        yield fd is not None
    finally:
        if fd is not None:
            os.close(fd)


def acquire_within(path: Path, seconds: float, **how: bool) -> int | None:
    deadline, pause = time.monotonic() + seconds, 0.001
    while (fd := acquire(path, wait=False, **how)) is None and time.monotonic() < deadline:
        time.sleep(pause := min(pause * 1.2, 0.02))
    return fd


@contextmanager
def held_within(path: Path, seconds: float, if_busy: str, **how: bool) -> Iterator[None]:
    """Raises EBUSY, with the message `if_busy`, unless it gets the lock in time."""
    if (fd := acquire_within(path, seconds, **how)) is None:
        raise DeskhandError("EBUSY", if_busy)
    try:
        yield
    finally:
        os.close(fd)


def is_held(path: Path) -> bool:
    """Probes with a shared lock, so that two probes do not take each other for the holder."""
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False
