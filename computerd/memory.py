"""How much memory this host has left, and how much a sandbox takes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from computerd.runtimes import cgroups

# For cgroups 2 and then 1, these name the files of the limit and the usage, and the counters of
# what the kernel can take back from that usage.
_VERSIONS = (
    ("memory.max", "memory.current", ("active_file", "inactive_file", "slab_reclaimable")),
    (
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
)
_UNUSED = (
    "Buffers Cached SwapCached Active Inactive SwapTotal SwapFree Dirty Shmem Slab SReclaimable"
)


class Memory(NamedTuple):
    total: int
    available: int  # Caches count as available.


def of_host(*, with_swap: bool = False) -> Memory:
    """Returns the machine's memory, or less where a control group limits this process."""
    seen = psutil.virtual_memory()
    machine = Memory(seen.total, seen.available + (psutil.swap_memory().free if with_swap else 0))
    return within(machine, group) if (group := group_of("self")) else machine


def within(machine: Memory, group: Path) -> Memory:
    """Returns what the limits of a group, and of those above it, leave of the machine's memory."""
    total, available = machine
    for folder in (group, *group.parents):
        for limit_file, _, _ in _VERSIONS:
            with suppress(OSError, ValueError):  # There is no such file, or it says "max".
                if (limit := int((folder / limit_file).read_text())) < machine.total:
                    total, available = min(total, limit), min(available, limit - _used(folder))
    return Memory(total, max(available, 0))


def group_of(pid: int | str) -> Path | None:
    try:
        return cgroups.groups_of(pid).get("memory")
    except OSError:
        return None


def _used(group: Path) -> int:
    _, usage_file, caches = _VERSIONS[0 if (group / _VERSIONS[0][1]).exists() else 1]
    counters = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
    used = int((group / usage_file).read_text()) - sum(int(counters.get(n, 0)) for n in caches)
    with suppress(OSError):  # Version 1 does not say which part is cache. Most of it is.
        used -= int((group / "memory.kmem.usage_in_bytes").read_text())
    return used


def used_by(pids: Iterable[int]) -> Iterator[tuple[int, int]]:
    """Yields each living process with the memory, less caches, of it and its descendants."""
    children: defaultdict[int, list[int]] = defaultdict(list)
    for process in psutil.process_iter(["ppid"]):
        children[process.info["ppid"]].append(process.pid)
    own = group_of("self")
    for pid in pids:
        with suppress(OSError, psutil.Error):
            if (group := group_of(pid)) and group != own:  # It also knows of files in memory.
                yield pid, _used(group)
                continue
            size, below = _private_bytes(pid), list(children[pid])
            while below:
                below += children.pop(descendant := below.pop(), ())
                with suppress(psutil.Error):
                    size += _private_bytes(descendant)
            yield pid, size


def _private_bytes(pid: int) -> int:
    info = psutil.Process(pid).memory_info()
    return int(info.rss - getattr(info, "shared", 0))


def meminfo(limit: int, group: Path | None) -> bytes:
    """Returns /proc/meminfo as a machine with this much memory would have it. Its length never
    changes, so it can be overwritten while it is read."""
    total = available = min(limit, psutil.virtual_memory().total)
    with suppress(OSError):
        available = max(total - _used(group), 0) if group else total
    sizes = {"MemTotal": total, "MemFree": available, "MemAvailable": available}
    sizes |= dict.fromkeys(_UNUSED.split(), 0)
    return "".join(
        f"{name + ':':<16}{size >> 10:>12} kB\n" for name, size in sizes.items()
    ).encode()
