"""Watches each directory of a volume, where there is no fanotify. It names no writer.

It reports names, so it misses a write through a hard link that is removed, or that lies in a
directory too new to be watched. After any removal or new directory, it therefore asks for a
check of each file's times, until no process is left that could still have such a link open.
"""

import errno
import os
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from computerd import linux
from computerd.files.opener import RACES, open_directory
from computerd.files.watch import Event, Watch
from primitives import paths

ATTRIBUTES = 0x4
_CONTENT = 0x2 | ATTRIBUTES | 0x8  # The others are MODIFY and CLOSE_WRITE.
_ARRIVAL = 0x80 | 0x100  # These are MOVED_TO and CREATE.
_REMOVAL = 0x40 | 0x80 | 0x200  # These are MOVED_FROM, MOVED_TO, which may replace, and DELETE.
_NAMES = _ARRIVAL | _REMOVAL
_OVERFLOW, _IGNORED, _ONLY_LINKED, _IS_DIRECTORY = 0x4000, 0x8000, 0x4000000, 0x40000000
_MOST_WATCHES = Path("/proc/sys/fs/inotify/max_user_watches")
_EVENT = struct.Struct("=iI4xI")

# It takes an event's mask and name.
IsOwnWrite = Callable[[int, bytes], bool]


class Inotify(Watch):
    def __init__(self, changes: Path, view: Path) -> None:
        super().__init__(linux.open_inotify())
        # Before Linux 6.5, a write through an overlay shows only in the overlay's directory.
        self._roots = list(dict.fromkeys((changes, view)))
        self._directories: dict[int, tuple[int, bytes]] = {}  # Each watch has an inode and a path.
        self._written: set[bytes] = set()
        self._is_own: IsOwnWrite | None = None
        self._may_have_missed = True
        self._count = 0
        self._most = int(_MOST_WATCHES.read_text()) // 4  # The user's other programs need some.

    def begin(self, directories: Sequence[bytes] | None) -> bool:
        """Call it while nothing runs and all is known, with every directory if those are at hand.
        Says whether it now listens."""
        with self._lock:
            self._read()
            if not (self._add([*directories], is_all=True) if directories else self._listen()):
                return False
            self._events, self._may_have_missed = set(), False
            return True

    def may_have_missed(self, is_still: bool) -> bool:
        with self._lock:
            self._read()
            answer = self._may_have_missed
            self._may_have_missed &= not is_still
        return answer

    def count(self) -> int | None:
        """Returns a number that grows with all but the host's own writes, or None if it cannot."""
        with self._lock:
            self._read()
            return None if self._events is None else self._count

    def _listen(self) -> bool:
        return self._add([b""])

    def _stop_listening(self) -> None:
        super()._stop_listening()
        self._may_have_missed = True
        self._count += 1

    def _add(self, todo: list[bytes], *, is_all: bool = False) -> bool:
        """A directory that is watched already learns its new path."""
        while todo:
            if len(self._directories) >= self._most:
                self._give_up()
                return False
            path = todo.pop()
            try:
                with ExitStack() as opened:
                    fds = [opened.enter_context(open_directory(root, path)) for root in self._roots]
                    for fd in fds:
                        number = linux.watch_directory(
                            self._fd, fd, _CONTENT | _NAMES | _ONLY_LINKED
                        )
                        self._directories[number] = os.fstat(fds[0]).st_ino, path
                    listed = () if is_all else os.scandir(fds[0])
                    below = (entry.name for entry in listed if entry.is_dir(follow_symlinks=False))
                    todo.extend(paths.join(path, os.fsencode(name)) for name in below)
            except OSError as error:
                if error.errno == errno.ENOSPC:  # The user has no watches left.
                    self._give_up()
                if error.errno not in RACES:
                    return False
        return True

    def _give_up(self) -> None:
        """Hands back every watch, and takes none again."""
        self._most = 0
        while self._directories:
            linux.unwatch_directory(self._fd, self._directories.popitem()[0])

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
            self._count += 1
        self._add_events([(ino, name)])
        if not mask & _IS_DIRECTORY and mask & (_CONTENT | _ARRIVAL):
            self._written.add(paths.join(directory, name))
        is_new_directory = bool(mask & _IS_DIRECTORY and mask & _ARRIVAL)
        self._may_have_missed |= is_new_directory or bool(mask & _REMOVAL)
        if is_new_directory and not self._add([paths.join(directory, name)]):
            self._stop_listening()

    def events(self) -> set[Event] | None:
        """Adds the inodes that were written or linked, which may have other names too."""
        events = super().events()
        with self._lock:
            written, self._written = self._written, set()
        root = os.fsencode(self._roots[0])
        if events is not None:
            for path in written:
                try:
                    events.add((os.lstat(root + b"/" + path).st_ino, b""))
                except OSError as error:
                    if error.errno not in RACES:  # Only a scan can get there.
                        return None
        return events

    @contextmanager
    def own_writes(self, is_own: IsOwnWrite, is_alone: bool) -> Iterator[None]:
        """Wraps the host's own writes, which count as nobody's. It `is_alone` if nothing runs."""
        with self._lock:
            self._read()
            self._is_own, had_missed = is_own, self._may_have_missed
        try:
            yield
        finally:
            with self._lock:
                self._read()
                self._is_own = None
                if is_alone and self._events is not None:
                    self._may_have_missed = had_missed
