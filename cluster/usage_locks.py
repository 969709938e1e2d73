"""Locks that requests hold on a workspace, so that it is evicted only between requests."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings

from workspaces.models import Workspace
from workspaces.store import locks


def folder() -> Path:
    return Path(settings.DATA_DIR, "usage_locks")


def _path(name: str, suffix: str) -> Path:
    return folder() / f"{name}.{suffix}"


def is_leaving(workspace: Workspace) -> bool:
    return locks.is_held(_path(workspace.folder.name, "leaving"))


def acquire(workspace: Workspace) -> int | None:
    """Returns a descriptor to close afterwards, or None while the workspace is being evicted."""
    if is_leaving(workspace):
        return None
    fd = locks.acquire(_path(workspace.folder.name, "use"), wait=False, shared=True)
    if fd is not None:
        os.utime(fd)
    return fd


def idle_seconds(workspace: Workspace) -> float:
    try:
        return time.time() - _path(workspace.folder.name, "use").stat().st_mtime
    except FileNotFoundError:
        _path(workspace.folder.name, "use").touch(0o600)
        return 0


@contextmanager
def exclusive(workspace: Workspace, seconds: float) -> Iterator[bool]:
    """Holds new requests back, and says whether those under way ended within `seconds`."""
    with locks.held(_path(workspace.folder.name, "leaving")):
        fd = locks.acquire_within(_path(workspace.folder.name, "use"), seconds)
        try:
            yield fd is not None
        finally:
            if fd is not None:
                os.close(fd)


def forget(folder_name: str) -> None:
    for suffix in ("use", "leaving", "arriving"):
        _path(folder_name, suffix).unlink(missing_ok=True)


def fetch_lock(workspace: Workspace) -> Path:
    return _path(workspace.folder.name, "arriving")
