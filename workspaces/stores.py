"""A bounded pool of open stores, shared by all workspaces and threads."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from workspaces.fairness import storage
from workspaces.models import Workspace
from workspaces.store import Store

_MOST_IDLE = 64
_idle: list[Store] = []
_lock = threading.Lock()


@contextmanager
def open_store(workspace: Workspace) -> Iterator[Store]:
    path = workspace.store_path
    with _lock:
        store = next((store for store in reversed(_idle) if store.db.path == path), None)
        if store:
            _idle.remove(store)
    store = store or Store(path)
    try:
        store.limits = storage.limits_of(workspace)
        yield store
    finally:
        store.pins.keep_only()
        with _lock:
            _idle.append(store)
            oldest = _idle.pop(0) if len(_idle) > _MOST_IDLE else None
        if oldest:
            oldest.close()
