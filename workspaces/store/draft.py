"""A private set of changes over a revision, made with file system verbs."""

import time
from collections.abc import Iterator
from functools import cached_property

from primitives import paths
from primitives.errors import DeskhandError, path_error
from workspaces.store.layer import Layer
from workspaces.store.mounts import Mounts
from workspaces.store.nodes import (
    FILE,
    ROOT,
    Content,
    Node,
    new_directory,
    new_file,
    new_symlink,
    storable_time,
)
from workspaces.store.revisions import RevisionTree
from workspaces.store.staging import ContentWriter, Staging
from workspaces.store.tree import Entry, Resolved

_APPENDING_BYTES = 32 << 20  # Each file that is appended to holds up to a chunk in memory.


class Draft(Layer):
    """A verb that is refused for its paths changes nothing. One refused for the quota has
    already acted, so the draft cannot be committed until it shrinks again."""

    def __init__(self, base: RevisionTree, staging: Staging) -> None:
        super().__init__(base)
        self.chunks = self.staging = staging
        self._appending: dict[int, ContentWriter] = {}
        self._unchecked_bytes = 0
        # Whoever fills the draft may list conflicts here, for its revision to record.
        self.conflicts: list[bytes] = []

    @cached_property
    def mounts(self) -> Mounts:
        """A draft with a root of its own, such as an isolate's /tmp, has none."""
        return self.limits.mounts if self.node(ROOT).ino == ROOT else Mounts({})

    def read(self, node: Node, start: int = 0, end: int | None = None) -> Iterator[bytes]:
        self.seal_file(node)
        return super().read(node, start, end)

    def seal(self) -> None:
        for writer in self._appending.values():
            writer.seal()

    def drop_overwritten(self) -> None:
        """Forgets contents that no file has any more, so that a commit does not store them."""
        self.seal()
        self._appending.clear()
        files = (node for node in self.nodes.values() if node.links and node.kind == FILE)
        self.staging.retain(node.content for node in files)

    def seal_file(self, node: Node) -> None:
        """Makes the file's content usable elsewhere, even while it is being appended to."""
        if writer := self._appending.get(node.ino):
            writer.seal()

    def write(
        self, path: bytes, content: Content, *, mode: int | None = None, parents: bool = False
    ) -> Entry:
        """Writes through symlinks and hard links, and keeps the mode unless given one."""
        resolved = self.resolve(path)
        if resolved.node is None:
            new = new_file(content, 0o644 if mode is None else mode)
            return self._create(resolved, new, parents)
        if resolved.node.is_dir:
            raise path_error("EISDIR", path)
        self._check_writable(Entry(resolved.path, resolved.node))
        self._appending.pop(resolved.node.ino, None)
        new = new_file(content, resolved.node.mode if mode is None else mode)
        return self._change(Entry(resolved.path, resolved.node), new)

    def append(self, path: bytes, data: bytes) -> Entry:
        """Only the first append to a file reads what it held."""
        resolved = self.resolve(path)
        entry = self.find_file(path) if resolved.node else self.write(path, self.staging.add(()))
        self._check_writable(entry)
        writer = self._appending.get(entry.node.ino)
        if writer is None:
            writer = ContentWriter(self.staging, entry.path)
            for piece in self.read(entry.node):
                writer.write(piece)
            self._unchecked_bytes += writer.held_bytes
            self._appending[entry.node.ino] = writer
        writer.write(data)
        self._limit_buffers(len(data))
        return self._change(entry, new_file(writer.content, entry.node.mode))

    def _limit_buffers(self, more: int) -> None:
        self._unchecked_bytes += more
        if self._unchecked_bytes > _APPENDING_BYTES:
            self._unchecked_bytes = 0
            if sum(writer.held_bytes for writer in self._appending.values()) > _APPENDING_BYTES:
                self.seal()
                self._appending.clear()

    def mkdir(self, path: bytes, *, mode: int = 0o755, parents: bool = False) -> Entry:
        return self._create(self._vacant(path), new_directory(mode), parents)

    def symlink(self, path: bytes, target: bytes, *, parents: bool = False) -> Entry:
        self.limits.check_target(target)
        return self._create(self._vacant(path), new_symlink(target), parents)

    def link(self, source: bytes, path: bytes, *, parents: bool = False) -> Entry:
        origin, node = self.find(source, follow=False)
        self.mounts.check_writable(origin)
        resolved = self._vacant(path)
        if node.is_dir:
            raise path_error("EISDIR", source)
        return self._create(resolved, node, parents)

    def chmod(self, path: bytes, mode: int) -> Entry:
        entry = self.find(path)
        self._check_writable(entry)
        return self._change(entry, entry.node._replace(mode=mode & 0o7777))

    def set_mtime(self, path: bytes, mtime_ns: int, *, follow: bool = True) -> Entry:
        entry = self.find(path, follow=follow)
        self._check_writable(entry)
        return self._change(entry, entry.node._replace(mtime_ns=storable_time(mtime_ns)))

    def remove(self, path: bytes, *, recursive: bool = False) -> Entry:
        entry = self._movable(path)
        if entry.node.is_dir and not recursive and not self.is_empty(entry.node.ino):
            raise path_error("ENOTEMPTY", path)
        self.detach(*self._slot(entry.path), entry.node)
        return entry

    def move(self, source: bytes, destination: bytes, *, parents: bool = False) -> Entry:
        """Acts as rename(2). It changes one entry, whatever a directory holds."""
        entry = self._movable(source)
        resolved = self._destination(entry, destination)
        if resolved.node and resolved.node.ino == entry.node.ino:
            return Entry(resolved.path, resolved.node)
        directory, name = self._make_room(entry, resolved, parents)
        self.set_entry(*self._slot(entry.path), None)
        self.set_entry(directory, name, entry.node)
        return Entry(resolved.path, entry.node)

    def copy(self, source: bytes, destination: bytes, *, parents: bool = False) -> Entry:
        """Copies a whole tree, links as links, keeping modes and times. Contents are shared."""
        entry = self.find(source, follow=False)
        resolved = self._destination(entry, destination)
        if resolved.path == entry.path:
            raise DeskhandError("EINVAL", "The source and the destination are the same.", source)
        self.seal()
        top = self.attach(*self._make_room(entry, resolved, parents), entry.node.renewed())
        copies = {entry.path: top.ino}
        for path, node in self.walk(entry) if entry.node.is_dir else ():
            directory, name = paths.split(path)
            copied = self.attach(copies[directory], name, node.renewed())
            if node.is_dir:
                copies[path] = copied.ino
            self.check_quota()
        self.check_quota()
        return Entry(resolved.path, top)

    def _movable(self, path: bytes) -> Entry:
        entry = self.find(path, follow=False)
        if not entry.path:
            raise DeskhandError("EINVAL", "/workspace itself cannot be moved or removed.", b"")
        self.mounts.check_removable(entry.path)
        return entry

    def _check_writable(self, entry: Entry) -> None:
        if self.mounts:
            others = self.paths_of(entry.node.ino) if entry.node.links > 1 else ()
            for path in (entry.path, *others):
                self.mounts.check_writable(path)

    def _vacant(self, path: bytes) -> Resolved:
        resolved = self.resolve(path, follow=False)
        if resolved.node is not None:
            raise path_error("EEXIST", path)
        return resolved

    def _destination(self, entry: Entry, path: bytes) -> Resolved:
        if path.endswith(b"/") and not entry.node.is_dir:
            message = "The destination is the file's whole new path, and cannot end in a slash."
            raise DeskhandError("EISDIR", message, path.rstrip(b"/"))
        return self.resolve(path, follow=False)

    def _make_room(self, entry: Entry, resolved: Resolved, parents: bool) -> tuple[int, bytes]:
        self.limits.check_stored(resolved.path)
        self.mounts.check_removable(resolved.path)
        for local in self.limits.local_below(resolved.path):
            if self.get(paths.join(entry.path, paths.relative(local, resolved.path))):
                self.limits.check_stored(local)
        if entry.node.is_dir and paths.is_within(resolved.path, entry.path):
            raise DeskhandError("EINVAL", "A directory cannot go inside itself.", resolved.path)
        if entry.node.is_dir and len(resolved.path) > len(entry.path):
            longest = max((below.path for below in self.walk(entry)), key=len, default=entry.path)
            self.limits.check_path(paths.join(resolved.path, paths.relative(longest, entry.path)))
        if old := resolved.node:
            if old.is_dir != entry.node.is_dir:
                raise path_error("EISDIR" if old.is_dir else "ENOTDIR", resolved.path)
            if old.is_dir and not self.is_empty(old.ino):
                raise path_error("ENOTEMPTY", resolved.path)
        slot = self._slot(resolved.path, parents)
        if old:
            self.detach(*slot, old)
        return slot

    def _create(self, resolved: Resolved, node: Node, parents: bool) -> Entry:
        self.limits.check_stored(resolved.path)
        (self.mounts.check_writable if node.is_dir else self.mounts.check_removable)(resolved.path)
        # A new entry is no older than its directory, which `find -newer` would show.
        now = 0 if node.links else node.mtime_ns
        node = self.attach(*self._slot(resolved.path, parents, now), node)
        self.check_quota()
        return Entry(resolved.path, node)

    def _change(self, entry: Entry, new: Node) -> Entry:
        node = self.update(entry.node, new)
        self.check_quota()
        return Entry(entry.path, node)

    def _slot(self, path: bytes, parents: bool = False, now: int = 0) -> tuple[int, bytes]:
        """Returns the directory and name of a resolved path that is about to change."""
        self.limits.check_path(path)
        *names, last = paths.parts(path)
        directory, now = self.node(ROOT), now or time.time_ns()
        for name in names:
            child = self.child(directory.ino, name)
            if child is None:
                if not parents:
                    raise path_error("ENOENT", paths.split(path)[0])
                self.nodes[directory.ino] = directory._replace(mtime_ns=now)
                child = self.attach(directory.ino, name, new_directory())
            directory = child
        self.nodes[directory.ino] = directory._replace(mtime_ns=now)
        return directory.ino, last
