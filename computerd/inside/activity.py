"""Notes when each command's processes run. One that was asleep cannot have written a file."""

from __future__ import annotations

import signal
import time
from contextlib import suppress
from typing import Any, NamedTuple

from . import processes

_PERIOD_SECONDS = 0.004
_QUIET_PERIOD_SECONDS = 0.1
_QUIET_SHARE = 0.05  # The longer nothing has run, the less often it looks.
_MOST_SPANS = 5000
_PAUSE_FACTOR = 10  # With very many processes, it samples less often.


class _Seen(NamedTuple):
    mark: int | None
    cpu_ns: int = -1
    child_faults: int = -1  # It grows whenever the process reaps a child.


def _cpu_ns(pid: int) -> int:
    """The clock's id is what clock_getcpuclockid(3) would give."""
    return time.clock_gettime_ns(~pid << 3 | 2)


class Activity:
    def __init__(self, readers: set[int]) -> None:
        """`readers` are the agent's own processes that write nothing."""
        self._readers = readers
        self._seen: dict[int, _Seen] = {}
        self._spans: list[list[Any]] = []
        self._began = self._last_ran = self.due = 0.0
        self.sample()
        self._spans.clear()

    def add(self, pid: int, mark: int) -> None:
        """Notes a new process, which may be gone again before the next sample."""
        self._seen[pid] = _Seen(mark)
        self.due = 0

    def sample(self) -> None:
        began, cpu = time.monotonic(), time.process_time()
        before, self._seen = self._seen, {}
        ran: set[int | None] = set()
        forked: set[int | None] = set()  # One of its processes began or ended.
        for pid in set(processes.pids()) - self._readers:
            with suppress(OSError, IndexError):
                was, cpu_ns = before.get(pid), _cpu_ns(pid)
                if was is None or was.cpu_ns != cpu_ns:
                    status = processes.status(pid)
                    now = _Seen(processes.mark_of(pid), cpu_ns, int(status[8]))
                    ran.add(now.mark)
                    reaps_unseen = int(status[30]) >> (signal.SIGCHLD - 1) & 1
                    if was is None or was.child_faults != now.child_faults or reaps_unseen:
                        forked.add(now.mark)
                    was = now
                self._seen[pid] = was
        forked.update(before[pid].mark for pid in before.keys() - self._seen.keys())
        ended = time.monotonic()
        if len(self._spans) == _MOST_SPANS:  # The host is busy. One long span serves for them all.
            marks = list({mark for span in self._spans for mark in span[2]})
            self._spans = [[self._spans[0][0], self._spans[-1][1], marks, marks]]
        if ran or forked:
            self._spans.append([self._began, ended, list(ran | forked), list(forked)])
            self._last_ran = ended
        self._began = began
        quiet = min(_QUIET_SHARE * (ended - self._last_ran), _QUIET_PERIOD_SECONDS)
        self.due = ended + max(_PERIOD_SECONDS, quiet, _PAUSE_FACTOR * (time.process_time() - cpu))

    def take(self) -> list[list[Any]]:
        """Returns each span's start and end, the marks that ran in it, and those that forked."""
        self.sample()
        spans, self._spans = self._spans, []
        return spans
