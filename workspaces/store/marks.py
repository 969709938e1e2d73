"""A set of chunks and manifests, in a temporary table so that it can be of any size."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from workspaces.store.chunks import split_hashes
from workspaces.store.database import Database
from workspaces.store.nodes import FILE
from workspaces.store.schema import CHUNK_BYTES

_ADD = "ON CONFLICT DO UPDATE SET until = max(until, excluded.until)"


@contextmanager
def marking(db: Database) -> Iterator[None]:
    """`until` is the first revision that no longer needs the data."""
    db.rows("CREATE TEMP TABLE marks (hash BLOB PRIMARY KEY, until INTEGER) WITHOUT ROWID")
    try:
        yield
    finally:
        db.rows("DROP TABLE temp.marks")


def mark(
    db: Database, inodes: str, bindings: Sequence[Any] = (), until: str = "0", of: str = "main"
) -> None:
    """Marks the contents of rows of inodes. `inodes` is a table with a WHERE clause, and `of` is
    the database that has their manifests."""
    files = f"FROM {inodes} AND kind = {FILE} AND size >"
    with db.transaction("DEFERRED"):
        db.rows(f"INSERT INTO temp.marks SELECT data, {until} {files} 0 {_ADD}", bindings)
        large = f"SELECT data, max({until}) {files} {CHUNK_BYTES} GROUP BY data"
        for digest, last in db.rows(large, bindings):
            hashes = db.value(f"SELECT chunks FROM {of}.manifests WHERE hash = ?", (digest,))
            rows = ((chunk, last) for chunk in split_hashes(hashes or b""))
            db.many(f"INSERT INTO temp.marks VALUES (?, ?) {_ADD}", rows)
