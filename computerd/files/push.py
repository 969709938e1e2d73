"""Writes changes from the store into /workspace, through the mount that the container sees.

The host pushes, and not the agent. It then knows what was written without trusting the agent, and
copy mode fills its directory with the same code. Every step opens one name below a descriptor, and
follows no symlink.
"""

import errno
import os
import secrets
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress

from computerd import linux
from computerd.files.opener import RACES, Opener
from computerd.files.pauses import Pauses, PushPause
from computerd.files.volume import Volume
from primitives import paths
from workspaces.store import Tree
from workspaces.store.diff import Change
from workspaces.store.nodes import FILE, Node, storable_time
from workspaces.store.schema import CHUNK_BYTES

TEMPORARY = b".deskhand-"
_FOR_WRITING = os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK


class Push:
    """`applied` lists what got through. A path that the container holds in some other shape is
    left as it is. While processes run, so is a file that changed a moment ago, and no file is
    taken from under one that is writing it. `pause` is None if nothing runs."""

    def __init__(self, volume: Volume, tree: Tree, pause: PushPause | None) -> None:
        self.has_processes = pause is not None
        self.applied: list[Change] = []
        self.undeleted: list[Change] = []  # These files are open for writing, and stay.
        self.written: dict[bytes, Node] = {}
        self._pauses = Pauses(pause)
        self._volume = volume
        self._tree = tree
        self._owner = volume.owner if os.geteuid() == 0 else -1
        self._opener = Opener(stat.S_IRWXU)
        self._stack: list[tuple[bytes, int]] = []
        self._first_names: dict[int, bytes] = {}

    def apply(self, changes: Sequence[Change]) -> None:
        try:
            with self._opened():
                self._apply(changes)
        finally:
            self.applied.sort(key=lambda change: paths.parts(change.path))

    def rename(self, source: bytes, path: bytes) -> bool:
        with self._opened(), suppress(OSError), self._lasting_slot(source) as (old_fd, old_name):
            linux.rename_noreplace(old_fd, old_name, *self._slot(path))
            return True
        return False

    @contextmanager
    def _opened(self) -> Iterator[None]:
        with closing(self._opener):
            self._stack = [(b"", self._opener.directory(self._volume.view)[0])]
            try:
                yield
            finally:
                self._pauses.end()
                for _, fd in self._stack:
                    os.close(fd)

    @contextmanager
    def _lasting_slot(self, path: bytes) -> Iterator[tuple[int, bytes]]:
        """Gives a path's directory and name. The directory stays open while others are visited."""
        directory, name = self._slot(path)
        fd = os.dup(directory)
        try:
            yield fd, name
        finally:
            os.close(fd)

    def _apply(self, changes: Sequence[Change]) -> None:
        for change in reversed(changes):
            if change.new is not None:
                continue
            self._pauses.begin()
            if change.path in self._pauses.being_written:
                self.undeleted.append(change)
            else:
                with self._attempt(change):
                    self._check(change)
                    self._remove(change.path)
        for change in changes:
            if change.new is not None:
                with self._attempt(change):
                    self._put(change, change.new)
        self._pauses.end()
        # Times come last, because every change inside a directory moves its time.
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
        while not paths.is_within(path, self._stack[-1][0]):
            os.close(self._stack.pop()[1])
        for name in paths.parts(paths.relative(path, self._stack[-1][0])):
            above, parent = self._stack[-1]
            self._stack.append((paths.join(above, name), self._opener.directory(name, parent)[0]))
        return self._stack[-1][1]

    def _slot(self, path: bytes) -> tuple[int, bytes]:
        above, name = paths.split(path)
        return self._directory(above), name

    def _check(self, change: Change) -> None:
        """A job may have written the path since the last scan, and that would be lost."""
        if not self.has_processes:
            return
        self._pauses.begin()
        directory, name = self._slot(change.path)
        old, seen = change.old, None
        with suppress(FileNotFoundError):
            seen = os.stat(name, dir_fd=directory, follow_symlinks=False)
        if seen is None or _is_special(seen):
            unchanged = old is None or change.new is None
        elif old is None or old.is_dir:
            unchanged = stat.S_ISDIR(seen.st_mode)
        else:
            now = (seen.st_size, storable_time(seen.st_mtime_ns), stat.S_IMODE(seen.st_mode))
            unchanged = now == (old.size, old.mtime_ns, old.mode)
        if not unchanged:
            raise OSError(errno.EEXIST, "changed in the container")

    def _require_closed(self, path: bytes) -> None:
        if path in self._pauses.being_written:
            raise OSError(errno.EEXIST, "open for writing in the container")

    def _remove(self, path: bytes) -> None:
        self._require_closed(path)
        directory, name = self._slot(path)
        with suppress(FileNotFoundError):
            try:
                os.unlink(name, dir_fd=directory)
            except IsADirectoryError:
                self._remove_directory(path)

    def _remove_directory(self, path: bytes) -> None:
        """A stale socket or a local path is no work to protect, and would keep it for ever."""
        fd = self._directory(path)
        found = {name: os.stat(name, dir_fd=fd, follow_symlinks=False) for name in os.listdir(fd)}
        is_local = self._tree.limits.is_local
        if all(
            _is_special(s) or is_local(paths.join(path, os.fsencode(n))) for n, s in found.items()
        ):
            with suppress(PermissionError):  # It belongs to another user of the container.
                self._empty(path)
            self._pauses.begin()
        directory, last = self._slot(path)
        os.rmdir(last, dir_fd=directory)

    def _empty(self, top: bytes) -> None:
        """Unlike `shutil.rmtree`, it gets into directories whatever their modes."""
        directories = [top]
        for path in directories:
            if path != top:  # This is a local path, which may be large.
                self._pauses.end()
            for name in map(os.fsencode, os.listdir(fd := self._directory(path))):
                try:
                    os.unlink(name, dir_fd=fd)
                except IsADirectoryError:
                    if len(path) < self._tree.limits.path_bytes:  # A tree can have any depth.
                        directories.append(paths.join(path, name))
        for path in reversed(directories[1:]):
            directory, name = self._slot(path)
            os.rmdir(name, dir_fd=directory)

    def _put(self, change: Change, node: Node) -> None:
        if node.size > CHUNK_BYTES:  # Processes need not wait while it is unpacked.
            self._pauses.end()
        self._pauses.end_if_long()
        if not node.is_dir:
            self._replace(change, node)
            return
        if not change.keeps_directory:
            self._make_directory(change)
            os.fchown(self._directory(change.path), self._owner, self._owner)
        if not change.is_directory_time:
            self._opener.set_directory_mode(self._directory(change.path), node.mode)

    def _make_directory(self, change: Change) -> None:
        if change.old is None:
            directory, name = self._slot(change.path)
            with suppress(FileExistsError):
                os.mkdir(name, 0o700, dir_fd=directory)
                return
        self._check(change)
        self._require_closed(change.path)
        directory, name = self._slot(change.path)
        with suppress(FileNotFoundError, IsADirectoryError):
            os.unlink(name, dir_fd=directory)
        with suppress(FileExistsError):
            os.mkdir(name, 0o700, dir_fd=directory)

    def _replace(self, change: Change, node: Node) -> None:
        """Writes the file under another name first, so that a failure leaves no half of it."""
        path, temporary = change.path, TEMPORARY + secrets.token_hex(8).encode()
        with self._lasting_slot(path) as (directory, _):
            try:
                if first := self._first_names.get(node.ino):
                    source, source_name = self._slot(first)
                    os.link(source_name, temporary, src_dir_fd=source, dst_dir_fd=directory,
                            follow_symlinks=False)  # fmt: skip
                else:
                    self._create(directory, temporary, node)
                self._install(change, node, directory, temporary)
            except BaseException:
                with suppress(OSError):
                    os.unlink(temporary, dir_fd=directory)
                raise
        if node.links > 1:
            self._first_names.setdefault(node.ino, path)
        elif node.kind == FILE:
            self.written[path] = node

    def _install(self, change: Change, node: Node, directory: int, temporary: bytes) -> None:
        name = paths.split(change.path)[1]
        if change.old is None:  # Taking a free name needs no pause.
            with suppress(OSError):
                linux.rename_noreplace(directory, temporary, directory, name)
                return
        elif self.has_processes and change.old.size > CHUNK_BYTES and node.kind == FILE:
            # An overlay copies a stored file up as it is opened, which would prolong the pause.
            self._pauses.end()
            with suppress(OSError):
                os.close(os.open(name, _FOR_WRITING, dir_fd=directory))
        self._check(change)
        if self._overwrite(change, node, directory, temporary):
            os.unlink(temporary, dir_fd=directory)
        else:
            if change.old and change.old.is_dir:
                self._remove(change.path)
            os.rename(temporary, name, src_dir_fd=directory, dst_dir_fd=directory)

    def _overwrite(self, change: Change, node: Node, directory: int, temporary: bytes) -> bool:
        """Writes in place, as an editor saves, so that descriptors and watchers stay with the file.
        It declines for a program that is running, and for a file with other hard links."""
        path, old, _ = change
        is_plain = old is not None and old.kind == node.kind == FILE and node.links == 1
        with ExitStack() as opened:
            try:
                if not (self.has_processes and is_plain) or path in self._pauses.executed:
                    raise OSError(errno.EINVAL, "to be replaced")
                fd = os.open(paths.split(path)[1], _FOR_WRITING, dir_fd=directory)
                opened.callback(os.close, fd)
                if not stat.S_ISREG((seen := os.fstat(fd)).st_mode) or seen.st_nlink > 1:
                    raise OSError(errno.EINVAL, "to be replaced")
            except OSError:
                self._require_closed(path)
                return False
            # Once it has begun, only the rename can mend a failure.
            with suppress(OSError):
                opened.callback(os.close, source := self._opener.file(temporary, directory))
                while old and old.data != node.data and os.sendfile(fd, source, None, 1 << 30):
                    pass
                os.ftruncate(fd, node.size)
                os.fchmod(fd, node.mode)
                os.utime(fd, ns=(node.mtime_ns, node.mtime_ns))
                return True
        return False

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


def _is_special(seen: os.stat_result) -> bool:
    return stat.S_IFMT(seen.st_mode) not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)
