"""The local folders of a mount: where it appears, its cache, and what it could not save."""

import asyncio
import errno
import fcntl
import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from deskhand.errors import error

_CHECK_SECONDS = 1


def _private(variable: str, default: str, name: str) -> Path:
    given = Path(os.environ.get(variable, ""))
    folder = (given if given.is_absolute() else Path.home() / default) / "deskhand" / name
    folder.mkdir(0o700, parents=True, exist_ok=True)
    folder.chmod(0o700)
    return folder.resolve()


def unsaved_folder() -> Path:
    return _private("XDG_STATE_HOME", ".local/state", "unsaved")


@contextmanager
def _locked(folder: Path, how: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def cache_folder() -> Iterator[Path]:
    """Each mount has its own, and locks it. One without a lock was left by a killed mount."""
    top = _private("XDG_CACHE_HOME", ".cache", "mounted")
    with ExitStack() as held:
        with _locked(top, fcntl.LOCK_EX):
            for other in top.iterdir():
                with suppress(OSError), _locked(other, fcntl.LOCK_EX | fcntl.LOCK_NB):
                    shutil.rmtree(other)
            folder = Path(tempfile.mkdtemp(dir=top))
            held.enter_context(_locked(folder, fcntl.LOCK_EX))
        held.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder


@contextmanager
def mount_point(given: str) -> Iterator[Path]:
    """Makes the folder if it is missing, and then also removes it."""
    folder, is_made = Path(os.path.realpath(given)), False
    unmount = f"`fusermount3 -u {shlex.quote(given)}`"
    try:
        names = os.listdir(folder)
    except FileNotFoundError:
        folder.mkdir(parents=True)
        names, is_made = [], True
    except OSError as problem:
        if problem.errno != errno.ENOTCONN:
            raise
        raise error("EBUSY", f"{given} is left from a mount that died. Run {unmount}.") from None
    if os.path.ismount(folder):
        raise error("EBUSY", f"Something is mounted on {given} already. {unmount} ends a mount.")
    if names:
        raise error("ENOTEMPTY", f"{given} is not empty, and a mount would hide what it holds.")
    try:
        yield folder
    finally:
        if is_made:
            with suppress(OSError):
                folder.rmdir()


def _mounts() -> list[list[bytes]]:
    return [line.split(b" ") for line in Path("/proc/self/mountinfo").read_bytes().splitlines()]


async def until_unmounted(folder: Path) -> None:
    """The kernel says nothing while a container's namespace still has a copy of the mount."""
    spelled = re.sub(rb"[ \t\n\\]", lambda found: b"\\%03o" % found[0][0], os.fsencode(folder))
    devices = [row[2] for row in _mounts() if row[4] == spelled][-1:]
    while any(row[2] in devices for row in _mounts()):
        await asyncio.sleep(_CHECK_SECONDS)
