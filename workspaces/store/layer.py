"""Changed inodes and entries held in memory over a revision."""

import heapq
from collections import ChainMap
from collections.abc import Iterator, MutableMapping

from workspaces.store.nodes import Node
from workspaces.store.revisions import RevisionTree
from workspaces.store.tree import Tree

REMOVED = 0


class Layer(Tree):
    """A layer keeps link counts and totals right, and leaves POSIX's rules to its callers."""

    def __init__(self, base: RevisionTree) -> None:
        self.base = base
        self.limits = base.limits
        self.chunks = base.chunks
        self.size = base.revision.size
        self.entry_count = base.revision.entries
        self.nodes: MutableMapping[int, Node] = {}  # One with no links is gone.
        self.entries: MutableMapping[int, dict[bytes, int]] = {}
        self._parents: MutableMapping[int, list[tuple[int, bytes]]] = {}

    def node(self, ino: int) -> Node:
        return self.nodes.get(ino) or self.base.node(ino)

    def child(self, directory: int, name: bytes) -> Node | None:
        own = self.entries.get(directory)
        if own and name in own:
            return self.nodes.get(own[name])
        found = self.base.child(directory, name) if directory > 0 else None
        return found and self.nodes.get(found.ino, found)

    def children(self, directory: int, start: bytes = b"") -> Iterator[tuple[bytes, Node]]:
        own = self.entries.get(directory, {})
        added = sorted((n, self.nodes[ino]) for n, ino in own.items() if ino and n >= start)
        if directory < 0:
            return iter(added)
        inherited = (
            (name, self.nodes.get(node.ino, node))
            for name, node in self.base.children(directory, start)
            if name not in own
        )
        return heapq.merge(added, inherited)

    def parents(self, ino: int) -> list[tuple[int, bytes]]:
        own = [(d, n) for d, n in self._parents.get(ino, ()) if self.entries[d].get(n) == ino]
        inherited = self.base.parents(ino) if ino > 0 else []
        kept = [(d, n) for d, n in inherited if n not in self.entries.get(d, ())]
        return list(dict.fromkeys(own)) + kept

    def set_entry(self, directory: int, name: bytes, node: Node | None) -> None:
        """Sets or hides one entry, with no accounting."""
        self.entries.setdefault(directory, {})[name] = node.ino if node else REMOVED
        if node:
            self.nodes[node.ino] = node
            self._parents.setdefault(node.ino, []).append((directory, name))

    def attach(self, directory: int, name: bytes, node: Node) -> Node:
        """Adds a link to a new or existing inode, under a name that is free."""
        if not node.links:
            self.size += node.size
        self.entry_count += 1
        node = node._replace(links=node.links + 1)
        self.set_entry(directory, name, node)
        return node

    def detach(self, directory: int, name: bytes, node: Node) -> None:
        """Removes a link, and everything below it if it is a directory."""
        todo = [(directory, name, node)]
        while todo:
            directory, name, node = todo.pop()
            node = self.nodes.get(node.ino, node)
            if node.is_dir:
                todo.extend((node.ino, *child) for child in self.children(node.ino))
            self.set_entry(directory, name, None)
            self.nodes[node.ino] = node._replace(links=node.links - 1)
            self.entry_count -= 1
            if node.links == 1:
                self.size -= node.size

    def update(self, old: Node, new: Node) -> Node:
        """Gives an inode the attributes of `new`, under all of its names."""
        self.size += new.size - old.size
        node = self.nodes[old.ino] = new._replace(ino=old.ino, links=old.links)
        return node

    def check_quota(self, growth: int = 0) -> None:
        # A workspace over its quota may still shrink.
        if self.size + growth > self.base.revision.size:
            self.limits.check_size(self.size + growth)
        if self.entry_count > self.base.revision.entries:
            self.limits.check_entries(self.entry_count)

    def check_room(self, growth: int = 0) -> None:
        """Checks the quota and the team's limit, as if the files held `growth` more bytes."""
        self.check_quota(growth)
        if self.size + growth > self.base.revision.size and self.limits.check_team:
            self.limits.check_team(self.size + growth)


class StackedLayer(Layer):
    """Its entries lie over another layer, which stays as it is until `apply`."""

    def __init__(self, below: Layer) -> None:
        super().__init__(below.base)
        self._below = below
        self._own_nodes, self._own_entries = self.nodes, self.entries
        self._own_parents = self._parents
        self.nodes = ChainMap(self._own_nodes, below.nodes)
        self.entries = ChainMap(self._own_entries, below.entries)
        self._parents = ChainMap(self._own_parents, below._parents)

    def set_entry(self, directory: int, name: bytes, node: Node | None) -> None:
        ino = node.ino if node else REMOVED
        if node:
            self._own_nodes[ino] = node
        if (names := self._own_entries.get(directory)) is None:
            if (names := self._below.entries.get(directory, {})).get(name) == ino:
                return
            names = self._own_entries[directory] = dict(names)
        names[name] = ino
        if node:
            if ino not in self._own_parents:
                self._own_parents[ino] = list(dict.fromkeys(self._below._parents.get(ino, ())))
            self._own_parents[ino].append((directory, name))

    def apply(self) -> None:
        self._below.nodes.update(self._own_nodes)
        self._below.entries.update(self._own_entries)
        self._below._parents.update(self._own_parents)
