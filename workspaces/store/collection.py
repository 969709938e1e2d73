"""Expires old revisions and gives their space back, in short steps, beside writers.

Contents are marked and swept, with no counts of references, so a commit pays nothing for this.
"""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from typing import NamedTuple

from workspaces.store import held, locks, thinning
from workspaces.store.database import Database
from workspaces.store.marks import mark, marking
from workspaces.store.pins import Pins
from workspaces.store.schema import FOREVER
from workspaces.store.store import Store
from workspaces.store.thinning import PROTECTED, SINCE

_ROWS = 1000
_STEP_BYTES = 8 << 20
_PAGES = 256
_TURN_SECONDS = 0.003  # This is longer than a waiting writer sleeps.
_HELD_GRACE_NS = 600 * 10**9  # Somebody may still be reading its diff.
_UNKEPT = "NOT EXISTS (SELECT 1 FROM revisions WHERE number >= born AND number < died)"
# Held changes take at most this share of the limit on history, and so does output.
HELD_OR_OUTPUT_SHARE = 0.25


class Collected(NamedTuple):
    revisions: int
    freed_bytes: int
    thinned: int = 0


def alone(store: Store) -> AbstractContextManager[bool]:
    """No other collection or purge runs meanwhile."""
    return locks.held(store.db.path.with_name(f"{store.db.path.name}-collecting"))


@contextmanager
def _step(db: Database) -> Iterator[None]:
    with db.transaction():
        yield
    time.sleep(_TURN_SECONDS)


def collect(
    store: Store, seconds: float, most_bytes: int | None, up_to: int, output_bytes: int = 0
) -> Collected:
    """Keeps every state that was the newest within `seconds`, unless their contents take more
    than held changes and output leave of `most_bytes`. No revision after `up_to` goes."""
    db, before = store.db, store.stored_bytes()
    most_bytes = FOREVER if most_bytes is None else most_bytes
    with alone(store):
        store.discard_abandoned_drafts()
        share = int(most_bytes * HELD_OR_OUTPUT_SHARE)
        room = most_bytes - min(_drop_held(db, share), share) - min(output_bytes, share)
        thinned = thinning.thin(store, up_to)  # It comes first, so that less has to expire.
        recent = f"SELECT {SINCE} FROM revisions WHERE time_ns > ? ORDER BY number LIMIT 1"
        oldest = db.value(recent, (max(time.time_ns() - int(seconds * 1e9), 0),))
        horizon = FOREVER if oldest is None else oldest
        if before > room:
            horizon = max(horizon, _horizon_by_size(db, room))
        expired = _expire(db, min(horizon, up_to + 1, store.head().number))
        sweep(db)
        shrink(db)
    return Collected(expired, max(before - store.stored_bytes(), 0), thinned)


def _drop_held(db: Database, most_bytes: int) -> int:
    """Drops those that have lapsed, and the oldest past a size. Returns the size of the rest."""
    lapsed = "SELECT execution FROM held WHERE expires_ns < ?"
    for (execution,) in db.rows(lapsed, (time.time_ns() - _HELD_GRACE_NS,)):
        held.drop(db, execution)
    held.drop_oldest(db, most_bytes)
    return int(db.value("SELECT total(size) FROM held"))


def next_to_age(db: Database) -> int | None:
    """Returns when the oldest state that could expire stopped being the newest."""
    oldest = f"SELECT min(number) FROM revisions WHERE number > 0 AND number NOT IN {PROTECTED}"
    query = f"SELECT time_ns FROM revisions WHERE number > ({oldest}) ORDER BY number LIMIT 1"
    since: int | None = db.value(query)
    return since


def _horizon_by_size(db: Database, most_bytes: int) -> int:
    until = (
        f"CASE WHEN EXISTS (SELECT 1 FROM {PROTECTED} WHERE revision >= born AND revision < died) "
        f"THEN {FOREVER} ELSE died END"
    )
    with marking(db):
        mark(db, f"inodes WHERE NOT {_UNKEPT}", until=until)
        shares = db.rows(
            "SELECT until, sum(length(data)) FROM temp.marks JOIN chunks USING (hash) "
            f"WHERE until < {FOREVER} GROUP BY until ORDER BY until DESC"
        )
    for number, size in shares:
        if (most_bytes := most_bytes - size) < 0:
            return int(number)
    return 0


