"""What mounts forbid. The store knows where they are, and nothing of their sources."""

import json
from collections.abc import Mapping
from pathlib import Path

from primitives import disk, paths
from primitives.errors import DeskhandError

# It gives, for each mount's path, the revision that last loaded it, or None if it is read-only.
Table = Mapping[str, int | None]


class Mounts:
    def __init__(self, table: Table) -> None:
        self._loaded = {paths.raw(path): number for path, number in table.items()}
        # Each mount point, and all that is above one, must stay a directory.
        self.anchors = {up: top for top in self._loaded for up in (top, *paths.ancestors(top))}

    def __bool__(self) -> bool:
        return bool(self._loaded)

    def holding(self, path: bytes) -> bytes | None:
        return next((top for top in self._loaded if paths.is_within(path, top)), None)

    def is_read_only(self, path: bytes) -> bool:
        top = self.holding(path)
        return top is not None and self._loaded[top] is None

    def check_writable(self, path: bytes) -> None:
        if self.is_read_only(path):
            raise self.refusal(path)

    def check_removable(self, path: bytes) -> None:
        if path in self.anchors or self.is_read_only(path):
            raise self.refusal(path)

    def as_of(self, number: int) -> "Mounts":
        """Gives the mounts for going back to a revision. Those loaded since are read-only: going
        back past a load would take what it brought for deletions, and write those back."""
        return Mounts(
            {
                paths.text(top): loaded if loaded is not None and loaded <= number else None
                for top, loaded in self._loaded.items()
            }
        )

    def top_of(self, refused: bytes) -> bytes:
        return self.holding(refused) or self.anchors[refused]

    def reason(self, refused: bytes) -> str:
        if not (self.holding(refused) or refused in self.anchors):
            return "It was moved into a read-only mount, so it stays where it was."
        top = self.top_of(refused)
        if self.is_read_only(refused):
            return f"The mount at {paths.absolute(top)} is read-only."
        return f"The mount at {paths.absolute(top)} cannot be moved or removed. Unmount it."

    def refusal(self, path: bytes) -> DeskhandError:
        return DeskhandError("EROFS", self.reason(path), path)


def _announcement(store: Path) -> Path:
    return store.with_name(f"{store.name}-mounts")


def announce(store: Path, table: Table) -> None:
    """Writes the mounts to a file beside the store. A running container or an open draft reads it
    at its commit, so nothing has to restart. Only they need that file, so it is in no backup."""
    disk.replace(_announcement(store), json.dumps(table).encode())


def announced(store: Path) -> Table | None:
    try:
        return dict(json.loads(_announcement(store).read_bytes()))
    except (FileNotFoundError, ValueError):  # A power cut may leave it empty.
        return None
