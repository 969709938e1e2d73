"""The log of revisions, and the tree as it stood at one of them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from primitives import paths
from workspaces.store.chunks import Chunks
from workspaces.store.database import Database, damaged
from workspaces.store.limits import Limits
from workspaces.store.nodes import Node
from workspaces.store.pins import Pins
from workspaces.store.schema import FOREVER
from workspaces.store.tree import Tree

BY_JOBS = "container.background"  # This operation commits what background jobs wrote.
BY_TERMINAL = "exec.terminal"  # This one commits what was written in a terminal.
_NODE = "i.ino, i.kind, i.mode, i.mtime_ns, i.size, i.data, i.links"
# The subquery seeks straight to one version, however many an inode has.
_CHILDREN = f"""
SELECT e.name, {_NODE} FROM entries AS e CROSS JOIN inodes AS i
ON i.ino = e.ino AND i.died = (SELECT min(died) FROM inodes WHERE ino = e.ino AND died > ?1)
WHERE e.parent = ?2 AND e.died > ?1 AND e.born <= ?1
"""
_CHILD = _CHILDREN + "AND e.name = ?3 LIMIT 1"
# SQLite compiles a statement anew whenever a bare parameter of LIMIT is bound.
_PAGE = _CHILDREN + "AND e.name >= ?3 ORDER BY e.name LIMIT ?4 + 0"
_CACHED_DIRECTORIES = 20_000
# This adds up the rows at each revision, as the table `totals`.
TOTALS = f"""
WITH steps (at, bytes, names) AS (
    SELECT born, size, 0 FROM inodes UNION ALL SELECT died, -size, 0 FROM inodes
    UNION ALL SELECT born, 0, 1 FROM entries UNION ALL SELECT died, 0, -1 FROM entries
    UNION ALL SELECT number, 0, 0 FROM revisions),
totals AS (
    SELECT at, sum(sum(bytes)) OVER upto AS bytes, sum(sum(names)) OVER upto AS names
    FROM steps WHERE at < {FOREVER} GROUP BY at WINDOW upto AS (ORDER BY at))
"""


@dataclass(frozen=True)
class Author:
    """An author says who made a revision and how, which is all that its audit event needs."""

    actor: str
    operation: str
    target: bytes | None = None
    execution: str | None = None
    detail: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Revision:
    number: int
    time_ns: int
    size: int
    entries: int
    next_ino: int
    author: Author
    conflicts: tuple[bytes, ...] = ()

    @property
    def since(self) -> int:
        """Its diff starts from this revision. Those in between were thinned into it."""
        return int(self.author.detail.get("since", max(self.number - 1, 0)))

    @property
    def is_by_jobs(self) -> bool:
        return self.author.operation == BY_JOBS

    @property
    def may_be_thinned(self) -> bool:
        return self.author.operation in (BY_JOBS, BY_TERMINAL)

    @property
    def uncertain(self) -> list[str]:
        return uncertain_paths(self.author.detail)


def overlaps(report: Mapping[str, Any]) -> list[str]:
    """Names what ran beside a command, or during a sync."""
    return list(report.get("overlapped_with") or report.get("during") or ())


def uncertain_paths(report: Mapping[str, Any]) -> list[str]:
    """Lists where its work may be mixed with another's. A stored report that names only the other
    writers may be mixed anywhere."""
    return list(report.get("uncertain", [paths.absolute(b"")] if overlaps(report) else []))


def select_revisions(db: Database, clause: str, bindings: Sequence[Any] = ()) -> list[Revision]:
    found = []
    for row in db.rows(f"SELECT * FROM revisions {clause}", bindings):
        number, time_ns, size, entries, next_ino, actor, operation, target, execution = row[:9]
        author = Author(actor, operation, target, execution, json.loads(row[9]))
        conflicts = tuple(map(paths.raw, json.loads(row[10])))
        found.append(Revision(number, time_ns, size, entries, next_ino, author, conflicts))
    return found


def insert_revision(db: Database, revision: Revision) -> None:
    author = revision.author
    conflicts = [paths.text(path) for path in revision.conflicts]
    db.rows(
        "INSERT INTO revisions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            *(revision.number, revision.time_ns, revision.size, revision.entries),
            *(revision.next_ino, author.actor, author.operation, author.target, author.execution),
            *(json.dumps(author.detail), json.dumps(conflicts)),
        ),
    )


class RevisionTree(Tree):
    """A revision never changes, so its tree needs no transaction and may cache freely."""

    def __init__(self, db: Database, limits: Limits, pins: Pins, revision: Revision) -> None:
        self.db = db
        self.pins = pins
        self.limits = limits
        self.chunks = Chunks(db)
        self.revision = revision
        self.number = revision.number
        self._directories: dict[int | tuple[int, bytes], Node] = {}

    def node(self, ino: int) -> Node:
        if cached := self._directories.get(ino):
            return cached
        rows = self.db.rows(
            f"SELECT {_NODE} FROM inodes AS i WHERE ino = ?2 AND died > ?1 AND born <= ?1 LIMIT 1",
            (self.number, ino),
        )
        if not rows:
            raise damaged(f"inode {ino} is missing from revision {self.number}")
        return self._remember(ino, Node._make(rows[0]))

    def child(self, directory: int, name: bytes) -> Node | None:
        if cached := self._directories.get((directory, name)):
            return cached
        rows = self.db.rows(_CHILD, (self.number, directory, name))
        return self._remember((directory, name), Node._make(rows[0][1:])) if rows else None

    def _remember(self, key: int | tuple[int, bytes], node: Node) -> Node:
        if node.is_dir:
            if len(self._directories) >= _CACHED_DIRECTORIES:
                self._directories.clear()
            self._directories[key] = node
        return node

    def children(self, directory: int, start: bytes = b"") -> Iterator[tuple[bytes, Node]]:
        limit = 64
        while True:
            rows = self.db.rows(_PAGE, (self.number, directory, start, limit))
            for row in rows:
                yield row[0], Node._make(row[1:])
            if len(rows) < limit:
                return
            start, limit = rows[-1][0] + b"\0", 1024

    def has_name(self, name: bytes) -> bool:
        """Says whether an entry at any depth has this name."""
        query = "SELECT 1 FROM entries WHERE name = ?2 AND died > ?1 AND born <= ?1 LIMIT 1"
        return bool(self.db.rows(query, (self.number, name)))

    def parents(self, ino: int) -> list[tuple[int, bytes]]:
        return self.db.rows(
            "SELECT parent, name FROM entries WHERE ino = ?2 AND died > ?1 AND born <= ?1",
            (self.number, ino),
        )
