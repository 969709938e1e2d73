"""Rebuilds a folder from a chain of parts."""

import os
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import zstandard

from primitives import disk
from primitives.errors import DeskhandError
from workspaces.store import schema
from workspaces.store.chunks import split_hashes
from workspaces.store.database import Database
from workspaces.store.replicas import parts, sidecars
from workspaces.store.replicas.ledger import Ledger
from workspaces.store.replicas.parts import Part, Position
from workspaces.store.schema import FOREVER

_CONTENTS = f"""
INSERT OR IGNORE INTO chunks (hash, codec, data)
    SELECT * FROM part.contents WHERE kind < {parts.MANIFEST};
INSERT OR IGNORE INTO manifests (hash, chunks)
    SELECT hash, data FROM part.contents WHERE kind = {parts.MANIFEST};
INSERT OR IGNORE INTO aside.pieces SELECT hash, data FROM part.contents WHERE kind = {parts.PIECE};
"""
# A row that comes again has ended since, and takes the place of its living self.
_BEFORE = {
    "inodes": f"DELETE FROM main.inodes WHERE died = {FOREVER} AND ino IN "
    "(SELECT c0 FROM part.inodes)",
    "entries": f"DELETE FROM main.entries WHERE died = {FOREVER} AND (parent, name) IN "
    "(SELECT c0, c1 FROM part.entries)",
    "snapshots": "DELETE FROM main.snapshots",
    "held": "DELETE FROM main.held",
}


def _unusable(why: str) -> DeskhandError:
    return DeskhandError("EIO", f"The workspace's replica cannot be used: {why}.")


def restore(folder: Path, chain: list[Part], download: Callable[[str, Path], None]) -> None:
    """Fills an empty folder. It is on disk when this returns, and of no use after a failure."""
    reached = [part.reaches for part in chain if part.reaches][-1]
    if reached.format > schema.FORMAT_VERSION:
        raise _unusable("a newer Deskhand wrote it. Upgrade this node")
    store, incoming, aside = (folder / name for name in ("store.sqlite3", "incoming", "aside"))
    for path in (store, aside):
        path.touch(0o600)
    with closing(Database(store, create=True)) as db:
        for script in schema.UPGRADES[: reached.format]:
            db.rows(script)
        ledger = Ledger(db, folder)
        db.rows("ATTACH ? AS aside", (os.fspath(aside),))
        db.rows("PRAGMA aside.journal_mode=OFF; PRAGMA aside.synchronous=OFF")
        db.rows("CREATE TABLE aside.pieces (hash BLOB PRIMARY KEY, data BLOB)")
        for part in chain:
            download(part.name, incoming)
            if parts.hash_of(incoming) != part.hash:
                raise _unusable(f"its part {part.name} is damaged")
            db.rows("ATTACH ? AS part", (os.fspath(incoming),))
            with db.transaction("DEFERRED"):
                _apply(db, ledger.add(part.name))
            db.rows("DETACH part")
            incoming.unlink()
        with db.transaction("DEFERRED"):
            _finish(db, reached)
            written = _write_files(db, folder)
        db.rows("DETACH aside; PRAGMA main.journal_mode=WAL")
    aside.unlink()
    if len(written) > 1000:  # So many small files are synced far sooner all at once.
        os.sync()
    for path in (*written, store, folder):
        disk.sync(path)


def _apply(db: Database, number: int) -> None:
    if db.value("PRAGMA part.user_version") > parts.FORMAT:
        raise _unusable("a newer Deskhand wrote it. Upgrade this node")
    db.rows(_CONTENTS)
    db.rows("INSERT OR REPLACE INTO ledger.sent SELECT hash, ? FROM part.contents", (number,))
    present = {name for (name,) in db.rows("SELECT name FROM part.sqlite_schema")}
    for table in filter(present.__contains__, parts.TABLES):
        if table == "files":
            listed = "SELECT c0, NULL, c1, ? FROM part.files"
            db.rows(f"INSERT OR REPLACE INTO ledger.files {listed}", (number,))
            continue
        if table in _BEFORE:
            db.rows(_BEFORE[table])
        db.rows(f"INSERT INTO main.{table} SELECT * FROM part.{table}")


def _finish(db: Database, reached: Position) -> None:
    for table in ("held_inodes", "held_entries"):
        db.rows(f"DELETE FROM {table} WHERE held NOT IN (SELECT id FROM held)")
    db.rows("DELETE FROM main.sqlite_sequence")
    db.rows("INSERT INTO main.sqlite_sequence VALUES ('held', ?)", (reached.held,))
    # Packs may hold what nothing needs any more.
    db.rows("UPDATE state SET unswept = 1, purged = ?1, erased = ?1", (reached.purged,))
    db.rows(f"PRAGMA application_id={schema.APPLICATION_ID}; PRAGMA user_version={reached.format}")


def _write_files(db: Database, folder: Path) -> set[Path]:
    """Returns the files that it wrote, and the folders above them."""
    written: set[Path] = set()
    decompressor = zstandard.ZstdDecompressor()
    for name, hashes in db.rows("SELECT name, pieces FROM ledger.files WHERE pieces NOT NULL"):
        if not sidecars.NAME.fullmatch(name):
            raise _unusable(f"it holds {name[:100]!r}")
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o600)
        with path.open("wb") as file:
            for digest in split_hashes(hashes):
                query = "SELECT data FROM aside.pieces WHERE hash = ?"
                if (piece := db.value(query, (digest,))) is None:
                    raise _unusable(f"a piece of {name} is missing")
                file.write(decompressor.decompress(piece))
        db.rows("UPDATE ledger.files SET stamp = ? WHERE name = ?", (sidecars.stamp(path), name))
        written |= {path, *(folder / above for above in Path(name).parents)}
    return written
