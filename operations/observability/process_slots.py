"""Each process that records metrics holds a numbered slot, by a lock.

A process that is started again takes a free slot and counts on in its files. So totals survive a
restart, and files do not pile up as they would under process ids.
"""

import itertools
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from django.conf import settings

from workspaces.store import locks

held: list[int] = []  # These descriptors hold this process's slot.


def folder() -> Path:
    return Path(settings.RUN_DIR, "metrics")


def _taken() -> list[Path]:
    return [path for path in folder().glob("*.lock") if locks.is_held(path)]


def acquire(process: str) -> int:
    """Returns the number of a free slot, which this process holds until it ends."""
    folder().mkdir(0o700, exist_ok=True)
    with locks.held(folder().with_suffix(".lock")):
        if not _taken():  # What is left may be another release's, or torn by a power cut.
            for path in folder().iterdir():
                path.unlink()
        numbers = itertools.count()
        while (fd := locks.acquire(folder() / f"{(n := next(numbers))}.lock", wait=False)) is None:
            pass
        held.append(fd)
        os.ftruncate(fd, 0)
        with suppress(OSError):  # A full disk must not keep the server from starting.
            os.write(fd, f"{process} {os.getpid()}".encode())
    return n


def holders() -> Iterator[tuple[str, int]]:
    """Yields the name and id of each living process."""
    for path in _taken():
        with suppress(ValueError):  # It is being written.
            process, pid = path.read_text().split()
            yield process, int(pid)
