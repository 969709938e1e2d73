"""Thins out the timed revisions of background jobs.

A job's revision is only ever folded into the next one, and only if that is a job's too. So every
other revision keeps the tree before it, and with it its diff and its undo. The survivor names the
writers of all that it absorbed, and its `since` is the revision that its diff now starts from.
A terminal's revisions are a person's work, so only the need for space thins them.
"""

import json
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

from primitives import paths
from workspaces.store import reads
from workspaces.store.chunks import Chunks, split_hashes
from workspaces.store.commit import RECORDED_CONFLICTS
from workspaces.store.database import Database
from workspaces.store.diff import count_changes, diff_revisions
from workspaces.store.marks import mark, marking
from workspaces.store.nodes import FILE, Content
from workspaces.store.pins import Pins
from workspaces.store.revisions import (
    BY_JOBS,
    BY_TERMINAL,
    Revision,
    RevisionTree,
    select_revisions,
)
from workspaces.store.schema import FOREVER
from workspaces.store.store import Store

# These revisions never expire, and are never thinned.
PROTECTED = "(SELECT revision FROM snapshots UNION ALL SELECT base FROM held)"
# A row of `revisions` is compared with this revision.
SINCE = "coalesce(json_extract(detail, '$.since'), number - 1)"

_TIMED = f"operation IN ('{BY_JOBS}', '{BY_TERMINAL}')"
_YOUNG_NS = 60 * 10**9  # Only the need for space thins these.
_GAP_PER_AGE = 0.25
_LEAST_BYTES = 32 << 20
_AT_ONCE = 1000

# A revision that was undone counts as nobody's job: its undo refers to exactly its diff.
_FOLDABLE = f"""
WITH undone AS (
    SELECT json_extract(detail, '$.undoes') AS number FROM revisions
    WHERE operation LIKE '%.undo' AND json_extract(detail, '$.undoes') NOT NULL),
timed AS (
    SELECT *, CASE WHEN {_TIMED} AND number NOT IN undone THEN {SINCE} END AS since
    FROM revisions WHERE number <= ?),
neighbours AS (
    SELECT number, time_ns, size, since, operation, lag(number) OVER log AS previous,
        lag(time_ns) OVER log AS previous_ns, lead(number) OVER log AS next,
        lead(time_ns) OVER log AS next_ns, lead(since) OVER log AS next_since,
        actor = lead(actor) OVER log AND execution IS lead(execution) OVER log
        AND operation = lead(operation) OVER log AS is_alike
    FROM timed WINDOW log AS (ORDER BY number))
SELECT number, time_ns, size, previous, previous_ns, next, next_ns, operation FROM neighbours
WHERE since = previous AND next_since = number AND is_alike AND number NOT IN {PROTECTED}
ORDER BY number
"""


class _Foldable(NamedTuple):
    number: int
    time_ns: int
    size: int
    previous: int
    previous_ns: int
    next: int
    next_ns: int
    operation: str

    def gap_per_age(self, now: int) -> float:
        """Returns the gap in the log that its loss would leave, as a share of that gap's age."""
        return (self.next_ns - self.previous_ns) / max(now - self.next_ns, 1)


def thin(store: Store, up_to: int) -> int:
    """Returns how many revisions went. None after `up_to` changes. The caller is `alone`."""
    now, count, read = time.time_ns(), 0, reads.recent(store.db.path)
    for choose in (_too_dense, _too_large):
        if foldable := _foldable(store.db, up_to):
            for run in _runs(foldable, choose(store, foldable, read, now)):
                count += _fold(store, run)
    return count


def _foldable(db: Database, up_to: int) -> list[_Foldable]:
    if not db.rows(f"SELECT 1 FROM revisions WHERE {_TIMED} LIMIT 1"):
        return []
    found = [_Foldable._make(row) for row in db.rows(_FOLDABLE, (up_to,))]
    with closing(Pins(db.path)) as pins:
        return [revision for revision in found if pins.is_free(revision.number)]


def _too_dense(store: Store, foldable: list[_Foldable], read: set[int], now: int) -> set[int]:
    chosen: set[int] = set()
    kept_ns = 0
    for revision in foldable:
        if revision.previous not in chosen:
            kept_ns = revision.previous_ns
        is_close = revision._replace(previous_ns=kept_ns).gap_per_age(now) <= _GAP_PER_AGE
        is_old = revision.operation == BY_JOBS and now - revision.next_ns > _YOUNG_NS
        if is_close and is_old and revision.number not in read:
            chosen.add(revision.number)
    return chosen


