"""Telling a git index that was only refreshed from one that stages something else."""

import io

from workspaces.store.nodes import FILE, Node
from workspaces.store.tree import Tree

_MOST_BYTES = 64 << 20


def is_index(path: bytes) -> bool:
    """Those of submodules and worktrees lie deeper in .git."""
    return path.endswith(b"/index") and b"/.git/" in b"/" + path


def stage_the_same(tree: Tree, first: Node | None, second: Node | None) -> bool:
    """`git status` rewrites the times and inode numbers in an index, and nothing else."""
    if not (first and second and first.kind == second.kind == FILE):
        return False
    entries = _entries(tree, first)
    return entries is not None and entries == _entries(tree, second)


def _entries(tree: Tree, node: Node) -> list[object] | None:
    from dulwich.index import read_index  # A tenth of a second that few requests need.

    if node.size > _MOST_BYTES:
        return None
    file, found, size = io.BytesIO(b"".join(tree.read(node))), list[object](), 0
    try:
        for entry in read_index(file):
            # Version 4 spells each name by the one before, so a small file can hold huge ones.
            if (size := size + len(entry.name)) > _MOST_BYTES:
                return None
            found.append((entry.name, entry.mode, entry.sha, entry.flags, entry.extended_flags))
    except Exception:  # An agent wrote the file, and dulwich's errors share no narrower base.
        return None
    return found
