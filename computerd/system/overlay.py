"""Layers as the directories of an overlay mount, for a runtime that has no images of its own."""

import os
import shutil
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from computerd import linux
from computerd.files.opener import open_directory
from computerd.image.cache import ID_RANGE
from computerd.inside.system import FIFO, FILE, GONE, LINK, LONGEST_PATH, OPAQUE, SYMLINK, UNKEPT
from computerd.system.layers import PIECE_BYTES, Entry, Member


def _opaque_attribute() -> str:
    """Only root may use the trusted attributes, so an ordinary user's overlay has others."""
    return f"{'trusted' if os.geteuid() == 0 else 'user'}.overlay.opaque"


def unpack(members: Iterable[Member], folder: Path, first_id: int | None) -> None:
    """The members must have been checked. Owners start at `first_id`, or else are this user."""
    folder.mkdir()
    folder.chmod(0o755)
    directories = []
    with linux.fd_path(folder) as top:
        for entry, contents in members:
            path = f"{top}/{entry.path}"
            if entry.is_dir:
                os.mkdir(path, 0o700)
                directories.append(entry)
                if entry.kind == OPAQUE:
                    os.setxattr(path, _opaque_attribute(), b"y")
            elif entry.kind == GONE:
                os.mknod(path, stat.S_IFCHR, 0)
            elif entry.kind == LINK:
                os.link(f"{top}/{entry.target}", path, follow_symlinks=False)
            elif entry.kind == SYMLINK:
                os.symlink(entry.target, path)
            elif entry.kind == FIFO:
                os.mkfifo(path)
            elif contents:
                with open(path, "xb") as file:
                    shutil.copyfileobj(contents, file, PIECE_BYTES)
            if entry.kind in (FILE, SYMLINK, FIFO):
                _set_attributes(path, entry, first_id)
        for entry in reversed(directories):
            _set_attributes(f"{top}/{entry.path}", entry, first_id)


def _set_attributes(path: str, entry: Entry, first_id: int | None) -> None:
    if first_id is not None:
        os.lchown(path, first_id + entry.uid % ID_RANGE, first_id + entry.gid % ID_RANGE)
    if entry.kind != SYMLINK:
        os.chmod(path, entry.mode)
    os.utime(path, (entry.mtime, entry.mtime), follow_symlinks=False)


def changes(upper: Path, lowers: Sequence[Path]) -> Iterator[tuple[str, bool]]:
    """Yields what the upper directory has, and whether a path owes nothing to the lower ones. It
    enters only directories that those have too, and follows no link: the container is running."""
    todo = [("", list(reversed(lowers)))]
    while todo:
        directory, below = todo.pop()
        try:
            names = _names(upper, directory)
        except OSError:  # Only the container's root may read it, or it has just changed.
            yield directory.rstrip("/"), True
            continue
        if names is None:
            yield directory.rstrip("/"), True
            continue
        yield from [(directory.rstrip("/"), False)] if directory else ()
        for name, is_dir in names:
            path = directory + name
            if path not in UNKEPT and len(os.fsencode(path)) < LONGEST_PATH:
                merged = list(_merged_with(below, path)) if is_dir else []
                if merged:
                    todo.append((f"{path}/", merged))
                else:
                    yield path, True


def _names(upper: Path, directory: str) -> list[tuple[str, bool]] | None:
    """Returns None for an opaque directory."""
    with open_directory(upper, os.fsencode(directory.rstrip("/"))) as fd:
        if directory and _is_opaque(fd):
            return None
        with os.scandir(fd) as entries:
            return [(entry.name, entry.is_dir(follow_symlinks=False)) for entry in entries]


def _is_opaque(directory: int | Path) -> bool:
    with suppress(OSError):
        return os.getxattr(directory, _opaque_attribute()) == b"y"
    return False


def _merged_with(lowers: list[Path], path: str) -> Iterator[Path]:
    """Yields those whose directory at this path shows through, the highest first."""
    for lower in lowers:
        try:
            if not stat.S_ISDIR(os.lstat(lower / path).st_mode):
                return
        except FileNotFoundError:
            continue
        except OSError:  # Only the container's root may look, so it may be there.
            pass
        yield lower
        if _is_opaque(lower / path):
            return
