"""Names for revisions. A revision that has one does not expire."""

import time
from typing import NamedTuple

from primitives.errors import DeskhandError
from workspaces.store.store import Store


class Snapshot(NamedTuple):
    name: str
    revision: int
    time_ns: int
    actor: str


def create(store: Store, name: str, actor: str, revision: int | None = None) -> Snapshot:
    with store.db.transaction():
        if store.db.rows("SELECT 1 FROM snapshots WHERE name = ?", (name,)):
            raise DeskhandError("EEXIST", f"A snapshot named {name} already exists.")
        snapshot = Snapshot(name, store.tree(revision).number, time.time_ns(), actor)
        store.db.rows("INSERT INTO snapshots VALUES (?, ?, ?, ?)", snapshot)
    return snapshot


def find(store: Store, name: str) -> Snapshot:
    name = name.encode(errors="replace").decode()
    for row in store.db.rows("SELECT * FROM snapshots WHERE name = ?", (name,)):
        return Snapshot(*row)
    raise DeskhandError("ENOENT", f"There is no snapshot named {name[:100]}.")


def starting_at(store: Store, name: str, limit: int) -> list[Snapshot]:
    rows = store.db.rows(
        "SELECT * FROM snapshots WHERE name >= ? ORDER BY name LIMIT ?", (name, limit)
    )
    return list(map(Snapshot._make, rows))


def names_of(store: Store, revision: int) -> list[str]:
    rows = store.db.rows("SELECT name FROM snapshots WHERE revision = ? ORDER BY 1", (revision,))
    return [name for (name,) in rows]


def delete(store: Store, name: str) -> Snapshot:
    with store.db.transaction():
        snapshot = find(store, name)
        store.db.rows("DELETE FROM snapshots WHERE name = ?", (name,))
    return snapshot
