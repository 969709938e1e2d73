"""The folders of workspaces that are being made, and have no row yet.

A folder without a row cannot simply be deleted, since the database may be the wrong one. A folder
with an abandoned marker can: a crash left it behind while making a workspace or a fork.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings

from workspaces.models import Workspace
from workspaces.placement import placement
from workspaces.store import locks


def _markers() -> Path:
    (folder := Path(settings.DATA_DIR, "unfinished")).mkdir(0o700, exist_ok=True)
    return folder


@contextmanager
def marked(workspace: Workspace) -> Iterator[None]:
    """The block makes the folder and saves the row. If it fails, the folder is removed."""
    with locks.held(marker := _markers() / workspace.folder.name):
        try:
            yield
        except BaseException:
            placement.discard(marker.name)
            raise
        finally:
            marker.unlink()


def clear_abandoned() -> None:
    for marker in _markers().iterdir():
        with locks.held(marker, wait=False) as is_abandoned:
            if is_abandoned:
                if not Workspace.objects.filter(pk=marker.name[:32]).exists():
                    placement.discard(marker.name)
                marker.unlink()
