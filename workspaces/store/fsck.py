"""Checks a store against the numbered invariants in docs/store-format.md."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from blake3 import blake3

from primitives.errors import DeskhandError
from workspaces.store.chunks import Chunks, split_hashes
from workspaces.store.database import Database
from workspaces.store.nodes import DIRECTORY, FILE, ROOT, SYMLINK, Content
from workspaces.store.revisions import TOTALS
from workspaces.store.schema import FOREVER, HASH_BYTES

_HEAD = "(SELECT max(number) FROM revisions)"
_SHOWN = 10


def _lifetimes(table: str, key: str) -> str:
    return f"""
        SELECT {key} FROM (
            SELECT *, lag(died) OVER (PARTITION BY {key} ORDER BY died) AS previous FROM {table}
        ) WHERE born < 0 OR born >= died OR born > {_HEAD} OR born < previous
            OR (died > {_HEAD} AND died != {FOREVER})"""


# Versions never overlap, so they cover an entry's life if their shares add up to it.
_UNCOVERED = """
    SELECT parent, name FROM entries AS e WHERE died - born != (
        SELECT coalesce(sum(min(i.died, e.died) - max(i.born, e.born)), 0) FROM inodes AS i
        WHERE i.ino = e.ino AND i.died > e.born AND i.born < e.died)"""

# Each query returns the rows that break its invariant.
_AS_STORED = [
    (2, "revision 0 is missing", "SELECT 0 WHERE 0 NOT IN (SELECT number FROM revisions)"),
    (
        2,
        "a snapshot or a held change has no revision",
        "SELECT revision FROM (SELECT revision FROM snapshots UNION SELECT base FROM held) "
        "WHERE revision NOT IN (SELECT number FROM revisions)",
    ),
    (3, "an inode has a wrong lifetime", _lifetimes("inodes", "ino")),
    (3, "an entry has a wrong lifetime", _lifetimes("entries", "parent, name")),
    (
        13,
        "a held change is not whole",
        "SELECT held FROM held_entries WHERE ino AND (held, ino) NOT IN "
        "(SELECT held, ino FROM held_inodes) UNION "
        "SELECT held FROM held_inodes WHERE held NOT IN (SELECT id FROM held)",
    ),
    (13, "the state is not one row", "SELECT count(*) FROM state HAVING count(*) != 1"),
]


def _renumbered(column: str) -> str:
    return (
        f"coalesce((SELECT number FROM temp.revisions WHERE stored >= old.{column} "
        f"ORDER BY stored LIMIT 1), {FOREVER})"
    )


# These tables hide the real ones, and number the kept revisions as if there had been no others.
_WITHOUT_GAPS = f"""
CREATE TEMP TABLE revisions AS SELECT row_number() OVER (ORDER BY number) - 1 AS number,
    number AS stored, size, entries, next_ino FROM main.revisions;
CREATE INDEX temp.by_stored ON revisions (stored, number);
CREATE INDEX temp.by_number ON revisions (number);
CREATE TEMP TABLE inodes AS SELECT * FROM (
    SELECT ino, {_renumbered("born")} AS born, {_renumbered("died")} AS died,
        kind, mode, size, data, links FROM main.inodes AS old) WHERE born < died;
CREATE INDEX temp.by_inode ON inodes (ino, died);
CREATE TEMP TABLE entries AS SELECT * FROM (
    SELECT parent, name, ino, {_renumbered("born")} AS born, {_renumbered("died")} AS died
    FROM main.entries AS old) WHERE born < died;
