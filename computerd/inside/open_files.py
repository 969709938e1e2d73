"""Which files the container's processes have open for writing, or run from."""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from . import processes

_SHELLS = ("bash", "dash", "sh", "zsh", "ksh", "busybox")


class OpenFile(NamedTuple):
    path: str
    pid: int
    mark: int | None
    command: str
    is_written: bool
    # Only a shared, writable mapping has it. It changes whenever the process has run.
    progress: int | None


def _descriptors(process: str) -> Iterator[str]:
    for number in os.listdir(f"{process}/fd"):
        with suppress(OSError):
            if os.lstat(f"{process}/fd/{number}").st_mode & stat.S_IWUSR:
                yield os.readlink(f"{process}/fd/{number}")


def _scripts(process: str) -> Iterator[str]:
    """A shell reads its script as it goes, from a descriptor above those that scripts use."""
    if os.path.basename(os.readlink(f"{process}/exe")) in _SHELLS:
        for number in os.listdir(f"{process}/fd"):
            with suppress(OSError):
                if int(number) >= 10:
                    yield os.readlink(f"{process}/fd/{number}")


def _mappings(process: str, top: str) -> Iterator[tuple[str, bool]]:
    prefix = os.fsencode(top)
    with open(f"{process}/maps", "rb") as lines:
        for fields in (line[:-1].split(None, 5) for line in lines if prefix in line):
            yield os.fsdecode(fields[5].replace(b"\\012", b"\n")), fields[1][1::2] == b"ws"


def _progress(process: str) -> int:
    total = 0
    try:
        for thread in os.listdir(f"{process}/task"):
            with open(f"{process}/task/{thread}/schedstat", "rb") as counters:
                total += sum(map(int, counters.read().split()))
    except OSError:
        total = 0
    return total or time.monotonic_ns()


def _of_process(pid: int, top: str, proc: str) -> list[OpenFile]:
    process = f"{proc}/{pid}"
    mappings = list(_mappings(process, top))
    shared = {path for path, is_shared in mappings if is_shared}
    written = shared.union(_descriptors(process))
    used = written.union(_scripts(process), (path for path, _ in mappings))
    found = [path for path in used if path.startswith(top) and not path.endswith(" (deleted)")]
    if not found:
        return []
    owner = pid, processes.mark_of(pid, proc), processes.command_line(pid, proc)
    progress = _progress(process) if shared else None
    return [
        OpenFile(path[len(top) :], *owner, path in written, progress if path in shared else None)
        for path in found
    ]


def below(directories: list[str], proc: str = "/proc") -> list[OpenFile]:
    """Lists them with relative paths. `proc` is the container's own, wherever it is mounted."""
    found: list[OpenFile] = []
    for pid in processes.pids(proc):
        with suppress(OSError):
            for directory in directories:
                found += _of_process(pid, directory + "/", proc)
    return found
