"""Limits on memory, CPU and processes, on version 1 or 2 of control groups, and the freezer."""

import os
import select
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from computerd.runtimes.delegation import TOP, parent_group
from computerd.spec import Options

CONTROLLERS = ("memory", "cpu", "pids")
_PERIOD = 100_000
_FREEZE_MILLISECONDS = 2000


def groups_of(pid: int | str) -> dict[str, Path]:
    """Returns the directory of each controller's group. On version 2 they are all the same."""
    found: dict[str, Path] = {}
    for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines():
        _, names, path = line.split(":", 2)
        if not names and is_unified():
            return dict.fromkeys(CONTROLLERS, TOP / path.lstrip("/"))
        found |= {n: TOP / n / path.lstrip("/") for n in names.split(",") if n in CONTROLLERS}
    return found


def oom_kills(memory_group: Path) -> int:
    with suppress(OSError):
        counters = memory_group / ("memory.events" if is_unified() else "memory.oom_control")
        for line in counters.read_text().splitlines():
            if line.startswith("oom_kill "):
                return int(line.split()[1])
    return 0


def is_unified() -> bool:
    return (TOP / "cgroup.controllers").exists()


def _settings(options: Options) -> dict[str, list[tuple[str, object]]]:
    """The first file of a controller is its limit. Later ones, for swap, may be missing."""
    memory, quota = options.memory_bytes, int(options.cpus * _PERIOD)
    if is_unified():
        return {
            "memory": [("memory.max", memory), ("memory.swap.max", 0)],
            "cpu": [("cpu.max", f"{quota} {_PERIOD}")],
            "pids": [("pids.max", options.processes)],
        }
    return {
        "memory": [("memory.limit_in_bytes", memory), ("memory.memsw.limit_in_bytes", memory)],
        "cpu": [("cpu.cfs_quota_us", quota)],
        "pids": [("pids.max", options.processes)],
    }


def create(name: str, options: Options) -> dict[str, Path]:
    """Makes a group for each controller that this process is allowed to use."""
    made: dict[str, Path] = {}
    try:
        parents = dict.fromkeys(CONTROLLERS, parent_group()) if is_unified() else groups_of("self")
    except OSError:
        return made
    for controller, parent in parents.items():
        group = parent / name
        (limit, value), *extras = _settings(options)[controller]
        try:
            if is_unified():
                (parent / "cgroup.subtree_control").write_text(f"+{controller}")
            group.mkdir(exist_ok=True)
            (group / limit).write_text(str(value))
        except OSError:
            if group not in made.values():
                remove(group)
            continue
        for file, value in extras:
            with suppress(OSError):
                (group / file).write_text(str(value))
        made[controller] = group
    if freezer := _freezer(name, made):
        made["freezer"] = freezer
    return made


def _freezer(name: str, made: dict[str, Path]) -> Path | None:
    """Only version 2's will do: what version 1's holds cannot be killed, even after a crash."""
    group = next(iter(made.values()), None) if is_unified() else None
    for line in [] if is_unified() else Path("/proc/self/cgroup").read_text().splitlines():
        if line.startswith("0::") and os.geteuid() == 0:
            with suppress(OSError):
                (group := TOP / "unified" / line[3:].lstrip("/") / name).mkdir()
    if group and not (group / "cgroup.freeze").exists():
        if group not in made.values():
            remove(group)
        return None
    return group


def is_frozen(group: Path) -> bool:
    return "frozen 1" in (group / "cgroup.events").read_text()


@contextmanager
def frozen(group: Path) -> Iterator[None]:
    try:
        (group / "cgroup.freeze").write_text("1")
        with (group / "cgroup.events").open("rb", 0) as events:
            poller = select.poll()
            poller.register(events, select.POLLPRI)
            # A process that is stuck in a system call freezes before its next instruction.
            while b"frozen 1" not in os.pread(events.fileno(), 256, 0):
                if not poller.poll(_FREEZE_MILLISECONDS):
                    break
        yield
    finally:
        (group / "cgroup.freeze").write_text("0")


def remove(group: Path) -> None:
    for _ in range(500):
        try:
            for pid in (group / "cgroup.procs").read_text().split():
                with suppress(ProcessLookupError):
                    os.kill(int(pid), signal.SIGKILL)
            group.rmdir()
        except (FileNotFoundError, PermissionError):
            return
        except OSError:
            time.sleep(0.01)
