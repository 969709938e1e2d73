"""The system calls that Python 3.11 lacks, and running the system's programs."""

import ctypes
import os
import resource
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from workspaces.store import DeskhandError

MS_NOSUID, MS_NODEV, MS_BIND, MS_REC, MS_SLAVE = 2, 4, 0x1000, 0x4000, 0x80000
_MNT_DETACH, _UMOUNT_NOFOLLOW = 2, 8
_CLONE_NEWNS = 0x20000
_PR_SET_PDEATHSIG = 1

_libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int, what: str) -> None:
    if result:
        number = ctypes.get_errno()
        raise OSError(number, f"{what}: {os.strerror(number)}")


def mount(source: str, target: str | Path, kind: str = "", flags: int = 0, data: str = "") -> None:
    names = [os.fsencode(name) for name in (source, target, kind)]
    _check(_libc.mount(*names, ctypes.c_ulong(flags), data.encode()), f"mount {kind or source}")


def mount_overlay(lower: Path, upper: Path, work: Path, target: Path) -> None:
    # By descriptor: a path could hold a comma or a colon, and would show inside the container.
    with fd_path(lower) as below, fd_path(upper) as above, fd_path(work) as scratch:
        options = (
            f"lowerdir={below},upperdir={above},workdir={scratch},"
            "redirect_dir=on,index=off,metacopy=off,xino=on,volatile"
        )
        mount("overlay", target, "overlay", MS_NOSUID | MS_NODEV, options)


def unmount(target: Path) -> None:
    """Does nothing where nothing is mounted."""
    while _libc.umount2(os.fsencode(target), _MNT_DETACH | _UMOUNT_NOFOLLOW) == 0:
        pass


def unshare_mounts() -> None:
    _check(_libc.unshare(_CLONE_NEWNS), "unshare")
    mount("none", "/", flags=MS_REC | MS_SLAVE)


def die_with_parent() -> None:
    """For `preexec_fn`. It follows the thread that forks, so fork from the main one."""
    if sys.platform == "linux":
        _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)


def raise_descriptor_limit() -> None:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (8192 if hard < 0 else min(hard, 65536), hard))


@contextmanager
def fd_path(directory: Path) -> Iterator[str]:
    """A short name for a directory. A socket's whole path must fit in 107 bytes."""
    fd = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{fd}"
    finally:
        os.close(fd)


def which(program: str) -> str | None:
    return shutil.which(program) or shutil.which(program, path="/usr/sbin:/sbin")


def run(program: str, *arguments: str | Path) -> str:
    found = which(program)
    if found is None:
        raise DeskhandError("EUNAVAILABLE", f"{program} is not installed on the server.")
    done = subprocess.run(
        [found, *arguments], stdin=subprocess.DEVNULL, capture_output=True, check=False
    )
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip()[-500:]
        raise DeskhandError("EUNAVAILABLE", f"{program} failed on the server: {reason}")
    return done.stdout.decode(errors="replace")
