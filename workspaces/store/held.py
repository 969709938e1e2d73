"""An execution's changes that were held back: a layer over a revision, kept in the file."""

import time

from workspaces.store.database import Database
from workspaces.store.layer import Layer
from workspaces.store.nodes import Node
from workspaces.store.revisions import Author
from workspaces.store.schema import FOREVER
from workspaces.store.staging import Staging
from workspaces.store.store import Store

MOST = 100
_SURPLUS = """
SELECT execution FROM (
    SELECT execution, row_number() OVER newer AS count, sum(size) OVER newer AS bytes FROM held
    WHERE actor = coalesce(?, actor) WINDOW newer AS (ORDER BY id DESC))
WHERE count > ? OR (count > 1 AND bytes > ?)
"""


def hold(store: Store, layer: Layer, staging: Staging, author: Author, seconds: float) -> int:
    """Stores the layer under the author's execution, and returns when it expires."""
    db, expires_ns = store.db, time.time_ns() + int(seconds * 1e9)
    size = sum(node.size for node in layer.nodes.values() if node.links)
    layer.check_quota()
    with db.transaction():
        store.require_unpurged(layer.base.number)
        staging.keep()
        key = db.value(
            "INSERT INTO held VALUES (NULL, ?, ?, ?, ?, ?) RETURNING id",
            (author.execution, author.actor, size, layer.base.number, expires_ns),
        )
        nodes = ((key, *node) for node in layer.nodes.values())
        db.many("INSERT INTO held_inodes VALUES (?, ?, ?, ?, ?, ?, ?, ?)", nodes)
        entries = (
            (key, directory, name, ino)
            for directory, names in layer.entries.items()
            for name, ino in names.items()
        )
        db.many("INSERT INTO held_entries VALUES (?, ?, ?, ?)", entries)
        # An actor's oldest changes give way only to its own newer ones.
        drop_oldest(db, store.limits.workspace_bytes, MOST, author.actor)
    return expires_ns


def load(store: Store, execution: str, *, even_if_lapsed: bool = False) -> Layer | None:
    db = store.db
    found = "SELECT id, base FROM held WHERE execution = ? AND expires_ns > ?"
    for key, base in db.rows(found, (execution, 0 if even_if_lapsed else time.time_ns())):
        layer = Layer(store.tree(base))
        with db.transaction("DEFERRED"):
            rows = db.rows("SELECT * FROM held_inodes WHERE held = ?", (key,))
            entries = db.rows("SELECT parent, name, ino FROM held_entries WHERE held = ?", (key,))
        layer.nodes = {row[1]: Node._make(row[1:]) for row in rows}
        for directory, name, ino in entries:
            layer.set_entry(directory, name, layer.nodes.get(ino))
        return layer if rows else None
    return None


def deadlines(store: Store) -> dict[str, int]:
    """Returns when each execution's changes lapse, for those that are held now."""
    query = "SELECT execution, expires_ns FROM held WHERE expires_ns > ?"
    return dict(store.db.rows(query, (time.time_ns(),)))


def drop_oldest(db: Database, most_bytes: int, most: int = FOREVER, of: str | None = None) -> None:
    """Trims the changes of one actor, or of all, to a size and a count. The newest stays."""
    for (execution,) in db.rows(_SURPLUS, (of, most, most_bytes)):
        drop(db, execution)


def drop(db: Database, execution: str) -> None:
    """Its contents go at the next collection."""
    with db.transaction():
        for (key,) in db.rows("DELETE FROM held WHERE execution = ? RETURNING id", (execution,)):
            db.rows("DELETE FROM held_inodes WHERE held = ?", (key,))
            db.rows("DELETE FROM held_entries WHERE held = ?", (key,))
            db.rows("UPDATE state SET unswept = unswept + 1")
