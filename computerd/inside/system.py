"""Reads the system files for the host, from a process of its own, with the container's ids."""

from __future__ import annotations

import os
import re
import socket
import stat
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from primitives import frames

from . import open_files

# These are the kinds of a layer's entries. An opaque directory hides what lower layers have in it.
FILE, DIRECTORY, OPAQUE, SYMLINK, LINK, FIFO, GONE = "f", "d", "o", "l", "h", "p", "x"
WHITEOUT = ".wh."  # A layer cannot hold a name that starts so.
LONGEST_PATH = 4000
# A layer has the local paths in this directory, since /workspace is mounted over its own.
STASH = ".deskhand-local"
# The runtime or the agent makes these for each container.
UNKEPT = frozenset(
    f"tmp run proc sys dev workspace {STASH} .dockerenv etc/hosts etc/hostname etc/resolv.conf "
    "etc/mtab usr/local/bin/artifacts usr/local/bin/assets".split()
)
# Every container changes these directories, by what it makes in them.
TOUCHED = ("etc", "home", "usr", "usr/local", "usr/local/bin")
_KINDS = {stat.S_IFREG: FILE, stat.S_IFDIR: DIRECTORY, stat.S_IFLNK: SYMLINK, stat.S_IFIFO: FIFO}
_ROWS_AT_ONCE = 400
_PIECE_BYTES = 1 << 20
_DPKG = "/var/lib/dpkg"
_UNFINISHED = re.compile(rb"^Status: \S+ (reinstreq|ok (half-|unpacked|triggers-))", re.MULTILINE)


def _real(path: str) -> str:
    return "/workspace" + path[len(STASH) :] if path.startswith(STASH + "/") else "/" + path


_at_start: dict[str, tuple[int, int, int]] = {}


def _owned(seen: os.stat_result) -> tuple[int, int, int]:
    return stat.S_IMODE(seen.st_mode), seen.st_uid, seen.st_gid


def note_start() -> None:
    for path in filter(os.path.isdir, (f"/{path}" for path in TOUCHED)):
        _at_start[path] = _owned(os.lstat(path))


def serve(host: socket.socket) -> None:
    while True:
        request, _ = frames.receive(host)
        frames.send(host, _OPERATIONS[request.pop("op")](host, **request))


def _scan(host: socket.socket, paths: dict[str, bool]) -> dict[str, Any]:
    """Describes each path, and all below it if its value is true."""
    rows = []
    for row in _rows(paths):
        rows.append(row)
        if len(rows) == _ROWS_AT_ONCE:
            frames.send(host, {"rows": rows})
            rows = []
    return {"rows": rows, "done": True}


def _rows(paths: dict[str, bool]) -> Iterator[list[Any]]:
    # A write through a mapping may change no time, so a file counts as changed if its mapper ran.
    progress: dict[str, int] = {}
    for one in open_files.below([""]):
        progress["/" + one.path] = progress.get("/" + one.path, 0) + (one.progress or 0)
    todo, workspace = list(paths.items()), os.stat("/workspace")
    while todo:
        path, is_whole = todo.pop()
        real, name = _real(path), path.rpartition("/")[2]
        if path in UNKEPT or name.startswith(WHITEOUT) or len(os.fsencode(real)) > LONGEST_PATH - 9:
            continue
        try:
            if os.path.samestat(seen := os.lstat(real), workspace):  # It is mounted here too.
                continue
            kind = _KINDS.get(stat.S_IFMT(seen.st_mode), GONE)
            target = os.readlink(real) if kind == SYMLINK else ""
            if kind == DIRECTORY and is_whole:
                kind = OPAQUE
                todo += [(f"{path}/{below}", True) for below in os.listdir(real)]
        except (FileNotFoundError, NotADirectoryError):
            kind = GONE
        if kind == GONE:
            yield [path, GONE, 0, 0, 0, 0, 0, "", "", 0]
            continue
        is_file = kind == FILE
        inode = f"{seen.st_dev} {seen.st_ino}" if is_file and seen.st_nlink > 1 else ""
        stamp = seen.st_ctime_ns + seen.st_ino + progress.get(real, 0) if is_file else 0
        mtime = max(0, min(int(seen.st_mtime), (1 << 32) - 1))
        owned = _owned(seen)
        if path in TOUCHED and _at_start.get(real) != owned:
            stamp = hash(owned) or 1
        yield [path, kind, *owned, mtime, seen.st_size * is_file, target, inode, stamp]


def _read(host: socket.socket, files: list[tuple[str, int]]) -> dict[str, Any]:
    """Sends exactly that many bytes of each, and then names those that had fewer."""
    short = []
    with host.makefile("wb", _PIECE_BYTES) as output:
        for path, left in files:
            with suppress(OSError), open(_real(path), "rb", 0, opener=_open_plain) as file:
                while left and (piece := file.read(min(left, _PIECE_BYTES))):
                    left -= output.write(piece)
            short += [path] if left else []
            while left:
                left -= output.write(bytes(min(left, _PIECE_BYTES)))
    return {"short": short[:_ROWS_AT_ONCE]}


def _open_plain(path: str, flags: int) -> int:
    """It may have become a FIFO or a link since the scan."""
    return os.open(path, flags | os.O_NONBLOCK | os.O_NOFOLLOW)


def _packages(host: socket.socket) -> dict[str, Any]:
    """Says whether dpkg is at work, and whether it has left anything half done."""
    is_running = is_unfinished = False
    for name in ("lock-frontend", "lock"):
        with suppress(OSError), open(f"{_DPKG}/{name}", "rb+", 0, opener=_open_plain) as lock:
            try:
                os.lockf(lock.fileno(), os.F_TEST, 0)  # Taking the lock could make apt fail.
            except (BlockingIOError, PermissionError):
                is_running = True
    with suppress(OSError), open(f"{_DPKG}/status", "rb", opener=_open_plain) as status:
        has_journal = any(name.isdigit() for name in os.listdir(f"{_DPKG}/updates"))
        is_unfinished = has_journal or bool(_UNFINISHED.search(status.read()))
    return {"is_running": is_running, "is_unfinished": is_unfinished}


def _stashed(host: socket.socket, local_paths: list[str]) -> dict[str, Any]:
    """Lists the kept local paths, each with its directory's time, and says if there is more."""
    found, has_more, todo = [], False, [""] if os.path.isdir(f"/{STASH}") else []
    while todo:
        directory = todo.pop()
        with os.scandir(f"/{STASH}/{directory}") as entries:
            for entry in entries:
                path = directory + entry.name
                if path in local_paths or f"**/{entry.name}" in local_paths:
                    found.append([path, int(os.stat(f"/{STASH}/{directory}").st_mtime)])
                elif entry.is_dir(follow_symlinks=False):
                    todo.append(f"{path}/")
                else:
                    has_more = True
    return {"paths": found, "has_more": has_more}


def _restore(host: socket.socket, places: dict[str, str]) -> dict[str, Any]:
    """Copies local paths back, each to its place."""
    for path, place in places.items():
        above = os.stat(directory := os.path.dirname(target := f"/workspace/{place}"))
        if os.spawnlp(os.P_WAIT, "cp", "cp", "-aT", f"/{STASH}/{path}", target):
            raise OSError(f"{target} could not be copied.")
        os.utime(directory, ns=(above.st_atime_ns, above.st_mtime_ns))
    return {}


_OPERATIONS: dict[str, Any] = {
    "scan": _scan,
    "read": _read,
    "packages": _packages,
    "stashed": _stashed,
    "restore": _restore,
}
