"""A bounded pool of open stores, shared by all workspaces and threads."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from primitives.errors import DeskhandError
from workspaces.models import Workspace
from workspaces.placement import Figures, placement
from workspaces.quotas import storage
from workspaces.store import Store

_MOST_IDLE = 64
_idle: list[Store] = []
_lock = threading.Lock()


@contextmanager
def open_store(workspace: Workspace, *, wait_replicated: bool = True) -> Iterator[Store]:
    """Lends an open store. In a cluster, the block ends only once what it read or wrote is in the
    replica, so no client hears of what a failover could take back. This one wait covers every
    service, so computerd needs no network. A caller that turns it off must wait itself."""
    placement.fetch(workspace)
    if wait_replicated:
        placement.require_replicating(workspace)
    path = workspace.store_path
    with _lock:
        store = next((store for store in reversed(_idle) if store.db.path == path), None)
        if store:
            _idle.remove(store)
    store = store or Store(path)
    try:
        store.limits = storage.limits_of(workspace)
        yield store
        if wait_replicated:
            placement.wait_replicated(workspace, store.db)
    finally:
        store.pins.keep_only()
        with _lock:
            _idle.append(store)
            oldest = _idle.pop(0) if len(_idle) > _MOST_IDLE else None
        if oldest:
            oldest.close()


def close_gone() -> None:
    """Closes idle stores whose files were deleted, because an open file keeps its disk space."""
    with _lock:
        gone = [store for store in _idle if not store.db.path.exists()]
        _idle[:] = [store for store in _idle if store not in gone]
    for store in gone:
        store.close()


def figures_of(workspace: Workspace) -> Figures | None:
    """Returns None if the store is damaged, so that a list can still show the workspace."""
    if known := placement.figures(workspace):
        return known
    with suppress(DeskhandError), open_store(workspace, wait_replicated=False) as store:
        head = store.head()
        return Figures(head.number, head.size, head.entries, head.time_ns, store.stored_bytes())
    return None
