"""Learns from the kernel which inodes and names of a volume have changed, and when."""

import fcntl
import os
import select
import struct
import termios
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

LEAST_EVENT_LIMIT = 1000
_MOST_CAUSES = 1_000_000
_PAUSE_SECONDS = 0.005
# The reader is outside the container's limits, so it takes at most a quarter of a core. It may
# take half while it tracks causes, since a full queue would lose them all.
_PAUSE_FACTOR, _PAUSE_FACTOR_FOR_CAUSES = 3, 1

# An event is an inode that has changed, or a directory and a name in it that has.
Event = tuple[int, bytes]


@dataclass(eq=False)
class Window:
    """Something was written within this time, by the monotonic clock."""

    start: float
    end: float = 0
    has_exited: bool = False  # The process that wrote it was gone by the end.


# A cause is a command's mark, the time when the event happened, or None for anyone.
Cause = int | Window | None
Causes = dict[Event, set[Cause]]
# Among an inode's causes, this says that earlier ones were about a deleted file of that number.
REUSED = Window(0)


class Watch(ABC):
    def __init__(self, fd: int) -> None:
        self.event_limit = LEAST_EVENT_LIMIT  # After so many events it stops listening.
        self._fd = fd
        self._events: set[Event] | None = None  # It is None while nothing listens.
        self._wants_causes = False
        self._causes: Causes | None = None  # It is None if any are missing.
        self._drained = time.monotonic()
        self._window, self._exit_window = Window(0), Window(0)
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._wake, self._waker = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._thread = threading.Thread(target=self._keep_reading, daemon=True)

    @abstractmethod
    def _listen(self) -> bool:
        """Says whether it will now report every change."""

    @abstractmethod
    def _parse(self, data: bytes) -> int:
        """Adds each event in the data, and returns at most what FIONREAD counted for them."""

    def may_have_missed(self, is_still: bool) -> bool:
        """Says whether a file may have been written with no event. The caller then checks each
        one, and says whether every process has ended."""
        return False

    def _stop_listening(self) -> None:
        self._events = self._causes = None

    def start_reading(self) -> None:
        """Keeps the queue short. The kernel compares each event with those that wait, which doubled
        the time of a large `tar -x`."""
        self._thread.start()

    def _keep_reading(self) -> None:
        pause = 0.0
        while not self._closed.wait(pause if self._wants_causes else max(pause, _PAUSE_SECONDS)):
            # Finding the queue empty narrows the window of the next event.
            seconds = _PAUSE_SECONDS if self._wants_causes else None
            if self._wake in select.select([self._fd, self._wake], [], [], seconds)[0]:
                os.read(self._wake, 4096)
            with self._lock:
                began = time.thread_time()
                self._read()
            factor = _PAUSE_FACTOR_FOR_CAUSES if self._wants_causes else _PAUSE_FACTOR
            pause = factor * (time.thread_time() - began)

    def _read(self) -> None:
        """Reads only what was waiting, so that it ends even while events keep coming."""
        self._window = Window(self._drained)
        self._exit_window = Window(self._drained, has_exited=True)
        self._drained = time.monotonic()
        (waiting,) = struct.unpack("i", fcntl.ioctl(self._fd, termios.FIONREAD, bytes(4)))
        with suppress(BlockingIOError):
            while waiting > 0:
                waiting -= self._parse(os.read(self._fd, 1 << 16))
        self._window.end = self._exit_window.end = time.monotonic()

    def _add_events(self, events: Iterable[Event]) -> None:
        if self._events is not None:
            self._events.update(events)
            if len(self._events) > (_MOST_CAUSES if self._wants_causes else self.event_limit):
                self._stop_listening()

    def _add_cause(self, event: Event, cause: Cause) -> None:
        if self._causes is not None:
            self._causes.setdefault(event, set()).add(cause)

    def events(self) -> set[Event] | None:
        """Returns all since the last call, or None if any were lost."""
        with self._lock:
            self._read()
            events = self._events
            self._events = set() if events is not None or self._listen() else None
        return events

    def has_events(self) -> bool:
        with self._lock:
            self._read()
            return bool(self._events)

    def track_causes(self, is_wanted: bool) -> None:
        with self._lock:
            self._wants_causes, self._causes = is_wanted, None
        with suppress(BlockingIOError):
            os.write(self._waker, b"1")

    def causes(self) -> Causes | None:
        """Returns all since the last call, or None if any were lost."""
        with self._lock:
            self._read()
            found = self._causes
            self._causes = {} if self._wants_causes and self._events is not None else None
        return found

    def close(self) -> None:
        self._closed.set()
        self.track_causes(False)
        if self._thread.ident:
            self._thread.join()
        for fd in (self._fd, self._wake, self._waker):
            os.close(fd)
