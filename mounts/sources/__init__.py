"""Reading each kind of source as `Item`s, and writing to storage. Every name is untrusted."""

from collections.abc import Iterable
from typing import NamedTuple

from django.conf import settings

from primitives.errors import DeskhandError

# The server keeps these under its own prefixes of the storage, so no source may reach them.
OWN_PREFIXES = {
    "assets": "published files",
    settings.LAYER_PREFIX: "system files",
    settings.REPLICA_PREFIX: "replicas",
}


class Item(NamedTuple):
    name: bytes  # It is relative to the source.
    kind: str  # Only "file", "directory" and "symlink" can be stored.
    mtime_ns: int
    size: int = 0
    pieces: Iterable[bytes] = ()  # They can be read until the next item is asked for.
    target: bytes = b""
    is_executable: bool = False


def unavailable(reason: object) -> DeskhandError:
    """Anyone who may read the workspace sees this, so it must not say where the source is."""
    return DeskhandError("EUNAVAILABLE", f"The source cannot be used: {reason}.")
