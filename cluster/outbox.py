"""What is yet to be shipped. Entries are files, so all processes see them, even after a crash."""

import os
import secrets
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from django.conf import settings

from workspaces.models import Workspace

ERASE = "!erase"  # An entry with this name asks that nothing deleted stays in the replica.


def _root() -> Path:
    return Path(settings.DATA_DIR, "unshipped")


def _list(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except FileNotFoundError:
        return []


def waiting() -> list[str]:
    """Returns the folder names of the workspaces that have entries."""
    return [path.name for path in _list(_root())]


def add(workspace: Workspace, *names: str, key: str = "") -> None:
    """Queues files in the workspace's folder, or folders with a slash, once for each `key`."""
    with tempfile.NamedTemporaryFile("w", dir=settings.DATA_DIR, prefix="outbox-") as partial:
        partial.write("\n".join(names))
        partial.flush()
        entry = _root() / workspace.folder.name / (key or secrets.token_hex(8))
        while True:
            # `clear` may remove the empty folder.
            with suppress(FileNotFoundError, FileExistsError):
                os.makedirs(entry.parent, 0o700, exist_ok=True)
                with suppress(FileExistsError):
                    os.link(partial.name, entry)
                return


def entries_of(workspace: Workspace) -> list[Path]:
    return _list(_root() / workspace.folder.name)


def names_in(entries: list[Path]) -> set[str]:
    return {name for entry in entries for name in entry.read_text().split()}


def clear(workspace: Workspace, entries: list[Path]) -> None:
    for entry in entries:
        entry.unlink(missing_ok=True)
    with suppress(OSError):
        (_root() / workspace.folder.name).rmdir()


def drop(folder_name: str) -> None:
    shutil.rmtree(_root() / folder_name, ignore_errors=True)
