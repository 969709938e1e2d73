"""A bounded pool of open stores, shared by all workspaces and threads."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from django.conf import settings

from cluster import folders, shipping
from primitives.errors import DeskhandError
from workspaces.models import Workspace
from workspaces.quotas import storage
from workspaces.store import Store

_MOST_IDLE = 64
_idle: list[Store] = []
_lock = threading.Lock()


@contextmanager
def open_store(workspace: Workspace, *, secures: bool = True) -> Iterator[Store]:
    """In a cluster, what was read or written has shipped when the block ends, so no client
    hears of what a failover could take back. Without `secures`, that is up to the caller."""
    if settings.CLUSTER:
        folders.require_here(workspace)
        if secures:
            shipping.require_flowing(workspace)
    path = workspace.store_path
    with _lock:
        store = next((store for store in reversed(_idle) if store.db.path == path), None)
        if store:
            _idle.remove(store)
    store = store or Store(path)
    try:
        store.limits = storage.limits_of(workspace)
        yield store
        if secures:
            shipping.secure(workspace, store.db)
    finally:
        store.pins.keep_only()
        with _lock:
            _idle.append(store)
            oldest = _idle.pop(0) if len(_idle) > _MOST_IDLE else None
        if oldest:
            oldest.close()


def close_gone() -> None:
    """An open file keeps its disk space."""
    with _lock:
        gone = [store for store in _idle if not store.db.path.exists()]
        _idle[:] = [store for store in _idle if store not in gone]
    for store in gone:
        store.close()


class Figures(NamedTuple):
    revision: int
    size: int
    entries: int
    time_ns: int
    stored_bytes: int


def figures_of(workspace: Workspace) -> Figures | None:
    """For lists, which fetch nothing. None if it is damaged, since it must still be listed."""
    if settings.CLUSTER and not (settings.SHIP_SECONDS and workspace.folder.exists()):
        replica = getattr(workspace, "replica", None)
        if replica and replica.figures:
            return Figures(replica.revision, **replica.figures)
    with suppress(DeskhandError), open_store(workspace, secures=False) as store:
        head = store.head()
        return Figures(head.number, head.size, head.entries, head.time_ns, store.stored_bytes())
    return None
