"""Folders on the host. Each step opens one name below a descriptor, and follows no symlink."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from django.conf import settings

from mounts.sources import OWN_PREFIXES, Item, unavailable
from primitives import paths
from primitives.errors import DeskhandError
from workspaces.store.schema import CHUNK_BYTES

_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_DEEPEST = 200


def _private() -> list[Path]:
    own = (settings.DATA_DIR, settings.RUN_DIR, settings.AUDIT_CHECKPOINT_DIR)
    stored = (settings.STORAGE_DIR / prefix for prefix in OWN_PREFIXES)
    return [Path(path).resolve() for path in (*own, *stored, Path("/proc"))]


def checked(location: str) -> str:
    """Returns the folder's path with its links resolved. They are never followed again."""
    if not os.path.isabs(location) or not os.path.isdir(location):
        raise DeskhandError("EINVAL", "location: Give the absolute path of a folder that exists.")
    folder = Path(os.path.realpath(location))
    if any(folder.is_relative_to(own) or own.is_relative_to(folder) for own in _private()):
        message = "location: It must neither hold nor lie in the server's own data, or /proc."
        raise DeskhandError("EINVAL", message)
    return str(folder)


@contextmanager
def host_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise unavailable(error.strerror) from error


class Folder:
    """`names` lead from `root`, which is trusted, to the source."""

    def __init__(self, root: Path, names: bytes = b"") -> None:
        self._root, self._names = root, paths.parts(names.strip(b"/"))
        self._private: list[os.stat_result] = []
        for path in _private():
            with suppress(OSError):
                self._private.append(path.stat())

    def _enter(self, opened: ExitStack, directory: int, name: bytes) -> int:
        opened.callback(os.close, fd := os.open(name, _DIRECTORY, dir_fd=directory))
        # The comparison is by inode, since a bind mount gives the data folder another path.
        if any(map(partial(os.path.samestat, os.fstat(fd)), self._private)):
            raise unavailable("it reaches the server's own data")
        return fd

    @contextmanager
    def opened(self, below: Sequence[bytes] = (), *, make: bool = False) -> Iterator[int]:
        with ExitStack() as opened:
            opened.callback(os.close, fd := os.open(self._root, os.O_RDONLY | os.O_DIRECTORY))
            try:
                for name in self._names:
                    fd = self._enter(opened, fd, name)
            except OSError as error:  # This must not be mistaken for a missing file in the source.
                raise unavailable(error.strerror) from error
            for name in below:
                if make:
                    with suppress(FileExistsError):
                        os.mkdir(name, dir_fd=fd)
                        os.fsync(fd)
                fd = self._enter(opened, fd, name)
            yield fd

    def items(self) -> Iterator[Item]:
        with host_errors(), self.opened() as fd:
            yield from self._walk(fd, b"")

    def _walk(self, directory: int, above: bytes) -> Iterator[Item]:
        if above.count(b"/") >= _DEEPEST:
            raise unavailable(f"its folders nest more than {_DEEPEST} deep")
        for name in sorted(map(os.fsencode, os.listdir(directory))):
            with suppress(FileNotFoundError):  # It was deleted just now.
                yield from self._visit(directory, name, paths.join(above, name))

    def _visit(self, directory: int, name: bytes, path: bytes) -> Iterator[Item]:
        status = os.stat(name, dir_fd=directory, follow_symlinks=False)
        with ExitStack() as opened:
            if stat.S_ISDIR(status.st_mode):
                fd = self._enter(opened, directory, name)
                yield Item(path, "directory", status.st_mtime_ns)
                yield from self._walk(fd, path)
            elif stat.S_ISLNK(status.st_mode):
                target = os.readlink(name, dir_fd=directory)
                yield Item(path, "symlink", status.st_mtime_ns, target=target)
            elif stat.S_ISREG(status.st_mode):
                flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
                opened.callback(os.close, fd := os.open(name, flags, dir_fd=directory))
                status = os.fstat(fd)
                kind = "file" if stat.S_ISREG(status.st_mode) else "special"
                item = Item(path, kind, status.st_mtime_ns, status.st_size, _pieces(fd))
                yield item._replace(is_executable=bool(status.st_mode & stat.S_IXUSR))
            else:
                yield Item(path, "special", status.st_mtime_ns)


def _pieces(fd: int) -> Iterator[bytes]:
    with host_errors():
        yield from iter(partial(os.read, fd, CHUNK_BYTES), b"")
