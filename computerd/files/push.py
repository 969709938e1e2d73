"""Writes changes from the store into /workspace, through the mount that the container sees."""

import errno
import os
import secrets
import stat
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress

from computerd.files.opener import RACES, Opener
from computerd.files.volume import Volume
from workspaces.store import Tree, paths
from workspaces.store.diff import Change
from workspaces.store.nodes import FILE, Node


class Push:
    """`applied` lists what got through. A path that the container holds in some other shape is
    left as it is."""

    def __init__(self, volume: Volume, tree: Tree) -> None:
        self.applied: list[Change] = []
        self.written: dict[bytes, Node] = {}
        self._volume = volume
        self._tree = tree
        self._owner = volume.owner if os.geteuid() == 0 else -1
        self._opener = Opener(stat.S_IRWXU)
        self._trail: list[tuple[bytes, int]] = []
        self._first_names: dict[int, bytes] = {}

    def apply(self, changes: Sequence[Change]) -> None:
        with closing(self._opener):
            self._trail = [(b"", self._opener.directory(self._volume.view)[0])]
            try:
                self._apply(changes)
            finally:
                for _, fd in self._trail:
                    os.close(fd)
                self.applied.sort(key=lambda change: paths.parts(change.path))

    def _apply(self, changes: Sequence[Change]) -> None:
        for change in reversed(changes):
            if change.new is None:
                with self._attempt(change):
                    self._remove(*self._slot(change.path))
        for change in changes:
            if change.new is not None:
                with self._attempt(change):
                    self._put(change, change.new)
        # Last, because every change inside a directory moves its time.
        touched = {paths.split(change.path)[0] for change in self.applied}
        touched |= {change.path for change in self.applied if change.new and change.new.is_dir}
        for path in sorted(touched, key=paths.parts):
            if (node := self._tree.get(path)) and node.is_dir:
                with self._attempt(None):
                    os.utime(self._directory(path), ns=(node.mtime_ns, node.mtime_ns))

    @contextmanager
    def _attempt(self, change: Change | None) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in RACES and error.errno != errno.ENOTEMPTY:
                raise
        else:
            if change:
                self.applied.append(change)

    def _directory(self, path: bytes) -> int:
        while not paths.is_within(path, self._trail[-1][0]):
            os.close(self._trail.pop()[1])
        for name in paths.parts(paths.relative(path, self._trail[-1][0])):
            above, parent = self._trail[-1]
            self._trail.append((paths.join(above, name), self._opener.directory(name, parent)[0]))
        return self._trail[-1][1]

    def _slot(self, path: bytes) -> tuple[int, bytes]:
        above, name = paths.split(path)
        return self._directory(above), name

    def _remove(self, directory: int, name: bytes) -> None:
        with suppress(FileNotFoundError):
            try:
                os.unlink(name, dir_fd=directory)
            except IsADirectoryError:
                os.rmdir(name, dir_fd=directory)

    def _put(self, change: Change, node: Node) -> None:
        if not node.is_dir:
            self._replace(change.path, node)
            return
        if not change.keeps_directory:
            directory, name = self._slot(change.path)
            with suppress(FileNotFoundError, IsADirectoryError):
                os.unlink(name, dir_fd=directory)
            with suppress(FileExistsError):
                os.mkdir(name, 0o700, dir_fd=directory)
            os.fchown(self._directory(change.path), self._owner, self._owner)
        if not change.is_directory_time:
            self._opener.set_directory_mode(self._directory(change.path), node.mode)

    def _replace(self, path: bytes, node: Node) -> None:
        """By rename, so that a running job sees the old file or the new one, never half of it."""
        temporary = b".deskhand-" + secrets.token_hex(8).encode()
        first = self._first_names.get(node.ino)
        source = os.dup(self._slot(first)[0]) if first else None
        try:
            directory, name = self._slot(path)
            try:
                if first:
                    os.link(paths.split(first)[1], temporary, src_dir_fd=source,
                            dst_dir_fd=directory, follow_symlinks=False)  # fmt: skip
                else:
                    self._create(directory, temporary, node)
                with suppress(FileNotFoundError, NotADirectoryError):
                    os.rmdir(name, dir_fd=directory)
                os.rename(temporary, name, src_dir_fd=directory, dst_dir_fd=directory)
            except BaseException:
                self._remove(directory, temporary)
                raise
        finally:
            if source is not None:
                os.close(source)
        if node.links > 1:
            self._first_names.setdefault(node.ino, path)
        elif node.kind == FILE:
            self.written[path] = node

    def _create(self, directory: int, name: bytes, node: Node) -> None:
        times = (node.mtime_ns, node.mtime_ns)
        if node.kind != FILE:
            os.symlink(node.data, name, dir_fd=directory)
            os.chown(name, self._owner, self._owner, dir_fd=directory, follow_symlinks=False)
            os.utime(name, ns=times, dir_fd=directory, follow_symlinks=False)
            return
        fd = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=directory)
        with open(fd, "wb") as file:
            file.writelines(self._tree.read(node))
            file.flush()
            os.fchown(fd, self._owner, self._owner)
            os.fchmod(fd, node.mode)
            os.utime(fd, ns=times)
