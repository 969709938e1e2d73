"""Keeps a workspace's row, its store and its mounts' rows in agreement."""

from contextlib import AbstractContextManager
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from mounts.models import Mount
from primitives.errors import DeskhandError
from workspaces.models import Workspace
from workspaces.store import locks

_WAIT_SECONDS = 600
RECOVERED: dict[str, Any] = {"error": None, "failures": 0, "retry_at": None}


def locked(workspace: Workspace, seconds: float = _WAIT_SECONDS) -> AbstractContextManager[None]:
    """Allows one load, write-back or unmount at a time. Take it before any transaction."""
    busy = "A mount is being loaded or written back. Try again."
    return locks.held_within(workspace.folder / "mounts.lock", seconds, busy)


def lock_row(workspace: Workspace) -> None:
    fields = ["mounted", "unloaded", "local_paths"]
    workspace.refresh_from_db(fields=fields, from_queryset=Workspace.objects.select_for_update())


def summarise(workspace: Workspace, loading: str | None = None) -> None:
    """Lists the mounts in the workspace's row, so that an execution needs no further query. Until
    it is loaded, even a read-write mount is read-only."""
    with transaction.atomic():
        lock_row(workspace)
        mounts = list(workspace.mounts.defer("pending", "skipped").order_by("path"))
        workspace.mounted = {m.path: m.revision if m.writes_back else None for m in mounts}
        workspace.unloaded = [m.path for m in mounts if m.loaded_at is None or m.path == loading]
        workspace.save(update_fields=["mounted", "unloaded"])


def save(mount: Mount, **fields: Any) -> None:
    """Never brings back a row that was deleted."""
    vars(mount).update(fields)
    Mount.objects.filter(pk=mount.pk).update(**fields)


def record_failure(mount: Mount, error: DeskhandError, longest_seconds: int = 300) -> None:
    """Each failure in a row doubles the time until the next try."""
    pause = timedelta(seconds=min(2 ** min(mount.failures + 1, 10), longest_seconds))
    save(mount, error=error.as_json(), failures=mount.failures + 1, retry_at=timezone.now() + pause)


def is_backing_off(mount: Mount) -> bool:
    return mount.retry_at is not None and mount.retry_at > timezone.now()
