"""Finds a control group of version 2 in which the server may make groups of its own.

A group that holds processes can have no limited children. So the server's processes move down into
a leaf, and sandboxes get groups beside it. They then count toward the server's unit or container.
"""

import os
import secrets
import time
from contextlib import suppress
from pathlib import Path

import psutil

from computerd import linux
from primitives.errors import DeskhandError

TOP = Path("/sys/fs/cgroup")
_LEAF = "serve"  # The systemd unit's DelegateSubgroup has the same name.
_SYSTEMD = Path("/run/systemd/system")
_MANAGER = ("org.freedesktop.systemd1", "/org/freedesktop/systemd1")
_MOVES = 20
_SCOPE_SECONDS = 10


def _own() -> Path:
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    return TOP / next(line[4:] for line in lines if line.startswith("0::"))


def _is_delegated(group: Path) -> bool:
    """Without systemd, as in a container, nothing else manages the group."""
    if _SYSTEMD.exists():
        return not {"user.delegate", "trusted.delegate"}.isdisjoint(os.listxattr(group))
    return os.access(group, os.W_OK)


def _has_entered_scope() -> bool:
    """Asks systemd for a group around this process, as a login shell's is not ours to change."""
    name = f"deskhand-{secrets.token_hex(8)}.scope"
    properties = f"PIDs au 1 {os.getpid()} Delegate b true CollectMode s inactive-or-failed".split()
    with suppress(DeskhandError):
        linux.run(
            *("busctl", "--user" if os.geteuid() else "--system", "call", *_MANAGER),
            *(f"{_MANAGER[0]}.Manager", "StartTransientUnit", "ssa(sv)a(sa(sv))"),
            *(name, "fail", "3", *properties, "0"),
        )
        deadline = time.monotonic() + _SCOPE_SECONDS
        while _own().name != name and time.monotonic() < deadline:
            time.sleep(0.002)
    return _own().name == name


def _vacate(group: Path) -> None:
    (leaf := group / _LEAF).mkdir(exist_ok=True)
    for _ in range(_MOVES):  # A process may fork before its turn.
        if not (pids := (group / "cgroup.procs").read_text().split()):
            return
        for pid in pids:
            with suppress(ProcessLookupError):
                (leaf / "cgroup.procs").write_text(pid)


def enter_leaf() -> None:
    """A server calls this as it starts. It leaves a group alone that holds other programs too."""
    with suppress(OSError, StopIteration):
        own, this = _own(), psutil.Process()
        if (own / "cgroup.type").exists() and own.name != _LEAF and _is_delegated(own):
            ours = {str(one.pid) for one in (this, *this.parents())}
            if ours.issuperset((own / "cgroup.procs").read_text().split()):
                _vacate(own)


def parent_group() -> Path:
    """This process may have moved to another group when it returns."""
    own = _own()
    if not (own / "cgroup.type").exists():  # Only the machine's root may have both.
        return own
    with suppress(OSError):
        # A container's top group has no parent to use, so all of its processes must move.
        if own == TOP:
            _vacate(own)
        elif own.name != _LEAF and _SYSTEMD.exists() and _has_entered_scope():
            _vacate(_own())
    if (own := _own()) == TOP:  # Enabling a controller here would make the group threaded.
        raise PermissionError("The server cannot leave its container's top control group.")
    return own.parent
