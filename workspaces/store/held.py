"""An execution's changes that were held back: a layer over a revision, kept in the file."""

import time

from workspaces.store.database import Database
from workspaces.store.layer import Layer
from workspaces.store.nodes import Node
from workspaces.store.staging import Staging
from workspaces.store.store import Store

MOST = 100  # Then the oldest gives way.


def hold(store: Store, layer: Layer, staging: Staging, execution: str, seconds: float) -> int:
    """Returns when it expires."""
    db, expires_ns = store.db, time.time_ns() + int(seconds * 1e9)
    layer.check_quota()
    with db.transaction():
        store.require_unpurged(layer.base.number)
        staging.keep()
        key = db.value(
            "INSERT INTO held (execution, base, expires_ns) VALUES (?, ?, ?) RETURNING id",
            (execution, layer.base.number, expires_ns),
        )
        nodes = ((key, *node) for node in layer.nodes.values())
        db.many("INSERT INTO held_inodes VALUES (?, ?, ?, ?, ?, ?, ?, ?)", nodes)
        entries = (
            (key, directory, name, ino)
            for directory, names in layer.entries.items()
            for name, ino in names.items()
        )
        db.many("INSERT INTO held_entries VALUES (?, ?, ?, ?)", entries)
        for (name,) in db.rows(
            f"SELECT execution FROM held ORDER BY id DESC LIMIT -1 OFFSET {MOST}"
        ):
            drop(db, name)
    return expires_ns


def load(store: Store, execution: str) -> Layer | None:
    db = store.db
    found = "SELECT id, base FROM held WHERE execution = ? AND expires_ns > ?"
    for key, base in db.rows(found, (execution, time.time_ns())):
        layer = Layer(store.tree(base))
        with db.transaction("DEFERRED"):
            rows = db.rows("SELECT * FROM held_inodes WHERE held = ?", (key,))
            entries = db.rows("SELECT parent, name, ino FROM held_entries WHERE held = ?", (key,))
        layer.nodes = {row[1]: Node._make(row[1:]) for row in rows}
        for directory, name, ino in entries:
            layer.place(directory, name, layer.nodes.get(ino))
        return layer if rows else None
    return None


def drop(db: Database, execution: str) -> bool:
    """Whether it was there. Its contents go at the next collection."""
    with db.transaction():
        for (key,) in db.rows("DELETE FROM held WHERE execution = ? RETURNING id", (execution,)):
            db.rows("DELETE FROM held_inodes WHERE held = ?", (key,))
            db.rows("DELETE FROM held_entries WHERE held = ?", (key,))
            db.rows("UPDATE state SET unswept = unswept + 1")
            return True
    return False