CREATE INDEX temp.by_parent ON entries (parent, died);
CREATE INDEX temp.by_target ON entries (ino, died, born);
"""
_AS_KEPT = [
    (
        4,
        "the root is not a directory in every revision",
        f"SELECT {ROOT} WHERE {FOREVER} IS NOT "
        f"(SELECT sum(died - born) FROM inodes WHERE ino = {ROOT} AND kind = {DIRECTORY}) "
        f"OR EXISTS (SELECT 1 FROM entries WHERE ino = {ROOT})",
    ),
    (5, "an entry has no inode", _UNCOVERED),
    (
        5,
        "an entry is not in a directory",
        f"""WITH runs AS (
                SELECT ino, min(born) AS first, max(died) AS last FROM (
                    SELECT *, died - sum(died - born) OVER (PARTITION BY ino ORDER BY born) AS gaps
                    FROM inodes WHERE kind = {DIRECTORY}) GROUP BY ino, gaps)
            SELECT parent, name FROM entries AS e LEFT JOIN runs
            ON runs.ino = parent AND born >= first AND died <= last WHERE first IS NULL""",
    ),
    (
        6,
        "a name is not allowed",
        "SELECT parent, name FROM entries WHERE name IN (x'', x'2e', x'2e2e') "
        "OR instr(name, x'2f') OR instr(name, x'00')",
    ),
    (
        7,
        "a link count is wrong",
        f"""SELECT ino, born FROM inodes AS i WHERE ino != {ROOT} AND (
                links < 1 OR (kind = {DIRECTORY} AND links != 1) OR links != (
                    SELECT count(*) FROM entries AS e
                    WHERE e.ino = i.ino AND e.died > i.born AND e.born <= i.born))""",
    ),
    (
        8,
        "an entry cannot be reached from the root",
        f"""WITH RECURSIVE reached (ino) AS (
                VALUES ({ROOT}) UNION
                SELECT e.ino FROM reached CROSS JOIN entries AS e INDEXED BY by_parent
                WHERE e.parent = reached.ino AND e.died = {FOREVER})
            SELECT parent, name FROM entries WHERE died = {FOREVER} AND parent NOT IN reached""",
    ),
    (
        9,
        "an inode has wrong attributes",
        f"""SELECT ino, born FROM inodes WHERE mode NOT BETWEEN 0 AND 4095
            OR ino >= (SELECT next_ino FROM revisions WHERE number = born) OR NOT (
                (kind = {FILE} AND size >= 0 AND length(data) = {HASH_BYTES})
                OR (kind = {DIRECTORY} AND size = 0 AND data = x'')
                OR (kind = {SYMLINK} AND size > 0 AND size = length(data)))""",
    ),
    (
        10,
        "a revision's totals are wrong",
        f"{TOTALS} SELECT stored FROM totals JOIN revisions ON number = at "
        "WHERE size != bytes OR entries != names",
    ),
    (
        12,
        "something staged has no draft or no data",
        "SELECT draft FROM staged WHERE draft NOT IN (SELECT id FROM drafts) OR NOT ("
        "hash IN (SELECT hash FROM chunks) OR hash IN (SELECT hash FROM manifests))",
    ),
]


def fsck(path: Path) -> list[str]:
    """Lists the faults, each with the number of its invariant. It is safe beside writers."""
    faults: list[str] = []
    try:
        with closing(Database(path)) as db, db.transaction("DEFERRED"):
            for fault in _check(db):
                faults.append(fault)
    except DeskhandError as error:
        faults.append(f"I1: {error.message}")
    return faults


def _check(db: Database) -> Iterator[str]:
    for (message,) in db.rows(f"PRAGMA integrity_check({_SHOWN})"):
        if message != "ok":
            yield f"I1: {message}"
    yield from _broken(db, _AS_STORED)
    db.rows(_WITHOUT_GAPS)
    yield from _broken(db, _AS_KEPT)
    yield from _check_contents(db)


def _broken(db: Database, queries: list[tuple[int, str, str]]) -> Iterator[str]:
    for number, meaning, query in queries:
        for row in db.rows(f"SELECT * FROM ({query}) LIMIT {_SHOWN}"):
            yield f"I{number}: {meaning}: {row}"


def _check_contents(db: Database) -> Iterator[str]:
    chunks = Chunks(db)
    fresh = {digest for (digest,) in db.rows("SELECT hash FROM staged WHERE fresh")}
    for digest, size, ino in db.rows(
        "SELECT data, size, min(ino) FROM (SELECT data, size, ino, kind FROM inodes UNION ALL "
        f"SELECT data, size, ino, kind FROM held_inodes WHERE links) WHERE kind = {FILE} "
        "GROUP BY data, size"
    ):
        content, whole = Content(digest, size), blake3()
        try:
            for piece in chunks.read(content):
                whole.update(piece)
        except DeskhandError as error:
            yield f"I11: inode {ino} cannot be read. {error.message}"
            continue
        if whole.digest() != digest:
            yield f"I11: inode {ino} does not match its hash"
        hashes = digest + chunks.hashes(content) if fresh else b""
        if fresh.intersection(split_hashes(hashes)):
            yield f"I12: inode {ino} uses data that a draft may delete"
