"""Finds the processes that belong to a command, and pauses or ends them."""

from __future__ import annotations

import os
import resource
import signal
import socket
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

# A process's *mark* is the number of the command that it came from, kept in this limit. Linux
# ignores the limit but hands it down, across setsid, double forks and `env -i`. So a kill finds
# descendants that left the session, with no extra process or privilege.
_RLIMIT_LOCKS = 10
MARK_BASE = 1_000_000_000
# Each command's bash starts with this. The score keeps the OOM killer off the agent.
PRELUDE = "{ echo 1000 >/proc/self/oom_score_adj; } 2>/dev/null; "
SUBSHELL = "bash (a part of the script)"
_WAIT_SECONDS = 2
_STOPPED = (b"T", b"t")
# A process that waits for the disk, or for its child after vfork, stops before it runs again.
_STILL = (*_STOPPED, b"D", b"Z", b"X")


class Process(NamedTuple):
    pid: int
    parent: int
    session: int
    command: int | None
    zombie: bool


def mark_children(command: int) -> None:
    with suppress(ValueError, OSError):
        hard = resource.getrlimit(_RLIMIT_LOCKS)[1]
        resource.setrlimit(_RLIMIT_LOCKS, (MARK_BASE + command, hard))


def fork_helper(serve: Callable[[socket.socket], None]) -> tuple[int, int]:
    """Returns the new process's id, and a socket to it."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        if pid := os.fork():
            return pid, ours.detach()
        try:
            signal.set_wakeup_fd(-1)
            mark_children(0)  # It would otherwise pass for the latest command's.
            os.closerange(3, theirs.fileno())
            os.closerange(theirs.fileno() + 1, os.sysconf("SC_OPEN_MAX"))
            serve(theirs)
        finally:
            os._exit(0)


def read(pid: int, name: str, proc: str = "/proc") -> bytes:
    with open(f"{proc}/{pid}/{name}", "rb", buffering=0) as file:
        return file.read(16384)


def pids(proc: str = "/proc") -> list[int]:
    return [int(name) for name in os.listdir(proc) if name.isdigit() and name != "1"]


def status(pid: int, proc: str = "/proc") -> list[bytes]:
    """Returns the fields of its `stat`, from the state on."""
    return read(pid, "stat", proc).rpartition(b")")[2].split()


def mark_of(pid: int, proc: str = "/proc") -> int | None:
    limit = read(pid, "limits", proc).partition(b"Max file locks")[2].split()
    if not limit:
        raise ProcessLookupError(pid)
    return int(limit[0]) - MARK_BASE if limit[0].isdigit() else None


def table() -> list[Process]:
    found = []
    for pid in pids():
        with suppress(OSError, IndexError):
            fields = status(pid)
            # A dead main thread shows as a zombie while its other threads run on.
            zombie = fields[0] == b"Z" and int(fields[17]) < 2
            found.append(Process(pid, int(fields[1]), int(fields[3]), mark_of(pid), zombie))
    return found


def command_line(pid: int, proc: str = "/proc") -> str:
    try:
        raw = read(pid, "cmdline", proc).replace(b"\0", b" ").strip() or read(pid, "comm", proc)
    except OSError:
        return ""
    line = raw.strip()[:500].decode(errors="replace")
    return SUBSHELL if line.startswith(f"bash -c {PRELUDE}") else line


class ProcessTree:
    """The tree has chosen processes and their descendants, even after those are orphaned."""

    def __init__(self, chosen: Callable[[Process], bool]) -> None:
        self._chosen = chosen
        self._known: set[int] = set()

    def living(self) -> set[int]:
        everything = [process for process in table() if not process.zombie]
        found = {p.pid for p in everything if p.pid in self._known or self._chosen(p)}
        while more := {p.pid for p in everything if p.parent in found} - found:
            found |= more
        self._known = found
        return found

    def signal(self, number: int) -> None:
        if number == signal.SIGKILL:
            # They are stopped first, or a fork bomb would replace each one that dies.
            stopped: set[int] = set()
            while running := self.living() - stopped:
                send(running, signal.SIGSTOP)
                stopped |= running
        send(self.living(), number)


def send(targets: Iterable[int], number: int) -> None:
    for pid in targets:
        with suppress(OSError):
            os.kill(pid, number)


def _is_still(pid: int) -> bool:
    with suppress(OSError, IndexError):
        threads = map(int, os.listdir(f"/proc/{pid}/task"))
        return all(status(tid, f"/proc/{pid}/task")[0] in _STILL for tid in threads)
    return True


def _parents(among: set[int]) -> dict[int, int]:
    """Leaves out a process that is stopped, or traced: its debugger would report the signal."""
    found = {}
    for pid in among:
        with suppress(OSError, IndexError):
            lines = read(pid, "status").split(b"\n")
            fields = dict(line.split(b":\t", 1) for line in lines if b":\t" in line)
            if fields[b"State"][:1] not in _STOPPED and fields[b"TracerPid"] == b"0":
                found[pid] = int(fields[b"PPid"])
    return found


def pause(stopped: list[int], spared: set[int]) -> None:
    """Sends SIGSTOP where there is no freezer, and adds to the list. Parents go first, so that a
    shell never sees that its child has stopped."""
    deadline, met = time.monotonic() + _WAIT_SECONDS, spared.union(stopped)
    while (fresh := set(pids()) - met) and time.monotonic() < deadline:
        met |= fresh
        parents = _parents(fresh)
        while level := [pid for pid, parent in parents.items() if parent not in parents]:
            send(level, signal.SIGSTOP)
            stopped += level
            for pid in level:
                del parents[pid]
                while not _is_still(pid) and time.monotonic() < deadline:
                    time.sleep(0.0001)
