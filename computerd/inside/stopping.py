"""Pauses every process with SIGSTOP, where no freezer can."""

from __future__ import annotations

import os
import signal
import time
from contextlib import suppress

from . import processes

_PATIENCE_SECONDS = 2
_STOPPED = (b"T", b"t")
# One that waits for the disk, or for its child after vfork, stops before its next instruction.
_STILL = (*_STOPPED, b"D", b"Z", b"X")


def _is_still(pid: int) -> bool:
    with suppress(OSError, IndexError):
        threads = map(int, os.listdir(f"/proc/{pid}/task"))
        return all(processes.status(tid, f"/proc/{pid}/task")[0] in _STILL for tid in threads)
    return True


def _parents(pids: set[int]) -> dict[int, int]:
    """Leaves out a process that is stopped, or traced: its debugger would report the signal."""
    found = {}
    for pid in pids:
        with suppress(OSError, IndexError):
            lines = processes.read(pid, "status").split(b"\n")
            status = dict(line.split(b":\t", 1) for line in lines if b":\t" in line)
            if status[b"State"][:1] not in _STOPPED and status[b"TracerPid"] == b"0":
                found[pid] = int(status[b"PPid"])
    return found


def stop(stopped: list[int]) -> None:
    """Adds to the list, parents first. A shell then never sees that its child has stopped."""
    deadline, met = time.monotonic() + _PATIENCE_SECONDS, set(stopped)
    while (fresh := set(processes.pids()) - met) and time.monotonic() < deadline:
        met |= fresh
        parents = _parents(fresh)
        while level := [pid for pid, parent in parents.items() if parent not in parents]:
            processes.send(level, signal.SIGSTOP)
            stopped += level
            for pid in level:
                del parents[pid]
                while not _is_still(pid) and time.monotonic() < deadline:
                    time.sleep(0.0001)


def resume(stopped: list[int]) -> None:
    processes.send(reversed(stopped), signal.SIGCONT)
