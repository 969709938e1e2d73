"""Applies changes made against one tree to another that may have moved on."""

from collections.abc import Sequence

from primitives import paths
from workspaces.store.diff import Change
from workspaces.store.layer import Layer
from workspaces.store.mounts import Mounts
from workspaces.store.nodes import ROOT, Node, equivalent, new_directory
from workspaces.store.tree import Tree


def merge(target: Layer, changes: Sequence[Change], source: Tree) -> list[bytes]:
    """The changes win. Returns the paths where they overwrote somebody else's work.

    `changes` is in diff order, and `source` is the tree that they lead to.
    """
    run = _Merge(target, source, {change.path for change in changes})
    for change in reversed(changes):
        if change.new is None:
            run.remove(change)
    for change in changes:
        if change.new is not None:
            run.put(change, change.new)
    return sorted(run.conflicts)


def split_by_mounts(mounts: Mounts, changes: Sequence[Change]) -> tuple[list[Change], list[Change]]:
    """Returns the changes that the mounts allow, and those that they refuse."""
    if not mounts:
        return list(changes), []
    cut = {c.path for c in changes if c.path in mounts.anchors and not (c.new and c.new.is_dir)}
    allowed: list[Change] = []
    refused: list[Change] = []
    for change in changes:
        # A mount that was moved away whole must not count as emptied.
        is_cut = change.path in cut or mounts.holding(change.path) in cut
        (refused if is_cut or mounts.is_read_only(change.path) else allowed).append(change)
    return allowed, refused


class _Merge:
    def __init__(self, target: Layer, source: Tree, changed: set[bytes]) -> None:
        self.target = target
        self.source = source
        self.changed = changed
        self.conflicts: set[bytes] = set()
        self._directories = {b"": ROOT}
        self._linked: dict[int, int] = {}

    def remove(self, change: Change) -> None:
        above, name = paths.split(change.path)
        directory = self._existing(above)
        current = directory and self.target.child(directory, name)
        if not directory or not current:
            return
        emptied = current.is_dir and change.old and change.old.is_dir
        # What another writer added to a directory was not ours to remove.
        if emptied and not self.target.is_empty(current.ino):
            return
        if not equivalent(current, change.old):
            self.conflicts.add(change.path)
        self._directories.pop(change.path, None)
        self.target.detach(directory, name, current)

    def put(self, change: Change, new: Node) -> None:
        if change.is_directory_time:
            current = self.target.get(change.path)
            if current and current.is_dir:
                self.target.update(current, current._replace(mtime_ns=new.mtime_ns))
            return
        # A mere touch must not bring back what another writer replaced or deleted.
        if equivalent(change.old, new) and not equivalent(self.target.get(change.path), new):
            return
        above, name = paths.split(change.path)
        directory = self._made(above)
        current = self.target.child(directory, name) if name else self.target.node(ROOT)
        if not equivalent(current, change.old) and not equivalent(current, new):
            self.conflicts.add(change.path)
        # Our own removals are done, so anything left in it is another writer's.
        if current and current.is_dir and not new.is_dir and not self.target.is_empty(current.ino):
            self.conflicts.add(change.path)
        twin = self._twin(new) if new.links > 1 else None
        if current and twin and current.ino == twin.ino:
            return
        if current and not twin and current.kind == new.kind and current.links == 1:
            placed = self.target.update(current, new)
        else:
            if current:
                self._directories.pop(change.path, None)
                self.target.detach(directory, name, current)
            placed = self.target.attach(directory, name, twin or new.renewed())
        if new.links > 1:
            self._linked[new.ino] = placed.ino

    def _twin(self, new: Node) -> Node | None:
        """Finds the inode in the target that a hard link should share."""
        if new.ino in self._linked:
            return self.target.node(self._linked[new.ino])
        for path in self.source.paths_of(new.ino):
            if path in self.changed or self.target.limits.mounts.is_read_only(path):
                continue
            if equivalent(node := self.target.get(path), new):
                return node
        return None

    def _existing(self, path: bytes) -> int | None:
        if path not in self._directories:
            node = self.target.get(path)
            if not node or not node.is_dir:
                return None
            self._directories[path] = node.ino
        return self._directories[path]

    def _made(self, path: bytes) -> int:
        """Brings back any directory that another writer removed or replaced."""
        if found := self._existing(path):
            return found
        directory, here = ROOT, b""
        for name in paths.parts(path):
            here = paths.join(here, name)
            node = self.target.child(directory, name)
            if not node or not node.is_dir:
                self.conflicts.add(here)
                if node:
                    self.target.detach(directory, name, node)
                model = self.source.get(here) or new_directory()
                node = self.target.attach(directory, name, model.renewed())
            directory = self._directories[here] = node.ino
        return directory
