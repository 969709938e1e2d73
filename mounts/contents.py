"""A mount's files in the workspace's store. Only this module changes a read-only one."""

from collections.abc import Iterable

from mounts.sources import Item
from primitives import paths
from primitives.errors import DeskhandError, path_error
from workspaces.store import Author, Entry, Store, Tree
from workspaces.store.commit import write_revision
from workspaces.store.layer import Layer
from workspaces.store.limits import STAYS_LOCAL
from workspaces.store.nodes import ROOT, Node, new_directory, new_file, new_symlink
from workspaces.store.staging import Staging

MOST_SKIPPED = 100  # A mount lists no more of the paths that it left out.


def check_vacant(tree: Tree, top: bytes) -> None:
    """A mount would hide the files that are there, or delete them."""
    for above in paths.ancestors(top):
        if (node := tree.get(above)) and not node.is_dir:
            raise path_error("ENOTDIR", above)
    if (node := tree.get(top)) and not (node.is_dir and tree.is_empty(node.ino)):
        message = f"{paths.absolute(top)} exists, and is not an empty directory."
        raise DeskhandError("EEXIST", message, top)


class Contents:
    """Stages what a source holds, and then replaces the mount's files with it."""

    def __init__(self, staging: Staging, top: bytes) -> None:
        self._staging, self._top = staging, top
        self._nodes: dict[bytes, Node] = {}
        self._size = 0
        self.skipped: dict[str, str] = {}

    def read(self, items: Iterable[Item]) -> None:
        for item in items:
            if reason := self._why_skipped(item):
                self.skip(item.name, reason)
            else:
                self._add(item)

    def skip(self, name: bytes, reason: str) -> None:
        if len(self.skipped) < MOST_SKIPPED:
            self.skipped[paths.absolute(self._top + b"/" + name)] = reason

    def _why_skipped(self, item: Item) -> str | None:
        limits, path = self._staging.limits, paths.join(self._top, item.name)
        if {b"", b".", b".."} & {*item.name.split(b"/")}:
            return "Its name is not a plain path."
        try:
            limits.check_path(path)
            if item.kind == "symlink":
                limits.check_target(item.target)
        except DeskhandError as error:
            return error.message
        if item.kind not in ("file", "directory", "symlink"):
            return "It is not a regular file."
        if limits.is_below_local(path):
            return STAYS_LOCAL
        above = filter(None, map(self._nodes.get, paths.ancestors(item.name)))
        taken = self._nodes.get(item.name)
        is_clear = not taken or (taken.is_dir and item.kind == "directory")
        if not is_clear or not all(node.is_dir for node in above):
            return "The source has a file and a folder of one name."
        return None

    def _add(self, item: Item) -> None:
        limits, path = self._staging.limits, paths.join(self._top, item.name)
        if item.kind == "file":
            limits.check_file(item.size, path)
            limits.check_size(self._size + item.size)
            content = self._staging.add(item.pieces, path)
            self._size += content.size
            node = new_file(content, 0o755 if item.is_executable else 0o644, item.mtime_ns)
        elif item.kind == "symlink":
            node = new_symlink(item.target, item.mtime_ns)
        else:
            node = new_directory(mtime_ns=item.mtime_ns)
        for above in paths.ancestors(item.name):
            self._nodes.setdefault(above, new_directory(mtime_ns=item.mtime_ns))
        self._nodes[item.name] = node
        limits.check_entries(len(self._nodes))

    def commit(self, store: Store, author: Author, *, keeps_modes: bool) -> int | None:
        """Call it under the store's write lock. It returns the new revision, if there is one."""
        layer = Layer(store.tree())
        top = _make_directories(layer, self._top)
        directories = {b"": top.ino}
        for path, old in reversed(list(layer.walk(Entry(b"", top)))):
            new = self._nodes.get(path)
            if new and keeps_modes and new.kind == old.kind:
                new = self._nodes[path] = new._replace(mode=old.mode)
            if new and (new.kind, new.mode, new.data) == (old.kind, old.mode, old.data):
                continue
            above, name = paths.split(path)
            if new and new.is_dir and old.is_dir:
                layer.update(old, new)
            elif directory := layer.get(paths.join(self._top, above)):
                layer.detach(directory.ino, name, old)
        for path in sorted(self._nodes, key=paths.parts):
            above, name = paths.split(path)
            node = layer.child(directories[above], name)
            node = node or layer.attach(directories[above], name, self._nodes[path])
            if node.is_dir:
                directories[path] = node.ino
        if not layer.nodes:
            return None
        self._staging.keep()
        return write_revision(layer, author, []).number


def _make_directories(layer: Layer, top: bytes) -> Node:
    directory, here = layer.node(ROOT), b""
    for name in paths.parts(top):
        here = paths.join(here, name)
        found = layer.child(directory.ino, name)
        directory = found or layer.attach(directory.ino, name, new_directory())
        if not directory.is_dir:
            raise path_error("ENOTDIR", here)
    return directory


def make_mount_point(store: Store, top: bytes, author: Author) -> None:
    with store.db.transaction():
        _make_directories(layer := Layer(store.tree()), top)
        if layer.nodes:
            write_revision(layer, author, [])


def remove(store: Store, top: bytes, author: Author) -> None:
    with store.db.transaction():
        layer, (above, name) = Layer(store.tree()), paths.split(top)
        if (directory := layer.get(above)) and (node := layer.get(top)):
            layer.detach(directory.ino, name, node)
            write_revision(layer, author, [])
