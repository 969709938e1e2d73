"""Which processes belong to a command, and ending them all."""

from __future__ import annotations

import os
import resource
import signal
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

# Linux ignores this limit but hands it down, across setsid, double forks and `env -i`.
# Its value marks the command that a process came from.
_RLIMIT_LOCKS = 10
MARK_BASE = 1_000_000_000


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


def _read(pid: int, name: str) -> bytes:
    with open(f"/proc/{pid}/{name}", "rb") as file:
        return file.read(16384)


def table() -> list[Process]:
    found = []
    for pid in (int(name) for name in os.listdir("/proc") if name.isdigit() and name != "1"):
        with suppress(OSError, IndexError):
            status = _read(pid, "stat").rpartition(b")")[2].split()
            mark = _read(pid, "limits").partition(b"Max file locks")[2].split()[0]
            command = int(mark) - MARK_BASE if mark.isdigit() else None
            # A dead main thread shows as a zombie while its other threads run on.
            zombie = status[0] == b"Z" and int(status[17]) < 2
            found.append(Process(pid, int(status[1]), int(status[3]), command, zombie))
    return found


def command_line(pid: int) -> str:
    try:
        raw = _read(pid, "cmdline").replace(b"\0", b" ").strip() or _read(pid, "comm").strip()
    except OSError:
        return ""
    return raw[:500].decode(errors="replace")


class Victims:
    """Chosen processes and their descendants, remembered after a parent's death orphans them."""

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
            # Stopped first, or a fork bomb refills each place as it frees up.
            stopped: set[int] = set()
            while running := self.living() - stopped:
                _send(running, signal.SIGSTOP)
                stopped |= running
        _send(self.living(), number)


def _send(pids: set[int], number: int) -> None:
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, number)
