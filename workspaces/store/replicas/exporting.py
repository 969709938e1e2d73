"""Brings a chain of parts up to date with a folder, at a cost that follows what has changed."""

from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

import zstandard

from workspaces.store.chunks import Chunks, split_hashes
from workspaces.store.database import Database, damaged
from workspaces.store.marks import mark, marking
from workspaces.store.replicas import parts, sidecars
from workspaces.store.replicas.ledger import Ledger
from workspaces.store.replicas.parts import Part, Position, Writer
from workspaces.store.revisions import select_revisions
from workspaces.store.schema import CHUNK_BYTES, FOREVER

_ENDED = f"died > ?1 AND died < {FOREVER}"
_TOUCHED = f"SELECT ino FROM entries WHERE {_ENDED} UNION SELECT ino FROM inodes WHERE born > ?1"
_ROWS = {
    "revisions": "SELECT * FROM revisions WHERE number > ?1",
    "inodes": "SELECT * FROM inodes WHERE born > ?1 UNION ALL "
    f"SELECT * FROM inodes WHERE ino IN ({_TOUCHED}) AND +born <= ?1 AND {_ENDED}",
    "entries": "SELECT * FROM entries WHERE born > ?1 UNION ALL "
    f"SELECT * FROM entries WHERE {_ENDED} AND +born <= ?1",
}


class Depth(IntEnum):
    """A depth says how much of the chain is written again."""

    APPEND = 0
    MERGE = 1  # It rewrites the newest steps, back to one that is larger than all after it.
    REBASE = 2  # It rewrites all steps, and the packs that are mostly garbage.
    ERASE = 3  # It rewrites all steps, and the packs that hold any garbage.


class Changing(Exception):
    """A file beside the store changed while it was read."""


class Exported(NamedTuple):
    chain: list[Part]
    depth: Depth
    figures: dict[str, int]


