"""Checks a store against the numbered invariants in docs/store-format.md."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from blake3 import blake3

from workspaces.store.chunks import Chunks
from workspaces.store.database import Database
from workspaces.store.errors import DeskhandError
from workspaces.store.nodes import DIRECTORY, FILE, ROOT, SYMLINK, Content
from workspaces.store.schema import FOREVER, HASH_BYTES

_HEAD = "(SELECT max(number) FROM revisions)"
_SHOWN = 10


def _lifetimes(table: str, key: str) -> str:
    return f"""
        SELECT {key} FROM (
            SELECT *, lag(died) OVER (PARTITION BY {key} ORDER BY died) AS previous FROM {table}
        ) WHERE born < 0 OR born >= died OR born > {_HEAD} OR born < previous
            OR (died > {_HEAD} AND died != {FOREVER})"""


def _uncovered(column: str, condition: str = "1") -> str:
    # Versions never overlap, so they cover an entry's life if their shares add up to it.
    return f"""
        SELECT parent, name FROM entries AS e WHERE died - born != (
            SELECT coalesce(sum(min(i.died, e.died) - max(i.born, e.born)), 0) FROM inodes AS i
            WHERE i.ino = e.{column} AND i.died > e.born AND i.born < e.died AND {condition})"""


# Each query returns the rows that break its invariant.
_QUERIES = [
    (
        2,
        "revision numbers have a gap",
        "SELECT count(*), max(number) FROM revisions "
        "HAVING count(*) = 0 OR count(*) != max(number) + 1 OR min(number) != 0",
    ),
    (3, "an inode has a wrong lifetime", _lifetimes("inodes", "ino")),
    (3, "an entry has a wrong lifetime", _lifetimes("entries", "parent, name")),
    (
        4,
        "the root is not a directory in every revision",
        f"SELECT {ROOT} WHERE {FOREVER} IS NOT "
        f"(SELECT sum(died - born) FROM inodes WHERE ino = {ROOT} AND kind = {DIRECTORY}) "
        f"OR EXISTS (SELECT 1 FROM entries WHERE ino = {ROOT})",
    ),
    (5, "an entry has no inode", _uncovered("ino")),
    (
        5,
        "an entry is not in a directory",
        f"""SELECT parent, name FROM entries AS e LEFT JOIN (
                SELECT ino AS directory, min(born) AS first, max(died) AS last FROM inodes
                WHERE kind = {DIRECTORY} GROUP BY ino HAVING sum(died - born) = last - first
            ) ON directory = parent WHERE directory IS NULL OR born < first OR died > last""",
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
                SELECT e.ino FROM entries AS e JOIN reached ON e.parent = reached.ino
                WHERE e.died = {FOREVER})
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
        f"""WITH steps (at, bytes, names) AS (
                SELECT born, size, 0 FROM inodes UNION ALL SELECT died, -size, 0 FROM inodes
                UNION ALL SELECT born, 0, 1 FROM entries UNION ALL SELECT died, 0, -1 FROM entries
                UNION ALL SELECT number, 0, 0 FROM revisions),
            totals AS (
                SELECT at, sum(sum(bytes)) OVER upto AS bytes, sum(sum(names)) OVER upto AS names
                FROM steps WHERE at < {FOREVER} GROUP BY at WINDOW upto AS (ORDER BY at))
            SELECT number FROM totals JOIN revisions ON number = at
            WHERE size != bytes OR entries != names""",
    ),
    (
        12,
        "something staged has no draft or no data",
        "SELECT draft FROM staged WHERE draft NOT IN (SELECT id FROM drafts) OR NOT ("
        "hash IN (SELECT hash FROM chunks) OR hash IN (SELECT hash FROM manifests))",
    ),
]


def fsck(path: Path) -> list[str]:
    """The faults found, each with the number of its invariant. Safe beside writers."""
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
    for number, meaning, query in _QUERIES:
        for row in db.rows(f"SELECT * FROM ({query}) LIMIT {_SHOWN}"):
            yield f"I{number}: {meaning}: {row}"
    yield from _check_contents(db)


def _check_contents(db: Database) -> Iterator[str]:
    chunks = Chunks(db)
    fresh = {digest for (digest,) in db.rows("SELECT hash FROM staged WHERE fresh")}
    for digest, size, ino in db.rows(
        f"SELECT data, size, min(ino) FROM inodes WHERE kind = {FILE} GROUP BY data, size"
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
        if any(hashes[at : at + HASH_BYTES] in fresh for at in range(0, len(hashes), HASH_BYTES)):
            yield f"I12: inode {ino} uses data that a draft may delete"
