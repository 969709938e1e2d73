"""The folders of workspaces that are being made, and have no row yet.

A folder without a row cannot simply be deleted, since the database may be the wrong one. One with
an abandoned mark here can: it is what a crash left of a new workspace or a fork.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings

from workspaces.models import Workspace
from workspaces.placement import placement
from workspaces.store import locks


def _marks() -> Path:
    (folder := Path(settings.DATA_DIR, "unfinished")).mkdir(0o700, exist_ok=True)
    return folder


@contextmanager
def marked(workspace: Workspace) -> Iterator[None]:
    """The block makes the folder and saves the row. If it fails, the folder is removed."""
    with locks.held(mark := _marks() / workspace.folder.name):
        try:
            yield
        except BaseException:
            placement.discard(mark.name)
            raise
        finally:
            mark.unlink()


def clear_abandoned() -> None:
    for mark in _marks().iterdir():
        with locks.held(mark, wait=False) as is_abandoned:
            if is_abandoned:
                if not Workspace.objects.filter(pk=mark.name[:32]).exists():
                    placement.discard(mark.name)
                mark.unlink()
