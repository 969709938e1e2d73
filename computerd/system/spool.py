"""The folder in which one container leaves its saves for the server, which has the database.

A layer counts as saved once it has its name here, so a crash leaves each save whole or absent.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from computerd.system import layers
from primitives import disk

# These are notes, each in a file of its name.
IMAGE = "image"  # The container has started, on this image.
END = "end"  # The container ended in order. The text says why its last save failed, if it did.
TROUBLE = "trouble"  # computerd cannot save, for this reason.
REFUSAL = "refusal"  # The server has no room for the layers here, for this reason.


class Spool:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def waiting(self) -> list[Path]:
        """Lists the layers, the oldest first. Each has its number as its stem."""
        return sorted(self.folder.glob("*.layer"))

    def write(self, name: str, members: Iterable[layers.Member]) -> tuple[Path, list[layers.Entry]]:
        """Writes a layer that does not count yet."""
        with (path := self.folder / f"{name}.partial").open("wb") as file:
            return path, layers.write(file, members)

    def add(self, written: Path, number: int) -> None:
        disk.sync(written)
        written.rename(self.folder / f"{number:09}.layer")
        disk.sync(self.folder)

    def clear_partial(self) -> None:
        for path in self.folder.glob("*.partial"):
            path.unlink()

    def note(self, name: str) -> str | None:
        with suppress(FileNotFoundError):
            return (self.folder / name).read_text()
        return None

    def set_note(self, name: str, text: str | None) -> None:
        if text is None:
            (self.folder / name).unlink(missing_ok=True)
        else:
            disk.replace(self.folder / name, text.encode(errors="replace"))