def _too_large(store: Store, foldable: list[_Foldable], read: set[int], now: int) -> set[int]:
    """What only these revisions need may take half as much as the workspace does, plus what that
    has shrunk by, so that a deletion can be undone. Past that, the ones whose loss leaves the
    smallest gaps for their age go first."""
    size = store.head().size
    room = max(_LEAST_BYTES, max(size, *(revision.size for revision in foldable)) - size // 2)
    if store.stored_bytes() <= room:
        return set()
    shares = _shares(store, foldable)
    left = {revision.number: revision for revision in foldable}
    chosen: set[int] = set()
    while sum(shares.values()) > room and (costly := frozenset().union(*shares) - read):
        gone = left.pop(min(costly, key=lambda number: left[number].gap_per_age(now)))
        chosen.add(gone.number)
        if before := left.get(gone.previous):
            left[before.number] = before._replace(next=gone.next, next_ns=gone.next_ns)
        if after := left.get(gone.next):
            left[after.number] = after._replace(
                previous=gone.previous, previous_ns=gone.previous_ns
            )
        shares, earlier = Counter(), shares
        for users, share in earlier.items():
            if others := users - chosen:
                shares[others] += share
    return chosen


def _shares(store: Store, foldable: list[_Foldable]) -> Counter[frozenset[int]]:
    """Sums the stored bytes that no other revision needs, by the set of these that need them."""
    db, chunks = store.db, Chunks(store.db)
    numbers = (json.dumps([revision.number for revision in foldable]),)
    these = "(SELECT value FROM json_each(?1))"
    alive = "FROM revisions WHERE number >= born AND number < died AND +number"
    users: defaultdict[bytes, frozenset[int]] = defaultdict(frozenset)
    shares: Counter[frozenset[int]] = Counter()
    with marking(db):
        mark(db, f"inodes WHERE EXISTS (SELECT 1 {alive} NOT IN {these})", numbers)
        for digest, size, listed in db.rows(
            f"SELECT data, size, (SELECT json_group_array(number) {alive} IN {these}) FROM inodes "
            f"WHERE died < {FOREVER} AND kind = {FILE} AND size > 0 "
            "AND data NOT IN (SELECT hash FROM temp.marks)",
            numbers,
        ):
            if used_by := frozenset(json.loads(listed)):
                for chunk in split_hashes(chunks.hashes(Content(digest, size))):
                    users[chunk] |= used_by
        length = (
            "SELECT length(data) FROM chunks WHERE hash = ?1 "
            "AND NOT EXISTS (SELECT 1 FROM temp.marks WHERE hash = ?1)"
        )
        for digest, used_by in users.items():
            if size := db.value(length, (digest,)):
                shares[used_by] += size
    return shares


def _runs(foldable: list[_Foldable], chosen: set[int]) -> Iterator[list[_Foldable]]:
    """Yields the chosen ones in stretches that each fold into one survivor."""
    run: list[_Foldable] = []
    for revision in foldable:
        if revision.number in chosen:
            run.append(revision)
            if revision.next not in chosen or len(run) == _AT_ONCE:
                yield run
                run = []


def _fold(store: Store, run: list[_Foldable]) -> int:
    db, span = store.db, (run[0].number, run[-1].next)
    *absorbed, survivor = revisions = select_revisions(
        db, "WHERE number BETWEEN ? AND ? ORDER BY number", span
    )
    (start,) = select_revisions(db, "WHERE number = ?", (absorbed[0].since,))
    # They need no pins, since nothing else expires revisions meanwhile.
    old, new = (RevisionTree(db, store.limits, store.pins, end) for end in (start, survivor))
    changes = count_changes(diff_revisions(old, new))
    detail = _joined(revisions) | {"changes": changes, "since": start.number}
    conflicts = sorted({path for revision in revisions for path in revision.conflicts})
    listed = json.dumps([paths.text(path) for path in conflicts[:RECORDED_CONFLICTS]])
    with closing(Pins(db.path)) as pins, db.transaction():
        numbers = {revision.number for revision in absorbed}
        is_named = db.rows(f"SELECT 1 FROM {PROTECTED} WHERE revision >= ? AND revision < ?", span)
        if is_named or not all(map(pins.claim, numbers)) or numbers & reads.recent(db.path):
            return 0
        db.rows("DELETE FROM revisions WHERE number >= ? AND number < ?", span)
        db.rows(
            "UPDATE revisions SET detail = ?, conflicts = ? WHERE number = ?",
            (json.dumps(detail), listed, survivor.number),
        )
        db.rows("UPDATE state SET unswept = unswept + 1")
    return len(absorbed)


def _joined(revisions: list[Revision]) -> dict[str, Any]:
    """Every writer that one of them names stays named, and every uncertain path stays so."""
    jobs = {name for revision in revisions for name in revision.author.detail.get("jobs_of", ())}
    uncertain = {paths.from_absolute(path) for one in revisions for path in one.uncertain}
    joined = {"jobs_of": sorted(jobs), "uncertain": paths.summary(uncertain)}
    return revisions[-1].author.detail | joined
