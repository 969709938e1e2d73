"""What is yet to be shipped, as files, so that any process can ship it, also after a crash."""

import os
import secrets
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from django.conf import settings

from workspaces.models import Workspace

ERASE = "!erase"  # In place of a file's name: nothing that is gone may stay in the replica.


def _top() -> Path:
    return Path(settings.DATA_DIR, "unshipped")


def waiting() -> list[str]:
    """The names of workspaces' folders."""
    try:
        return os.listdir(_top())
    except FileNotFoundError:
        return []


def add(workspace: Workspace, *names: str, once_for: str = "") -> None:
    """`names` are of files in its folder that have changed, or of folders, with a slash."""
    with tempfile.NamedTemporaryFile("w", dir=settings.DATA_DIR, prefix="note-") as partial:
        partial.write("\n".join(names))
        partial.flush()
        note = _top() / workspace.folder.name / (once_for or secrets.token_hex(8))
        while True:
            with suppress(FileNotFoundError, FileExistsError):  # An empty folder is removed.
                os.makedirs(note.parent, 0o700, exist_ok=True)
                with suppress(FileExistsError):
                    os.link(partial.name, note)
                return


def listed(workspace: Workspace) -> list[Path]:
    try:
        return list((_top() / workspace.folder.name).iterdir())
    except FileNotFoundError:
        return []


def names_in(notes: list[Path]) -> set[str]:
    return {name for note in notes for name in note.read_text().split()}


def clear(workspace: Workspace, notes: list[Path]) -> None:
    for note in notes:
        note.unlink(missing_ok=True)
    with suppress(OSError):
        (_top() / workspace.folder.name).rmdir()


def drop(folder_name: str) -> None:
    shutil.rmtree(_top() / folder_name, ignore_errors=True)
