"""A layer over the head that can have contents which the store lacks: merged, or another's."""

from collections.abc import Collection, Iterable, Iterator

from blake3 import blake3

from workspaces.store.git_index import repository_of
from workspaces.store.layer import Layer
from workspaces.store.line_merge import merge_cleanly
from workspaces.store.nodes import FILE, Node
from workspaces.store.patches import TEXT_BYTES
from workspaces.store.revisions import RevisionTree
from workspaces.store.staging import Staging
from workspaces.store.tree import Tree

_MOST_BYTES = 128 << 20  # Lines are merged under the write lock, so only so many are read.


class MergedLayer(Layer):
    def __init__(self, head: RevisionTree, staging: Staging) -> None:
        super().__init__(head)
        self._staging, self._room = staging, _MOST_BYTES
        self._merged: dict[bytes, bytes] = {}
        self._borrowed: dict[bytes, Tree] = {}

    def read(self, node: Node, start: int = 0, end: int | None = None) -> Iterator[bytes]:
        if node.data in self._merged:
            return iter([self._merged[node.data][start:end]])
        if node.data in self._borrowed:
            return self._borrowed[node.data].read(node, start, end)
        return super().read(node, start, end)

    def borrow(self, tree: Tree, nodes: Iterable[Node | None]) -> None:
        """Makes these files of another store readable here."""
        self._borrowed |= {node.data: tree for node in nodes if node and node.kind == FILE}

    def merge_file(self, path: bytes, old: Node, current: Node, new: Node) -> Node | None:
        """Returns the file with both changes of `old`, or None if they clash."""
        versions = old, current, new
        if {node.kind for node in versions} != {FILE} or repository_of(path):
            return None
        if len({node.mode for node in versions}) == len(versions):
            return None
        merged = new._replace(mode=current.mode if new.mode == old.mode else new.mode)
        if current.data in (old.data, new.data):
            return merged
        if new.data == old.data:
            return merged._replace(data=current.data, size=current.size)
        sizes = [node.size for node in versions]
        if max(sizes) > TEXT_BYTES or sum(sizes) > self._room:
            return None
        self._room -= sum(sizes)
        if (data := merge_cleanly(*(b"".join(self.read(node)) for node in versions))) is None:
            return None
        self._merged[digest := blake3(data).digest()] = data
        return merged._replace(data=digest, size=len(data))

    def keep(self, nodes: Iterable[Node | None], staged: Collection[bytes]) -> None:
        """Stores the contents of these, in the transaction that commits. Some are `staged`."""
        elsewhere = self._merged.keys() | self._borrowed.keys()
        wanted = {node.data: node for node in nodes if node and node.kind == FILE}
        wanted = {digest: node for digest, node in wanted.items() if digest in elsewhere}
        for digest in wanted.keys() - set(staged):
            self._staging.add(self.read(wanted[digest]))
        if wanted:
            self._staging.keep(node.content for node in wanted.values())
