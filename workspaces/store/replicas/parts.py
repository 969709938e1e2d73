"""A part is a small SQLite file: a pack has only contents, and a step also has rows."""

import os
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path
from typing import Any, Final, NamedTuple

from blake3 import blake3

from workspaces.store.database import Database

FORMAT: Final = 1
PACK_BYTES = 32 << 20
INLINE_BYTES = 4 << 20  # More than this is not put in a step, which is soon written again.
MANIFEST, PIECE = 2, 3  # These kinds of contents follow the store's two codecs of chunks.
TABLES: Final = {
    "revisions": 11,
    "inodes": 9,
    "entries": 5,
    "snapshots": 4,
    "held": 6,
    "held_inodes": 8,
    "held_entries": 4,
    "files": 2,
}


class Position(NamedTuple):
    """A position says how far a store has come. Whatever a replica must receive changes it."""

    revision: int
    purged: int
    held: int
    digest: str  # It covers the snapshots and held changes.
    format: int

    @classmethod
    def of(cls, db: Database) -> "Position":
        with db.transaction("DEFERRED"):
            ((revision, purged, held, version),) = db.rows(
                "SELECT (SELECT max(number) FROM revisions), purged, "
                "(SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'held'), "
                "(SELECT user_version FROM pragma_user_version) FROM state"
            )
            lists = db.rows("SELECT * FROM snapshots"), db.rows("SELECT * FROM held")
        return cls(revision, purged, held, blake3(repr(lists).encode()).hexdigest(12), version)


class Part(NamedTuple):
    name: str
    size: int
    hash: str
    reaches: Position | None = None  # Only a step has one. It starts where the last ended.

    @classmethod
    def of(cls, fields: list[Any]) -> "Part":
        name, size, digest, reaches = fields
        return cls(name, size, digest, reaches and Position(*reaches))


def hash_of(path: Path) -> str:
    digest = blake3()
    with path.open("rb") as file:
        while piece := file.read(1 << 20):
            digest.update(piece)
    return digest.hexdigest(16)


class Writer:
    def __init__(self, path: Path, name: str) -> None:
        self._path, self.name = path, name
        self.size = 0
        path.write_bytes(b"")
        self._db = Database(path, is_store=False)
        self._db.rows(
            "PRAGMA page_size=2048; PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF; "
            f"PRAGMA user_version={FORMAT}; BEGIN; CREATE TABLE contents (hash, kind, data)"
        )

    def add(self, digest: bytes, kind: int, data: bytes) -> None:
        self._db.rows("INSERT INTO contents VALUES (?, ?, ?)", (digest, kind, data))
        self.size += len(data) + len(digest)

    def add_rows(self, table: str, rows: Iterable[Any]) -> None:
        columns = [f"c{number}" for number in range(TABLES[table])]
        self._db.rows(f"CREATE TABLE {table} ({', '.join(columns)})")
        self._db.many(f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})", rows)

    def send(self, upload: Callable[[str, Path], None], reaches: Position | None = None) -> Part:
        with closing(self):
            self._db.rows("COMMIT")
            upload(self.name, self._path)
            return Part(self.name, os.path.getsize(self._path), hash_of(self._path), reaches)

    def close(self) -> None:
        self._db.close()
        self._path.unlink(missing_ok=True)
