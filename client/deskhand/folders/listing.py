"""A workspace's tree, from replies that are not trusted."""

from collections.abc import Mapping

from deskhand.errors import error
from deskhand.folders.trees import (
    PERMISSIONS,
    UNSPEAKABLE,
    Filter,
    Item,
    Tree,
    Untouched,
    checked,
    is_directory,
    parent,
)
from deskhand.records import Entry
from deskhand.workspace import Workspace

_ALL = 10**9  # As a limit, it also gets the largest pages that the server gives.


def item_of(entry: Entry) -> Item:
    try:
        mode, mtime = int(entry.mode, 8) & PERMISSIONS, entry.mtime.timestamp()
        if entry.type == "file" and entry.hash and entry.size >= 0:
            return Item("file", mode, mtime, entry.size, hash=entry.hash)
        if entry.type == "symlink" and entry.target and not UNSPEAKABLE.search(entry.target):
            return Item("symlink", PERMISSIONS, mtime, target=entry.target)
        if entry.type == "directory":
            return Item("directory", mode, mtime)
    except (AttributeError, TypeError, ValueError):
        pass
    raise error("EPROTO", f"The server's entry for {entry.path!r} makes no sense.")


def list_all(workspace: Workspace, top: str, revision: int | None = None) -> dict[str, Item]:
    """Every entry's parent is a directory that came before it, so none lies behind a link."""
    found: dict[str, Item] = {}
    for entry in workspace.files.find(path=top, revision=revision, limit=_ALL):
        path = checked(str(entry.path).removeprefix(f"{top}/"))
        if path in found or (parent(path) and not is_directory(found.get(parent(path)))):
            raise error("EPROTO", f"The server listed {path!r} twice, or in no directory.")
        found[path] = item_of(entry)
    return found


def filtered(items: Mapping[str, Item | Untouched], leave_out: Filter) -> Tree:
    tree: Tree = {}
    for path, item in items.items():
        if not parent(path) or is_directory(tree.get(parent(path))):
            tree[path] = item if isinstance(item, Untouched) else leave_out(path) or item
    return tree
