"""One shape for a local folder and a workspace's, so that the two can be compared."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Literal, NamedTuple

from deskhand.errors import error
from deskhand.records import Entry
from deskhand.workspace import Workspace

PERMISSIONS = 0o777  # The setuid, setgid and sticky bits are never compared or copied.

# This matches a NUL, or a surrogate that stands for no byte.
_INVALID_CHARACTER = re.compile(r"[\0\ud800-\udc7f\udd00-\udfff]")
_ALL = 10**9  # This limit also gets the largest pages that the server gives.


class Item(NamedTuple):
    kind: Literal["file", "directory", "symlink"]
    mode: int
    mtime: float
    size: int = 0
    target: str = ""
    hash: str = ""  # It is known only in a workspace.


class Untouched(NamedTuple):
    """This marks a path that is not copied, replaced, deleted or entered."""

    reason: str = ""  # It is empty if the caller excluded the path.
    is_failure: bool = False


Tree = dict[str, Item | Untouched]  # The keys are relative paths, and parents come first.
Filter = Callable[[str], Untouched | None]


def is_directory(item: Item | Untouched | None) -> bool:
    return isinstance(item, Item) and item.kind == "directory"


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def ancestors(path: str) -> Iterator[str]:
    """Yields the nearest first, and ends with the top, which is ""."""
    while path:
        yield (path := parent(path))


def checked(path: str) -> str:
    """Refuses a path that could name anything that is not below the top."""
    if _INVALID_CHARACTER.search(path) or not {"", ".", ".."}.isdisjoint(path.split("/")):
        raise error("EPROTO", f"The path {path!r} does not stay inside the folder.")
    return path


def item_of(entry: Entry) -> Item:
    try:
        mode, mtime = int(entry.mode, 8) & PERMISSIONS, entry.mtime.timestamp()
        if entry.type == "file" and entry.hash and entry.size >= 0:
            return Item("file", mode, mtime, entry.size, hash=entry.hash)
        if entry.type == "symlink" and entry.target and not _INVALID_CHARACTER.search(entry.target):
            return Item("symlink", PERMISSIONS, mtime, target=entry.target)
        if entry.type == "directory":
            return Item("directory", mode, mtime)
    except (AttributeError, TypeError, ValueError):
        pass
    raise error("EPROTO", f"The server's entry for {entry.path!r} makes no sense.")


def list_all(workspace: Workspace, top: str, revision: int | None = None) -> dict[str, Item]:
    """Lists a tree from replies that are not trusted. Every entry's parent is a directory that came
    before it, so none lies behind a link."""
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
