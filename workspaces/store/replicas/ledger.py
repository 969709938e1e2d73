"""Which part holds what. It saves sending anything twice, and can be lost without harm."""

import os
from collections.abc import Collection
from pathlib import Path

from workspaces.store.database import Database

_TABLES = """
PRAGMA ledger.journal_mode=WAL; PRAGMA ledger.synchronous=NORMAL;
CREATE TABLE IF NOT EXISTS ledger.parts (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE);
CREATE TABLE IF NOT EXISTS ledger.sent (hash BLOB PRIMARY KEY, part INTEGER) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS ledger.sent_by_part ON sent (part);
CREATE TABLE IF NOT EXISTS ledger.files (
    name TEXT PRIMARY KEY, stamp TEXT, pieces BLOB, part INTEGER
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS ledger.files_by_part ON files (part);
"""


class Ledger:
    """It may know parts that never joined the chain, so each use starts from the chain."""

    def __init__(self, db: Database, folder: Path) -> None:
        self._db = db
        (path := folder / "ledger.sqlite3").touch(0o600)
        db.rows("ATTACH ? AS ledger", (os.fspath(path),))
        db.rows(_TABLES)

    def names(self) -> set[str]:
        return {name for (name,) in self._db.rows("SELECT name FROM ledger.parts")}

    def add(self, name: str) -> int:
        return int(
            self._db.value("INSERT INTO ledger.parts (name) VALUES (?) RETURNING id", (name,))
        )

    def keep_only(self, names: Collection[str]) -> set[str]:
        """Forgets all other parts, and returns the files that those listed."""
        files: set[str] = set()
        for number, name in self._db.rows("SELECT id, name FROM ledger.parts"):
            if name not in names:
                listed = self._db.rows("SELECT name FROM ledger.files WHERE part = ?", (number,))
                files.update(file for (file,) in listed)
                self._db.rows("DELETE FROM ledger.sent WHERE part = ?", (number,))
                self._db.rows("DELETE FROM ledger.parts WHERE id = ?", (number,))
        return files

    def marked_shares(self) -> dict[str, float]:
        """Returns, for each part, how much of what it holds is in `temp.marks`."""
        return dict(
            self._db.rows(
                "SELECT name, avg(hash IN (SELECT hash FROM temp.marks)) "
                "FROM ledger.sent JOIN ledger.parts ON id = part GROUP BY part"
            )
        )

    def files_below(self, prefix: str) -> set[str]:
        query = "SELECT name FROM ledger.files WHERE name >= ?1 AND name < ?1 || '~'"
        return {name for (name,) in self._db.rows(query, (prefix,))}
