"""What a source holds."""

from collections.abc import Iterable
from typing import NamedTuple

from primitives.errors import DeskhandError


class Item(NamedTuple):
    name: bytes  # Relative to the source.
    kind: str  # "file", "directory", "symlink", or anything else for what cannot be stored.
    mtime_ns: int
    size: int = 0
    pieces: Iterable[bytes] = ()  # Readable until the next item is asked for.
    target: bytes = b""
    is_executable: bool = False


def unavailable(reason: object) -> DeskhandError:
    """Anyone who may read the workspace sees it, so it must not say where the source is."""
    return DeskhandError("EUNAVAILABLE", f"The source cannot be used: {reason}.")
