"""Makes a new store whose revision 1 is a revision of another.

It copies rows. A copy of the file would hold the rest of the history, and whatever leaked in it.
"""

import os
import shutil
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO

from primitives import disk
from workspaces.store.database import Database
from workspaces.store.marks import mark, marking
from workspaces.store.nodes import ROOT
from workspaces.store.revisions import (
    Author,
    Revision,
    RevisionTree,
    insert_revision,
    select_revisions,
)
from workspaces.store.schema import FOREVER
from workspaces.store.store import Store

_ALIVE = "born <= ?1 AND +died > ?1"
_MARKED = "WHERE +hash IN (SELECT hash FROM temp.marks) ORDER BY id"


def fork(tree: RevisionTree, path: Path, author: Author) -> None:
    """The store is on disk when this returns. After a failure the file is of no use."""
    Store.create(path, author).close()
    # The syncing outlasts the connection: closing any descriptor of a file drops SQLite's locks.
    with _synced_meanwhile(path), closing(Database(path)) as db:
        db.rows("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF")
        db.rows("ATTACH ? AS source", (os.fspath(tree.db.path),))
        with marking(db), db.transaction("DEFERRED"):
            _copy(db, tree.number, author)
        db.rows("DETACH source; PRAGMA journal_mode=WAL")


def from_copy(file: IO[bytes], path: Path, author: Author) -> None:
    """Makes a store from the file of one that `fork` made, as if `author` had forked it now."""
    path.parent.mkdir(parents=True)
    path.touch(0o600, exist_ok=False)
    with path.open("wb") as copy:
        shutil.copyfileobj(file, copy, 1 << 20)
        copy.flush()
        os.fsync(copy.fileno())
    with closing(Database(path)) as db, db.transaction():
        revisions = select_revisions(db, "ORDER BY number")
        db.rows("DELETE FROM revisions")
        for revision in revisions:
            insert_revision(db, replace(revision, time_ns=time.time_ns(), author=author))
    disk.sync(path.parent.parent)  # SQLite syncs the file's own.


def _copy(db: Database, number: int, author: Author) -> None:
    db.rows(f"UPDATE main.inodes SET died = 1 WHERE ino = {ROOT}")
    db.rows(
        f"INSERT INTO main.inodes SELECT ino, {FOREVER}, 1, kind, mode, mtime_ns, size, data, "
        f"links FROM source.inodes WHERE +{_ALIVE}",
        (number,),
    )
    db.rows(
        f"INSERT INTO main.entries SELECT parent, name, {FOREVER}, 1, ino "
        f"FROM source.entries WHERE +{_ALIVE}",
        (number,),
    )
    mark(db, "main.inodes WHERE 1", of="source")
    db.rows(f"INSERT INTO main.manifests SELECT * FROM source.manifests {_MARKED}")
    db.rows(f"INSERT INTO main.chunks SELECT * FROM source.chunks {_MARKED}")
    totals = "SELECT size, entries, next_ino FROM source.revisions WHERE number = ?"
    ((size, entries, next_ino),) = db.rows(totals, (number,))
    insert_revision(db, Revision(1, time.time_ns(), size, entries, next_ino, author))


@contextmanager
def _synced_meanwhile(path: Path) -> Iterator[None]:
    """The disk writes while SQLite copies, instead of afterwards."""
    done = threading.Event()

    def sync() -> None:
        while not done.wait(0.02):
            os.fsync(file.fileno())

    with path.open("rb") as file, ThreadPoolExecutor(1) as thread:
        syncing = thread.submit(sync)
        try:
            yield
        finally:
            done.set()
        syncing.result()  # The kernel reports each failure only once.
        os.fsync(file.fileno())
