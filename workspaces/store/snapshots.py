"""Names for revisions. A revision that has one does not expire."""

import time
from typing import NamedTuple

from primitives.errors import DeskhandError
from workspaces.store.store import Store

HIDDEN = "."  # Deskhand's own have names that start so, which no user's can.
_SHOWN = f"name NOT LIKE '{HIDDEN}%'"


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
    for row in store.db.rows(f"SELECT * FROM snapshots WHERE name = ? AND {_SHOWN}", (name,)):
        return Snapshot(*row)
    raise DeskhandError("ENOENT", f"There is no snapshot named {name[:100]}.")


def starting_at(store: Store, name: str, limit: int) -> list[Snapshot]:
    rows = store.db.rows(
        f"SELECT * FROM snapshots WHERE name >= ? AND {_SHOWN} ORDER BY name LIMIT ?", (name, limit)
    )
    return list(map(Snapshot._make, rows))


def names_of(store: Store, revision: int) -> list[str]:
    query = f"SELECT name FROM snapshots WHERE revision = ? AND {_SHOWN} ORDER BY 1"
    return [name for (name,) in store.db.rows(query, (revision,))]


def delete(store: Store, name: str) -> Snapshot:
    with store.db.transaction():
        snapshot = find(store, name)
        store.db.rows("DELETE FROM snapshots WHERE name = ?", (name,))
    return snapshot


def hidden(store: Store, prefix: str) -> dict[str, int]:
    """Returns the revisions of those whose names start so."""
    query = "SELECT name, revision FROM snapshots WHERE name >= ?1 AND name < ?1 || '~'"
    return dict(store.db.rows(query, (prefix,)))


def delete_hidden(store: Store, name: str) -> None:
    store.db.rows("DELETE FROM snapshots WHERE name = ?", (name,))
