"""A local folder, reached only through directory descriptors.

No link below the top is ever followed, and no file is changed in place, since it may have another
name outside. Whatever the folder holds, or comes to hold meanwhile, a write therefore stays inside.
"""

import errno
import os
import secrets
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from typing import Self

from blake3 import blake3

from deskhand.folders.plans import Meter
from deskhand.folders.trees import (
    PERMISSIONS,
    Filter,
    Item,
    Tree,
    Untouched,
    checked,
    is_directory,
    parent,
)

PIECE_BYTES = 1 << 20

_SPECIAL = Untouched("It is a socket, a FIFO or a device.")


def api_name(local: str) -> str:
    """Spells a local name as the API spells its bytes, whatever the locale."""
    return os.fsencode(local).decode(errors="surrogateescape")


def _raw(name: str) -> bytes:
    return name.encode(errors="surrogateescape")


def _temporary_name() -> str:
    return f".deskhand-{secrets.token_hex(6)}"


def item_from(status: os.stat_result) -> Item:
    return Item("file", status.st_mode & PERMISSIONS, status.st_mtime, status.st_size)


class Folder:
    def __init__(self, top: str | os.PathLike[str]) -> None:
        self._top = os.open(top, os.O_RDONLY | os.O_DIRECTORY)
        self._here, self._here_path = os.dup(self._top), ""
        self._final_modes: dict[str, int] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            for path in sorted(self._final_modes, reverse=True):
                with suppress(OSError):  # It has gone, or is another user's.
                    directory = self._enter(path)
                    inherited = stat.S_IMODE(os.fstat(directory).st_mode) & ~PERMISSIONS
                    os.fchmod(directory, inherited | self._final_modes[path])
        finally:
            os.close(self._here)
            os.close(self._top)

    def _enter(self, path: str) -> int:
        """Returns a descriptor of the directory, which lasts until the next call."""
        if path == self._here_path:
            return self._here
        if not path.startswith(f"{self._here_path}/"):
            self._move(os.dup(self._top), "")
        for name in filter(None, path.removeprefix(self._here_path).split("/")):
            flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
            below = os.open(_raw(name), flags, dir_fd=self._here)
            self._move(below, f"{self._here_path}/{name}".lstrip("/"))
        return self._here

    def _move(self, descriptor: int, path: str) -> None:
        left, self._here, self._here_path = self._here, descriptor, path
        os.close(left)

    def _locate(self, path: str) -> tuple[int, bytes]:
        above, _, name = checked(path).rpartition("/")
        return self._enter(above), _raw(name)

    def _locate_for_writing(self, path: str) -> tuple[int, bytes]:
        directory, name = self._locate(path)
        mode = stat.S_IMODE(os.fstat(directory).st_mode)
        if parent(path) and not mode & stat.S_IWUSR:
            self._final_modes.setdefault(parent(path), mode & PERMISSIONS)
            os.fchmod(directory, mode | stat.S_IWUSR)
        return directory, name

    def lstat(self, path: str) -> Item | Untouched | None:
        try:
            directory, name = self._locate(path)
            status = os.lstat(name, dir_fd=directory)
            if stat.S_ISLNK(status.st_mode):
                target = os.readlink(name, dir_fd=directory).decode(errors="surrogateescape")
                return Item("symlink", PERMISSIONS, status.st_mtime, target=target)
        except FileNotFoundError:
            return None
        except OSError as problem:
            return Untouched(f"{problem.strerror}.", is_failure=True)
        if stat.S_ISDIR(status.st_mode):
            return item_from(status)._replace(kind="directory", size=0)
        return item_from(status) if stat.S_ISREG(status.st_mode) else _SPECIAL

    def names_in(self, path: str) -> set[str]:
        """Returns no names for a path that is no directory, or cannot be read."""
        try:
            return {*map(api_name, os.listdir(self._enter(path)))}
        except OSError:
            return set()

    def are_same(self, path: str, name: str, other: str) -> bool:
        """Returns whether a directory takes two names for one. It tries them with an empty file, in
        the nearest directory that exists. Where it cannot, it gives the safe answer."""
        while path and not is_directory(self.lstat(path)):
            path = parent(path)
        stem = f"{path}/{_temporary_name()}".lstrip("/")
        try:
            directory, made = self._locate_for_writing(stem + name)
            os.close(os.open(made, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=directory))
            try:
                return isinstance(self.lstat(stem + other), Item)
            finally:
                os.unlink(made, dir_fd=directory)
        except OSError:
            return True

    def scan(self, leave_out: Filter) -> Tree:
        tree: Tree = {}
        waiting = sorted(map(api_name, os.listdir(self._enter(""))), reverse=True)
        while waiting:
            path = waiting.pop()
            if (item := leave_out(path) or self.lstat(path)) is None:
                continue
            tree[path] = item
            if is_directory(item):
                try:
                    names = sorted(map(api_name, os.listdir(self._enter(path))), reverse=True)
                    waiting += [f"{path}/{name}" for name in names]
                except OSError as problem:
                    tree[path] = Untouched(f"{problem.strerror}.", is_failure=True)
        return tree

    def open(self, path: str) -> FileIO:
        directory, name = self._locate(path)
        # Without O_NONBLOCK, a FIFO that has taken the file's place would be waited on for ever.
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=directory)
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise OSError(errno.EINVAL, "It is no longer a file")
        return FileIO(descriptor)

    def hash(self, path: str, meter: Meter) -> str | None:
        """Returns None if the file cannot be read."""
        hasher = blake3()
        try:
            with self.open(path) as file:
                while piece := file.read(PIECE_BYTES):
                    hasher.update(piece)
                    meter.add(len(piece))
        except OSError:
            return None
        return hasher.hexdigest()

    @contextmanager
    def _replacing(self, path: str) -> Iterator[tuple[int, str]]:
        directory, name = self._locate_for_writing(path)
        partial = _temporary_name()
        try:
            yield directory, partial
            os.replace(partial, name, src_dir_fd=directory, dst_dir_fd=directory)
        except BaseException:
            with suppress(OSError):
                os.unlink(partial, dir_fd=directory)
            raise

    def write(self, path: str, item: Item, pieces: Iterable[bytes]) -> None:
        with self._replacing(path) as (directory, partial):
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with open(os.open(partial, flags, 0o600, dir_fd=directory), "wb") as file:
                file.writelines(pieces)
                file.flush()
                os.fchmod(file.fileno(), item.mode)
                os.utime(file.fileno(), (item.mtime, item.mtime))

    def link(self, path: str, item: Item) -> None:
        with self._replacing(path) as (directory, partial):
            os.symlink(_raw(item.target), partial, dir_fd=directory)

    def make_directory(self, path: str, item: Item) -> None:
        """Replaces a file or a link. It gets its mode at the end, which may forbid writing."""
        if not is_directory(self.lstat(path)):
            directory, name = self._locate_for_writing(path)
            with suppress(FileNotFoundError):
                os.unlink(name, dir_fd=directory)
            os.mkdir(name, 0o700, dir_fd=directory)
        self._final_modes[path] = item.mode

    def remove(self, path: str) -> None:
        """A directory must be empty."""
        remove = os.rmdir if is_directory(self.lstat(path)) else os.unlink
        directory, name = self._locate_for_writing(path)
        with suppress(FileNotFoundError):
            remove(name, dir_fd=directory)
