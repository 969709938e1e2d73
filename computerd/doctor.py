"""Finds what this host can enforce, from a trial container, and says how to mend what it cannot."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from computerd import choice, runtimes, trial
from computerd.files.volume import why_no_fuse
from computerd.runtimes import cgroups
from computerd.runtimes.runtime import Runtime
from computerd.spec import Options
from primitives.errors import DeskhandError

OK, WEAK, FAULT = "ok", "weak", "FAULT"
_SYS_ADMIN = 1 << 21
_AS_ROOT = "Run the server as root"
_OTHER_RUNTIME = "Set DESKHAND_CONTAINER_RUNTIME to the other runtime."
_AS_COMPOSE = "in a container, give it the rights that compose.yaml does"


class Finding(NamedTuple):
    level: str
    topic: str
    text: str


def judge(
    topic: str, is_good: bool, text: str, *, otherwise: str = "", cure: str, level: str = WEAK
) -> Finding:
    if is_good:
        return Finding(OK, topic, text)
    return Finding(level, topic, f"{otherwise or text}. {cure}")


def examine(options: Options, data_dir: Path) -> Iterator[Finding]:
    trials: dict[str, trial.Trial] = {}
    problems: dict[str, str] = {}

    def attempt(named: Options) -> trial.Trial:
        try:
            tried = trials[named.runtime] = trial.run(named, data_dir)
        except DeskhandError as error:
            problems[named.runtime] = error.message.removesuffix(".")
            raise
        if tried.problem:
            problems[named.runtime] = tried.problem
        return tried

    try:
        options = choice.first_working(options, attempt)
        (runtime := runtimes.choose(options)).check_image()
    except DeskhandError as error:  # It has the cure.
        yield Finding(FAULT, "container", error.message)
        return
    for name, problem in problems.items():
        yield Finding(WEAK, name, f"passed over: {problem}. {runtimes.RUNTIMES[name].cure()}")
    yield Finding(OK, "runtime", runtime.name)
    try:
        yield Finding(OK, "image", runtime.prepare_image())
        tried = trials.get(runtime.name) or trial.run(options, data_dir)
        yield from _abilities(runtime, tried)
        yield from _confinement(runtime, tried)
        yield from _limits(runtime, tried)
    except DeskhandError as error:
        yield Finding(FAULT, "container", f"{error.message.removesuffix('.')}. {trial.CURE}")


def _abilities(runtime: Runtime, tried: trial.Trial) -> Iterator[Finding]:
    is_chosen = runtime.options.files == "copy"
    why_copy = "as configured" if is_chosen else why_no_fuse() or "mounting failed"
    cure = f"{_AS_ROOT}, with /dev/fuse; {_AS_COMPOSE}."
    yield judge(
        "files",
        tried.status["files"] == "fuse",
        "overlay on FUSE",
        otherwise=f"copy mode: {why_copy}",
        cure="Unset DESKHAND_CONTAINER_FILES." if is_chosen else cure,
    )
    cure = runtime.cure()
    for name in trial.NEEDS:
        error = tried.seen[name]
        yield judge(name, not error, "works", otherwise=f"fails: {error}", cure=cure, level=FAULT)
    yield judge(
        "freezer",
        tried.pause is not None,
        f"a container pauses, by {tried.pause}",
        otherwise="a container does not pause, so a revision may hold half of a write",
        cure=_OTHER_RUNTIME,
        level=FAULT,
    )
    yield judge(
        "root fs",
        tried.seen["writable"],
        "writable",
        otherwise="read-only, so apt cannot install",
        cure=f"{_AS_ROOT}, or use Linux 5.11 or later.",
    )


def _confinement(runtime: Runtime, tried: trial.Trial) -> Iterator[Finding]:
    seen, cure = tried.seen, f"Take overrides out of the runtime's own settings. {_OTHER_RUNTIME}"
    is_dropped = seen["no_new_privileges"] and not seen["capabilities"] & _SYS_ADMIN
    for topic, is_good, text, otherwise in (
        ("network", not seen["routes"], "loopback only", "there is a route out"),
        ("privileges", is_dropped, "no SYS_ADMIN, no new privileges", "not dropped"),
        ("seccomp", seen["seccomp"] == 2, "filtered", "no filter"),
    ):
        yield judge(topic, is_good, text, otherwise=otherwise, cure=cure, level=FAULT)
    root = os.geteuid() if runtime.has_one_user else seen["root"]
    yield judge(
        "user",
        root not in (0, os.geteuid()),
        f"container root is user {root} on the host",
        cure=f"{_AS_ROOT}, with DESKHAND_CONTAINER_RUNTIME=bubblewrap, for an unused id.",
    )


def _limits(runtime: Runtime, tried: trial.Trial) -> Iterator[Finding]:
    options, unenforced = runtime.options, runtime.unenforced_limits()
    cure = f"{_AS_ROOT}; {_AS_COMPOSE}; on a Raspberry Pi, boot with cgroup_enable=memory."
    if os.geteuid() and cgroups.is_unified():
        cure = (
            "Start it from a login session with dbus-user-session installed, or from a systemd "
            "unit with Delegate=yes."
        )
    for name, limit in (
        ("memory", f"{options.memory_bytes >> 20} MiB"),
        ("cpu", f"{options.cpus:g} cores"),
        ("pids", f"{options.processes} processes"),
    ):
        missing = f"cannot be held to {limit}: there is no control group for it"
        yield judge(name, name not in unenforced, limit, otherwise=missing, cure=cure)
    disk, watched = f"{options.disk_bytes >> 20} MiB", "checked every few seconds"
    if tried.status["is_capped"]:
        partly = f"{disk} for /workspace; the rest of the container is {watched}"
        cure = "For a hard limit on all, set DESKHAND_CONTAINER_RUNTIME=bubblewrap."
        yield judge("disk", runtime.has_root_on_volume, disk, otherwise=partly, cure=cure)
    else:
        cure = f"{_AS_ROOT}, with loop devices and e2fsprogs, for a hard limit."
        yield Finding(WEAK, "disk", f"{disk}, {watched}. {cure}")
