"""One shape for a local folder and a workspace's, so that the two can be compared."""

import re
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from deskhand.errors import error

PERMISSIONS = 0o777  # The setuid, setgid and sticky bits are never compared or copied.

# A NUL, or a surrogate that stands for no byte.
UNSPEAKABLE = re.compile(r"[\0\ud800-\udc7f\udd00-\udfff]")


class Item(NamedTuple):
    kind: Literal["file", "directory", "symlink"]
    mode: int
    mtime: float
    size: int = 0
    target: str = ""
    hash: str = ""  # Known only in a workspace.


class Untouched(NamedTuple):
    """What is not copied, replaced, deleted or entered."""

    reason: str = ""  # Empty if the caller asked for that.
    is_failure: bool = False


Tree = dict[str, Item | Untouched]  # By relative path, parents first.
Filter = Callable[[str], Untouched | None]


def is_directory(item: Item | Untouched | None) -> bool:
    return isinstance(item, Item) and item.kind == "directory"


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def ancestors(path: str) -> Iterator[str]:
    """Nearest first, ending with the top, which is ""."""
    while path:
        yield (path := parent(path))


def checked(path: str) -> str:
    """Refuses a path that could name anything but a place below the top."""
    if UNSPEAKABLE.search(path) or not {"", ".", ".."}.isdisjoint(path.split("/")):
        raise error("EPROTO", f"The path {path!r} does not stay inside the folder.")
    return path