class Export:
    def __init__(
        self, folder: Path, new_name: Callable[[], str], upload: Callable[[str, Path], None]
    ) -> None:
        self._folder, self._new_name, self._upload = folder, new_name, upload
        self._files: dict[str, tuple[str | None, bytes | None]] = {}

    def run(self, chain: list[Part], changed: Collection[str], depth: Depth) -> Exported:
        """`changed` names files beside the store, and folders with a slash. Parts that leave the
        chain are for the caller to delete, once the new chain stands."""
        with closing(Database(self._folder / "store.sqlite3")) as db:
            self._db, self._ledger = db, Ledger(db, self._folder)
            with marking(db), db.transaction("DEFERRED"):
                now = Position.of(db)
                depth, steps = self._plan(chain, now, depth)
                since = steps[-1].reaches if steps else None
                packs = [part for part in chain if not part.reaches]
                again = self._ledger.keep_only({part.name for part in packs + steps})
                changed = {*changed, *again, *(() if since else ("executions/", "artifacts/"))}
                self._mark(since, changed)
                if since is None:
                    shares, least = self._ledger.marked_shares(), 1 if depth == Depth.ERASE else 0.5
                    packs = [part for part in packs if shares.get(part.name, 0) >= least]
                    self._ledger.keep_only({part.name for part in packs})
                *added, step = self._write(since, now, is_checked=depth > Depth.APPEND)
                self._require_steady(changed)
                (head,) = select_revisions(db, "ORDER BY number DESC LIMIT 1")
                figures = {"size": head.size, "entries": head.entries, "time_ns": head.time_ns}
                figures["stored_bytes"] = db.stored_bytes()
                return Exported([*packs, *added, *steps, step], depth, figures)

    def _plan(self, chain: list[Part], now: Position, depth: Depth) -> tuple[Depth, list[Part]]:
        """Returns the depth that is needed, and the steps that stay."""
        steps = [part for part in chain if part.reaches]
        last = steps[-1].reaches if steps else None
        if last and last.purged != now.purged:
            return Depth.ERASE, []
        is_known = {part.name for part in chain} <= self._ledger.names()
        if depth >= Depth.REBASE or not (last and last.format == now.format and is_known):
            return max(depth, Depth.REBASE), []
        if depth == Depth.MERGE:
            outweighed = (
                at
                for at, step in enumerate(steps)
                if step.size <= sum(s.size for s in steps[at + 1 :])
            )
            del steps[next(outweighed, len(steps) // 2) :]
        # What ended since a revision is known only for as long as that revision is kept.
        query = "SELECT 1 FROM revisions WHERE number = ?"
        while steps and not self._db.rows(query, (steps[-1].reaches or now)[:1]):
            steps.pop()
        return (depth, steps) if steps else (Depth.REBASE, [])

    def _named(self, changed: Collection[str]) -> set[str]:
        names = {name for name in changed if not name.endswith("/")}
        for prefix in {*changed} - names:
            names |= sidecars.below(self._folder, prefix) | self._ledger.files_below(prefix)
        return names

    def _mark(self, since: Position | None, changed: Collection[str]) -> None:
        db = self._db
        mark(db, "inodes WHERE born > ?", (since.revision if since else -1,))
        mark(db, "held_inodes WHERE held > ? AND links", (since.held if since else 0,))
        for name in self._named(changed):
            stamp = sidecars.stamp(path := self._folder / name)
            known = db.rows("SELECT stamp, pieces FROM ledger.files WHERE name = ?", (name,))
            if stamp is None and not known:
                continue
            if known and known[0][0] == stamp:
                hashes = known[0][1]
            else:
                hashes = b"".join(map(sidecars.hash_of, _read(path))) if stamp else None
            self._files[name] = stamp, hashes
            rows = zip(split_hashes(hashes or b""))
            db.many("INSERT OR IGNORE INTO temp.marks VALUES (?, 1)", rows)

    def _contents(self, is_checked: bool) -> Iterator[tuple[bytes, int, bytes]]:
        db, chunks = self._db, Chunks(self._db)
        unsent = "SELECT hash FROM temp.marks WHERE hash NOT IN (SELECT hash FROM ledger.sent)"
        db.rows(f"CREATE TEMP TABLE unsent AS {unsent} AND NOT until")
        for (digest,) in db.each("SELECT hash FROM temp.unsent"):
            if found := db.rows("SELECT codec, data FROM chunks WHERE hash = ?", (digest,)):
                if is_checked:  # A damaged chunk must not replace a sound copy.
                    chunks.chunk(digest)
                yield digest, *found[0]
            elif manifest := chunks.manifest(digest):
                yield digest, parts.MANIFEST, manifest
            else:
                raise damaged(f"chunk {digest.hex()} is missing")
        compressor = zstandard.ZstdCompressor(level=1)
        for name, (_, hashes) in self._files.items():
            query = f"{unsent} AND hash = ?"
            wanted = {h for h in split_hashes(hashes or b"") if db.rows(query, (h,))}
            for piece in _read(self._folder / name) if wanted else ():
                if (digest := sidecars.hash_of(piece)) in wanted:
                    wanted.remove(digest)
                    yield digest, parts.PIECE, compressor.compress(piece)
            if wanted:
                raise Changing

    def _write(self, since: Position | None, now: Position, is_checked: bool) -> Iterator[Part]:
        writer, number = self._begin()
        try:
            for content in self._contents(is_checked):
                writer.add(*content)
                self._db.rows("INSERT INTO ledger.sent VALUES (?, ?)", (content[0], number))
                if writer.size >= parts.PACK_BYTES:
                    yield writer.send(self._upload)
                    writer, number = self._begin()
            if writer.size > parts.INLINE_BYTES:
                yield writer.send(self._upload)
                writer, number = self._begin()
            for table, rows in self._rows(since, now):
                writer.add_rows(table, rows)
            files = ((name, *known, number) for name, known in self._files.items())
            self._db.many("INSERT OR REPLACE INTO ledger.files VALUES (?, ?, ?, ?)", files)
            yield writer.send(self._upload, now)
        finally:
            writer.close()

    def _begin(self) -> tuple[Writer, int]:
        name = self._new_name()
        return Writer(self._folder / "outgoing", name), self._ledger.add(name)

    def _rows(self, since: Position | None, now: Position) -> Iterator[tuple[str, Any]]:
        db = self._db
        for table, query in _ROWS.items():
            rows = db.each(query, since[:1]) if since else db.each(f"SELECT * FROM {table}")
            yield table, rows
        if since is None or since.digest != now.digest:
            for table in ("snapshots", "held"):
                yield table, db.each(f"SELECT * FROM {table}")
            for table in ("held_inodes", "held_entries"):
                newer = f"SELECT * FROM {table} WHERE held > ?"
                yield table, db.each(newer, (since.held if since else 0,))
        if self._files:
            yield "files", ((name, hashes) for name, (_, hashes) in self._files.items())

    def _require_steady(self, changed: Collection[str]) -> None:
        """An artifact's refs and packs must be of one moment."""
        for name in self._named([name for name in changed if name.startswith("artifacts/")]):
            if sidecars.stamp(self._folder / name) != self._files.get(name, (None,))[0]:
                raise Changing


def _read(path: Path) -> Iterator[bytes]:
    try:
        with path.open("rb") as file:
            while piece := file.read(CHUNK_BYTES):
                yield piece
    except FileNotFoundError:
        raise Changing from None
