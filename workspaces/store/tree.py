"""What every view of a workspace can do, given four ways to read its inodes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple

from primitives import paths
from primitives.errors import DeskhandError, path_error
from workspaces.store.chunks import Chunks
from workspaces.store.limits import Limits
from workspaces.store.nodes import FILE, ROOT, SYMLINK, Node


class Resolved(NamedTuple):
    """A path leads here once its symlinks and dot segments are resolved."""

    path: bytes
    node: Node | None


class Entry(NamedTuple):
    path: bytes
    node: Node

    @property
    def base_directory(self) -> bytes:
        """It is the directory itself, or the one that holds any other entry."""
        return self.path if self.node.is_dir else paths.split(self.path)[0]


class Tree(ABC):
    limits: Limits
    chunks: Chunks
    number = 0  # Only a revision's tree has one.
    has_chunks = True

    @abstractmethod
    def node(self, ino: int) -> Node: ...

    @abstractmethod
    def child(self, directory: int, name: bytes) -> Node | None: ...

    @abstractmethod
    def children(self, directory: int, start: bytes = b"") -> Iterator[tuple[bytes, Node]]:
        """Yields them in name order, from `start` on."""

    @abstractmethod
    def parents(self, ino: int) -> list[tuple[int, bytes]]:
        """Lists the directory and name of each link to an inode."""

    def read(self, node: Node, start: int = 0, end: int | None = None) -> Iterator[bytes]:
        return self.chunks.read(node.content, start, end)

    def is_empty(self, directory: int) -> bool:
        return next(self.children(directory), None) is None

    def get(self, path: bytes) -> Node | None:
        """Returns the node at exactly this path. No symlink is followed."""
        node = self.node(ROOT)
        for name in paths.parts(path):
            found = self.child(node.ino, name) if node.is_dir else None
            if found is None:
                return None
            node = found
        return node

    def resolve(self, path: bytes, *, follow: bool = True) -> Resolved:
        """Resolves as the kernel would, but never leaves the tree. The end may be missing."""
        self.limits.check_path(path)
        todo = [name for name in reversed(path.split(b"/")) if name]
        names: list[bytes] = []
        trail: list[Node | None] = [self.node(ROOT)]
        hops = 0
        while todo:
            name, here = todo.pop(), trail[-1]
            if here is not None and not here.is_dir:
                raise path_error("ENOTDIR", b"/".join(names))
            if name in (b".", b".."):
                if here is None:
                    raise path_error("ENOENT", b"/".join(names))
                if name == b"..":
                    if not names:
                        raise _outside(path)
                    del names[-1], trail[-1]
                continue
            node = here and self.child(here.ino, name)
            if node is None or node.kind != SYMLINK or not (todo or follow):
                names.append(name)
                trail.append(node)
                continue
            hops += 1
            if hops > self.limits.symlink_hops:
                message = (
                    f"{paths.absolute(path)} passes more than {self.limits.symlink_hops} "
                    "symbolic links (DESKHAND_MAX_SYMLINK_HOPS)."
                )
                raise DeskhandError("ELOOP", message, path)
            target: bytes | None = node.data
            if node.data.startswith(b"/"):
                target = paths.below_mount(node.data)
                del names[:], trail[1:]
            if target is None:
                raise _outside(path)
            todo.extend(part for part in reversed(target.split(b"/")) if part)
        return Resolved(b"/".join(names), trail[-1])

    def find(self, path: bytes, *, follow: bool = True) -> Entry:
        resolved = self.resolve(path, follow=follow)
        if resolved.node is None:
            raise path_error("ENOENT", path)
        return Entry(resolved.path, resolved.node)

    def find_file(self, path: bytes) -> Entry:
        entry = self.find(path)
        if entry.node.kind != FILE:
            raise path_error("EISDIR", path)
        return entry

    def find_directory(self, path: bytes) -> Entry:
        entry = self.find(path)
        if not entry.node.is_dir:
            raise path_error("ENOTDIR", path)
        return entry

    def walk(
        self, top: Entry, start: bytes = b"", skip: Callable[[bytes], bool] | None = None
    ) -> Iterator[Entry]:
        """Yields everything below `top`, parents first, from the relative path `start` on."""
        resume = paths.parts(start)
        stack = [(top.path, self.children(top.node.ino, resume[0] if resume else b""))]
        while stack:
            directory, children = stack[-1]
            child = next(children, None)
            if child is None:
                stack.pop()
                resume = []
                continue
            name, node = child
            path = paths.join(directory, name)
            resume = resume[1:] if resume and resume[0] == name else []
            if skip and skip(path):
                resume = []
                continue
            if not resume:
                yield Entry(path, node)
            if node.is_dir:
                stack.append((path, self.children(node.ino, resume[0] if resume else b"")))
            else:
                resume = []

    def paths_of(self, ino: int) -> Iterator[bytes]:
        """A layer may still list a directory that is gone, so every way up is tried."""
        todo = [(directory, name, {ino}) for directory, name in reversed(self.parents(ino))]
        while todo:
            directory, path, seen = todo.pop()
            if directory == ROOT:
                yield path
            elif directory not in seen:
                seen.add(directory)
                todo += [(d, paths.join(name, path), seen) for d, name in self.parents(directory)]


def _outside(path: bytes) -> DeskhandError:
    return DeskhandError("EACCES", f"{paths.absolute(path)} leads outside /workspace.", path)
