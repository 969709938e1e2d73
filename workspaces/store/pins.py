"""Which revisions are being read. A reader locks one byte of a file, at its revision's number.

The locks belong to a descriptor, so they cost no write, and end with the process that holds them.
"""

import fcntl
import os
import struct
from pathlib import Path

_HAS_RANGES = hasattr(fcntl, "F_OFD_SETLK")  # Without them, any reader keeps every revision.
_WHOLE = {fcntl.F_RDLCK: fcntl.LOCK_SH, fcntl.F_WRLCK: fcntl.LOCK_EX, fcntl.F_UNLCK: fcntl.LOCK_UN}


class Pins:
    def __init__(self, store: Path) -> None:
        self._path = store.with_name(f"{store.name}-pins")
        self._fd: int | None = None
        self._held: set[int] = set()

    def _lock(self, kind: int, start: int, count: int, *, wait: bool = True) -> None:
        if self._fd is None:
            self._fd = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
        if _HAS_RANGES:
            command = fcntl.F_OFD_SETLKW if wait else fcntl.F_OFD_SETLK
            fcntl.fcntl(self._fd, command, struct.pack("hhqqi0q", kind, 0, start, count, 0))
        elif kind != fcntl.F_UNLCK or not count:
            fcntl.flock(self._fd, _WHOLE[kind] | (0 if wait else fcntl.LOCK_NB))

    def pin(self, number: int) -> bool:
        """Says whether the pin is new. Only a revision that is still there afterwards is safe."""
        if number in self._held:
            return False
        self._lock(fcntl.F_RDLCK, number, 1)
        self._held.add(number)
        return True

    def keep_only(self, *numbers: int) -> None:
        if self._held and not numbers:
            self._lock(fcntl.F_UNLCK, 0, 0)
        for number in self._held - {*numbers} if numbers else ():
            self._lock(fcntl.F_UNLCK, number, 1)
        self._held &= {*numbers}

    def claim(self, number: int) -> bool:
        """Shuts readers out until `close`, unless one is there."""
        try:
            self._lock(fcntl.F_WRLCK, number, 1, wait=False)
        except BlockingIOError:
            return False
        return True

    def is_free(self, number: int) -> bool:
        """Says whether no reader is there at this moment. It lets go of every other lock too."""
        is_free = self.claim(number)
        self._lock(fcntl.F_UNLCK, 0, 0)
        return is_free

    def close(self) -> None:
        if self._fd is not None:
            self._lock(fcntl.F_UNLCK, 0, 0)  # A child that is being forked has the descriptor too.
            os.close(self._fd)
        self._fd = None
        self._held.clear()
