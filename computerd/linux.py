"""The system calls that Python 3.11 lacks, and running the system's programs."""

import ctypes
import os
import platform
import re
import resource
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

from primitives.errors import DeskhandError

MS_RDONLY, MS_NOSUID, MS_NODEV, MS_BIND, MS_REC, MS_SLAVE = 1, 2, 4, 0x1000, 0x4000, 0x80000
_MNT_DETACH, _UMOUNT_NOFOLLOW = 2, 8
_MS_UNBINDABLE, _MS_PRIVATE = 0x20000, 0x40000
_CLONE_FS, _CLONE_NEWNS, _CLONE_NEWUSER = 0x200, 0x20000, 0x10000000
_OVERLAY = "redirect_dir=on,index=off,metacopy=off,xino=on,volatile"
_SYS_OPEN_TREE, _SYS_MOVE_MOUNT = 428, 429  # Every common architecture has these numbers.
_AT_FDCWD, _AT_RECURSIVE, _OPEN_TREE_CLONE, _MOVE_MOUNT_F_EMPTY_PATH = -100, 0x8000, 1, 4
_PR_SET_PDEATHSIG = 1
_RENAME_NOREPLACE = 1
_FAN_CLOEXEC_NONBLOCK, _FAN_REPORT_INODES_AND_NAMES = 3, 0xE00
_FAN_ADD, _FAN_FLUSH, _FAN_FILE_SYSTEM = 0x1, 0x80, 0x100

T = TypeVar("T")

_libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int, what: str) -> int:
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{what}: {os.strerror(number)}")
    return result


def version() -> list[int]:
    return [int(number) for number in re.findall(r"\d+", platform.release())[:2]]


def rename_noreplace(source_fd: int, source: bytes, directory_fd: int, name: bytes) -> None:
    """Fails if the name is taken."""
    _check(_libc.renameat2(source_fd, source, directory_fd, name, _RENAME_NOREPLACE), "rename")


def mount(source: str, target: str | Path, kind: str = "", flags: int = 0, data: str = "") -> None:
    names = [os.fsencode(name) for name in (source, target, kind)]
    _check(_libc.mount(*names, ctypes.c_ulong(flags), data.encode()), f"mount {kind or source}")


def mount_overlay(
    lowers: Sequence[Path], upper: Path, work: Path, target: Path, options: str = _OVERLAY
) -> None:
    """The lowest directory comes first."""
    # It uses descriptors: a path could hold a comma or a colon, and would show in the container.
    with ExitStack() as opened:
        scratch, above, *below = (
            opened.enter_context(fd_path(path)) for path in (work, upper, *reversed(lowers))
        )
        places = f"lowerdir={':'.join(below)},upperdir={above},workdir={scratch}"
        mount("overlay", target, "overlay", MS_NOSUID | MS_NODEV, f"{places},{options}")


def unshare_user() -> None:
    """Lets an ordinary user mount, for this process alone. Its ids stay as they are."""
    uid, gid = os.geteuid(), os.getegid()
    _check(_libc.unshare(_CLONE_NEWUSER | _CLONE_NEWNS), "unshare")
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
    Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")


def unmount(target: Path) -> None:
    """Does nothing where nothing is mounted."""
    while _libc.umount2(os.fsencode(target), _MNT_DETACH | _UMOUNT_NOFOLLOW) == 0:
        pass


def unshare_mounts() -> None:
    _check(_libc.unshare(_CLONE_NEWNS), "unshare")
    mount("none", "/", flags=MS_REC | MS_SLAVE)


def _open_tree(path: str | Path) -> int:
    """Returns a copy of a mount, with all that is below it, which is attached nowhere."""
    flags = _OPEN_TREE_CLONE | _AT_RECURSIVE | os.O_CLOEXEC
    return _check(_libc.syscall(_SYS_OPEN_TREE, _AT_FDCWD, os.fsencode(path), flags), "open_tree")


def _attach(tree: int, directory: int, path: str) -> None:
    arguments = tree, b"", directory, os.fsencode(path), _MOVE_MOUNT_F_EMPTY_PATH
    _check(_libc.syscall(_SYS_MOVE_MOUNT, *arguments), "move_mount")


@cache
def can_copy_mounts() -> bool:
    try:
        os.close(_open_tree("/proc"))
    except OSError:  # Linux has the call since 5.2.
        return False
    return True


def mount_private_view(namespace: int, target: str, source: Path, inside: list[str]) -> None:
    """In another mount namespace, mounts a copy of its whole tree at `target`, with our `source` at
    `inside`. Only a thread joins that namespace, and no process of the host, so the runtime's
    confinement stays as it is. The thread may import nothing and open nothing by name: the files
    there are not ours."""

    def work() -> None:
        with ExitStack() as opened:
            ours = {}
            for path in inside:
                ours[path] = _open_tree(source)
                opened.callback(os.close, ours[path])
            _check(_libc.unshare(_CLONE_FS), "unshare")
            _check(_libc.setns(namespace, _CLONE_NEWNS), "setns")
            opened.callback(os.close, theirs := _open_tree("/"))
            _attach(theirs, _AT_FDCWD, target)
            os.fchdir(theirs)
            mount("none", ".", flags=MS_REC | _MS_PRIVATE)
            for path, tree in ours.items():
                _attach(tree, theirs, path.lstrip("/"))
            mount("none", ".", flags=_MS_UNBINDABLE)  # Otherwise the next view would copy this one.

    with ThreadPoolExecutor(1) as thread:  # The thread ends in that namespace.
        thread.submit(work).result()


def open_fanotify() -> int:
    """Its events name inodes and entries, which takes Linux 5.9."""
    flags = _FAN_CLOEXEC_NONBLOCK | _FAN_REPORT_INODES_AND_NAMES
    return _check(_libc.fanotify_init(flags, 0), "fanotify_init")


def watch_file_system(fanotify: int, directory: int, mask: int) -> None:
    """A mask of 0 stops the watch."""
    flags = _FAN_FILE_SYSTEM | (_FAN_ADD if mask else _FAN_FLUSH)
    arguments = flags, ctypes.c_uint64(mask), directory, None
    _check(_libc.fanotify_mark(fanotify, *arguments), "fanotify_mark")


def open_inotify() -> int:
    return _check(_libc.inotify_init1(os.O_CLOEXEC | os.O_NONBLOCK), "inotify_init")


def watch_directory(inotify: int, directory: int, mask: int) -> int:
    path = b"/proc/self/fd/%d" % directory
    return _check(_libc.inotify_add_watch(inotify, path, mask), "inotify_add_watch")


def unwatch_directory(inotify: int, watch: int) -> None:
    _libc.inotify_rm_watch(inotify, watch)  # It fails only if the directory has gone.


def die_with_parent() -> None:
    """The parent is the thread that forked, so that thread must last."""
    if sys.platform == "linux":
        _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)


def fork(work: Callable[[T], object], argument: T) -> int:
    """Returns the id of a process that does the work and ends. The caller has only one thread."""
    if pid := os.fork():
        return pid
    try:
        work(argument)
        os._exit(0)
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
    finally:
        os._exit(1)


def name_process(role: str) -> None:
    """`ps` and `top` show this name, since a forked process keeps its parent's command line."""
    with suppress(OSError):
        Path("/proc/self/comm").write_text(f"deskhand-{role}")


def raise_descriptor_limit() -> None:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (8192 if hard < 0 else min(hard, 65536), hard))


@contextmanager
def fd_path(directory: Path) -> Iterator[str]:
    """Gives a short name for a directory. A socket's whole path must fit in 107 bytes."""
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
