"""Watches each directory of a volume, where there is no fanotify. It names no writer."""

import os
import struct
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from computerd import linux
from computerd.files.opener import RACES, open_directory
from computerd.files.watch import Event, Watch
from primitives import paths

ATTRIBUTES = 0x4
_CONTENT = 0x2 | ATTRIBUTES | 0x8  # The others are MODIFY and CLOSE_WRITE.
_ARRIVAL = 0x80 | 0x100  # These are MOVED_TO and CREATE.
_NAMES = _ARRIVAL | 0x40 | 0x200  # The others are MOVED_FROM and DELETE.
_OVERFLOW, _IGNORED, _ONLY_LINKED, _IS_DIRECTORY = 0x4000, 0x8000, 0x4000000, 0x40000000
_EVENT = struct.Struct("=iI4xI")

# It takes an event's mask and name.
IsOwnWrite = Callable[[int, bytes], bool]


class Inotify(Watch):
    is_complete = False

    def __init__(self, changes: Path, view: Path) -> None:
        super().__init__(linux.open_inotify())
        # Before Linux 6.5, a write through an overlay shows only in the overlay's directory.
        self._roots = list(dict.fromkeys((changes, view)))
        self._directories: dict[int, tuple[int, bytes]] = {}  # Each watch has an inode and a path.
        self._written: set[bytes] = set()
        self._is_own: IsOwnWrite | None = None

    def _listen(self) -> bool:
        return self._add(b"")

    def _add(self, top: bytes) -> bool:
        """A directory that is watched already learns its new path."""
        todo = [top]
        while todo:
            path = todo.pop()
            try:
                with ExitStack() as opened:
                    fds = [opened.enter_context(open_directory(root, path)) for root in self._roots]
                    for fd in fds:
                        number = linux.watch_directory(
                            self._fd, fd, _CONTENT | _NAMES | _ONLY_LINKED
                        )
                        self._directories[number] = os.fstat(fds[0]).st_ino, path
                    below = (e.name for e in os.scandir(fds[0]) if e.is_dir(follow_symlinks=False))
                    todo.extend(paths.join(path, os.fsencode(name)) for name in below)
            except OSError as error:
                if error.errno not in RACES:  # It is unreadable, or no more watches are allowed.
                    return False
        return True

    def _parse(self, data: bytes) -> int:
        start = 0
        while start < len(data):
            number, mask, size = _EVENT.unpack_from(data, start)
            start += _EVENT.size + size
            if mask & _OVERFLOW:
                self._stop_listening()
            elif mask & _IGNORED:
                self._directories.pop(number, None)
            elif self._events is not None and number in self._directories:
                self._add_event(
                    *self._directories[number], data[start - size : start].rstrip(b"\0"), mask
                )
        return len(data)

    def _add_event(self, ino: int, directory: bytes, name: bytes, mask: int) -> None:
        if name and mask & _IS_DIRECTORY and not mask & _NAMES:
            return  # Its own watch reports that too.
        if not (self._is_own and self._is_own(mask, name)):
            self._add_cause((ino, name), self._window)
        self._add_events([(ino, name)])
        if not mask & _IS_DIRECTORY and mask & _CONTENT:
            self._written.add(paths.join(directory, name))
        if mask & _IS_DIRECTORY and mask & _ARRIVAL and not self._add(paths.join(directory, name)):
            self._stop_listening()

    def events(self) -> set[Event] | None:
        """Adds the inodes that were written, which may have other names too."""
        events = super().events()
        with self._lock:
            written, self._written = self._written, set()
        root = os.fsencode(self._roots[0])
        for path in written:
            with suppress(OSError):
                if events is not None:
                    events.add((os.lstat(root + b"/" + path).st_ino, b""))
        return events

    @contextmanager
    def own_writes(self, is_own: IsOwnWrite) -> Iterator[None]:
        """Wraps the host's own writes, which count as nobody's."""
        with self._lock:
            self._read()
            self._is_own = is_own
        try:
            yield
        finally:
            with self._lock:
                self._read()
                self._is_own = None
