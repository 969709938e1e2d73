"""Telling a git index that was only refreshed from one that stages something else."""

import io

from workspaces.store.nodes import FILE, Node
from workspaces.store.tree import Tree

_MOST_BYTES = 64 << 20


def repository_of(path: bytes) -> bytes | None:
    """The .git that it is in, or is."""
    above, found, _ = (b"/%s/" % path).partition(b"/.git/")
    return (above + b"/.git")[1:] if found else None


class Indexes:
    """`git status` rewrites the times and inode numbers in an index, and nothing else.

    They are read under the write lock, so only so many bytes are. The rest count as different.
    """

    def __init__(self, tree: Tree) -> None:
        self._tree, self._room = tree, _MOST_BYTES
        self._read: dict[bytes, list[object] | None] = {}

    def stage_the_same(self, path: bytes, first: Node | None, second: Node | None) -> bool:
        is_index = path.endswith(b"/index") and repository_of(path)  # A submodule's lies deeper.
        if not (is_index and first and second and first.kind == second.kind == FILE):
            return False
        for node in (first, second):
            if node.data not in self._read:
                self._room -= node.size
                self._read[node.data] = _entries(self._tree, node) if self._room >= 0 else None
        return (
            self._read[first.data] is not None and self._read[first.data] == self._read[second.data]
        )


def _entries(tree: Tree, node: Node) -> list[object] | None:
    from dulwich.index import read_index  # A tenth of a second that few requests need.

    file, found, size = io.BytesIO(b"".join(tree.read(node))), list[object](), 0
    try:
        for entry in read_index(file):
            # Version 4 spells each name by the one before, so a small file can hold huge ones.
            if (size := size + len(entry.name)) > 20 * node.size:
                return None
            found.append((entry.name, entry.mode, entry.sha, entry.flags, entry.extended_flags))
    except Exception:  # An agent wrote the file, and dulwich's errors share no narrower base.
        return None
    return found
