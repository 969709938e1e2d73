"""Removes a path from every revision, and its contents from the file."""

from itertools import pairwise
from typing import NamedTuple

from primitives import paths
from primitives.errors import DeskhandError
from workspaces.store import collection, held
from workspaces.store.commit import write_revision
from workspaces.store.database import Database
from workspaces.store.layer import Layer
from workspaces.store.marks import marking
from workspaces.store.nodes import FILE, ROOT
from workspaces.store.revisions import TOTALS, Author, Revision
from workspaces.store.schema import FOREVER
from workspaces.store.store import Store

_LISTED = 100
_OVERLAPS = "parent = ?1 AND died > ?2 AND born < ?3"

Span = tuple[int, int, int]  # An inode was at a path from one revision until before another.


class Purged(NamedTuple):
    revision: Revision
    copies: list[tuple[bytes, int]]  # Each path has the same contents at that revision.


def check_path(path: bytes) -> None:
    if not path or {b"", b".", b".."} & {*paths.parts(path)}:
        raise DeskhandError("EINVAL", "Give a path below /workspace, without . or .. in it.", path)


def is_there(store: Store, path: bytes) -> bool:
    """Says whether any revision or held change has the path."""
    names = [name for (name,) in store.db.rows("SELECT execution FROM held")]
    layers = (held.load(store, name, even_if_lapsed=True) for name in names)
    return bool(_spans(store.db, path)) or any(layer and layer.get(path) for layer in layers)


def purge(store: Store, path: bytes, author: Author) -> Purged:
    """Follow it with `erase`."""
    db = store.db
    with collection.alone(store), marking(db), db.transaction():
        everything = list(spans := _spans(db, path, cut=True))
        while spans := _below(db, spans, None, cut=True):
            everything += spans
        contents = f"FROM inodes WHERE ino = ? AND died > ? AND born < ? AND kind = {FILE} AND size"
        db.many(f"INSERT OR IGNORE INTO temp.marks SELECT data, 0 {contents}", everything)
        for ino in {span[0] for span in everything}:
            _recount(db, ino)
            # What the same file held under its other names may be the secret too.
            db.rows(
                f"INSERT OR IGNORE INTO temp.marks SELECT data, 0 {contents}", (ino, 0, FOREVER)
            )
        db.rows(
            f"{TOTALS} UPDATE revisions SET size = bytes, entries = names "
            "FROM totals WHERE number = at"
        )
        for (name,) in db.rows("SELECT execution FROM held"):  # They lie over what has changed.
            held.drop(db, name)
        revision = write_revision(Layer(store.tree()), author, [])
        db.rows("UPDATE state SET purged = ?, unswept = unswept + 1", (revision.number,))
        return Purged(revision, _copies(store))


def is_unfinished(store: Store) -> bool:
    return bool(store.db.value("SELECT erased < purged FROM state"))


def erase(store: Store) -> None:
    """Leaves nothing that was deleted in the file or its log. Writers wait meanwhile."""
    with collection.alone(store):
        store.discard_abandoned_drafts()
        collection.sweep(store.db)
        store.db.rows("VACUUM")  # SQLite leaves stale copies of rows in the unused parts of pages.
        store.db.empty_log(wait=True)
        store.db.rows("UPDATE state SET erased = purged")


def forget_error(store: Store, number: int) -> bool:
    """Replaces an execution's error message, which may quote its source. Says if there was one."""
    plain = "json_object('code', detail ->> '$.error.code', 'message', 'It was purged.')"
    query = (
        f"UPDATE revisions SET detail = json_set(detail, '$.error', {plain}) "
        "WHERE number = ? AND detail ->> '$.error.code' IS NOT NULL RETURNING 1"
    )
    return bool(store.db.rows(query, (number,)))


def _spans(db: Database, path: bytes, *, cut: bool = False) -> list[Span]:
    *above, last = paths.parts(path)
    spans = [(ROOT, 0, FOREVER)]
    for name in above:
        spans = _below(db, spans, name, cut=False)
    return _below(db, spans, last, cut=cut)


def _below(db: Database, spans: list[Span], name: bytes | None, *, cut: bool) -> list[Span]:
    """With `cut`, those parts of the entries' lives are removed."""
    found = []
    query = f"SELECT * FROM entries WHERE {_OVERLAPS}" + (" AND name = ?4" if name else "")
    for span in spans:
        for parent, entry, died, born, ino in db.rows(query, (*span, name) if name else span):
            first, end = max(born, span[1]), min(died, span[2])
            found.append((ino, first, end))
            if cut:
                key = (parent, entry, died)
                db.rows("DELETE FROM entries WHERE (parent, name, died) = (?, ?, ?)", key)
                rests = [(b, d) for b, d in ((born, first), (end, died)) if b < d]
                rows = ((parent, entry, d, b, ino) for b, d in rests)
                db.many("INSERT INTO entries VALUES (?, ?, ?, ?, ?)", rows)
    return found


def _recount(db: Database, ino: int) -> None:
    """Splits an inode's versions wherever its number of names changes, and drops the nameless."""
    steps: dict[int, int] = {}
    for born, died in db.rows("SELECT born, died FROM entries WHERE ino = ?", (ino,)):
        steps[born], steps[died] = steps.get(born, 0) + 1, steps.get(died, 0) - 1
    versions = {
        row[2]: row for row in db.rows("DELETE FROM inodes WHERE ino = ? RETURNING *", (ino,))
    }
    links, version, rows = 0, None, []
    for first, end in pairwise(sorted({*steps, *versions, *(v[1] for v in versions.values())})):
        links, version = links + steps.get(first, 0), versions.get(first, version)
        if links and version and first < version[1]:
            rows.append((ino, end, first, *version[3:8], links))
    db.many("INSERT INTO inodes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)


def _copies(store: Store) -> list[tuple[bytes, int]]:
    found: dict[bytes, int] = {}
    rows = store.db.rows(
        "SELECT ino, number FROM inodes JOIN entries USING (ino) JOIN revisions ON number = ("
        "  SELECT max(number) FROM revisions WHERE number >= max(inodes.born, entries.born)"
        "  AND number < min(inodes.died, entries.died)) "
        f"WHERE kind = {FILE} AND data IN (SELECT hash FROM temp.marks) "
        f"ORDER BY number DESC LIMIT {_LISTED}"
    )
    for ino, number in rows:
        for path in store.tree(number).paths_of(ino):
            found.setdefault(path, number)
    return sorted(found.items())[:_LISTED]