def _expire(db: Database, horizon: int) -> int:
    query = (
        f"SELECT number FROM revisions WHERE number > ? AND number < ? AND "
        f"number NOT IN {PROTECTED} ORDER BY number LIMIT {_ROWS}"
    )
    count = after = 0
    while db.rows(query, (after, horizon)):
        # Readers stay shut out until the rows are gone, and then find that they are.
        with closing(Pins(db.path)) as pins, _step(db):
            numbers = db.rows(query, (after, horizon))
            if unread := [row for row in numbers if pins.claim(row[0])]:
                db.many("DELETE FROM revisions WHERE number = ?", unread)
                db.rows("UPDATE state SET unswept = unswept + 1")
        count, after = count + len(unread), numbers[-1][0] if numbers else horizon
    return count


def sweep(db: Database) -> None:
    """Deletes what no kept revision, held change or draft needs. The caller is `alone`."""
    if not (unswept := db.value("SELECT unswept FROM state")):
        return
    _sweep_rows(db, "inodes", "ino, died", (0, 0))
    _sweep_rows(db, "entries", "parent, name, died", (0, b"", 0))
    with marking(db):
        is_whole = _ContentSweep(db).sweep()
    if is_whole:
        db.rows("UPDATE state SET unswept = unswept - ?", (unswept,))


def _sweep_rows(db: Database, table: str, key: str, after: tuple[int | bytes, ...]) -> None:
    slots = ", ".join("?" * len(after))
    query = (
        f"SELECT {key} FROM {table} WHERE ({key}) > ({slots}) AND +died < {FOREVER} AND {_UNKEPT} "
        f"ORDER BY {key} LIMIT {_ROWS}"
    )
    while rows := db.rows(query, after):
        with _step(db):
            db.many(f"DELETE FROM {table} WHERE ({key}) = ({slots})", rows)
        after = rows[-1]


class _ContentSweep:
    """Data comes into use only with a new inode, a new held change or a draft's claim. So before
    each deletion, under the write lock, the marks catch up with the first two, and the third is
    checked."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._revision, self._held = -1, 0

    def _catch_up(self) -> None:
        db = self._db
        with db.transaction("DEFERRED"):
            mark(db, "inodes WHERE born > ?", (self._revision,))
            mark(db, "held_inodes WHERE held > ? AND links", (self._held,))
            self._revision = db.value("SELECT max(number) FROM revisions")
            self._held = db.value("SELECT max(id) FROM held") or self._held

    def sweep(self) -> bool:
        """Returns False if something had to be left for a draft, which may yet be dropped."""
        db, is_whole = self._db, True
        unmarked = "hash NOT IN (SELECT hash FROM temp.marks)"
        self._catch_up()
        # Manifests go first, so that a crash leaves none without its chunks.
        for table in ("manifests", "chunks"):
            after = b""
            query = f"SELECT hash FROM {table} WHERE hash > ? AND {unmarked} ORDER BY 1 LIMIT ?"
            while rows := db.rows(query, (after, _ROWS)):
                for batch in _batches(db, table, rows):
                    self._catch_up()
                    with _step(db):
                        self._catch_up()
                        claims = "SELECT 1 FROM staged WHERE hash = ?"
                        free = [row for row in batch if not db.rows(claims, row)]
                        db.many(f"DELETE FROM {table} WHERE hash = ? AND {unmarked}", free)
                    is_whole &= len(free) == len(batch)
                after = rows[-1][0]
        return is_whole


def _batches(db: Database, table: str, rows: list[tuple[bytes]]) -> Iterator[list[tuple[bytes]]]:
    column = "data" if table == "chunks" else "chunks"
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        size += db.value(f"SELECT length({column}) FROM {table} WHERE hash = ?", row) or 0
        if size >= _STEP_BYTES or row is rows[-1]:
            yield batch
            batch, size = [], 0


def shrink(db: Database) -> None:
    if not db.value("PRAGMA freelist_count"):
        return
    while db.value("PRAGMA freelist_count"):
        with _step(db):
            db.rows(f"PRAGMA incremental_vacuum({_PAGES})")
    db.empty_log(wait=False)
