"""Contents on their way in: held in memory while small, then in the file under a draft's name."""

import os
import secrets
from collections.abc import Iterable
from pathlib import Path

from blake3 import blake3

from workspaces.store import locks
from workspaces.store.chunks import Chunks, split_hashes
from workspaces.store.database import Database
from workspaces.store.limits import Limits
from workspaces.store.nodes import Content
from workspaces.store.packing import Packed, Packer, pack, unstored
from workspaces.store.schema import CHUNK_BYTES

_SPILL_BYTES = 8 << 20
_ROW_BYTES = 200  # Each buffered item counts this too, so that many tiny files spill.
_WRITER_BYTES = 4096
_DISCARD_BATCH = 512

# Data is fresh while no revision uses it, and the last draft to let go then deletes it.
_CLAIM = """
INSERT OR IGNORE INTO staged (hash, draft, fresh) VALUES (?1, ?2,
    NOT (EXISTS (SELECT 1 FROM chunks WHERE hash = ?1)
         OR EXISTS (SELECT 1 FROM manifests WHERE hash = ?1))
    OR EXISTS (SELECT 1 FROM staged WHERE hash = ?1 AND fresh))
"""


class Staging(Chunks):
    """Reads find what is staged as well as what is committed. It must be closed."""

    def __init__(self, db: Database, limits: Limits, base: int) -> None:
        super().__init__(db)
        self.limits = limits
        self._base = base
        self._chunks: dict[bytes, bytes] = {}
        self._manifests: dict[bytes, bytes] = {}
        self._buffered = 0
        self.chunked_bytes = 0  # It counts all that was ever added, kept or not.
        self._id = secrets.randbits(62)
        self._lock: int | None = None
        self._packer = Packer(db)

    def add(self, pieces: Iterable[bytes], path: bytes | None = None) -> Content:
        writer = ContentWriter(self, path)
        for piece in pieces:
            writer.write(piece)
        return writer.seal()

    def add_small(self, data: bytes) -> Content:
        """A file of one chunk has that chunk's hash, so it is hashed only once."""
        return Content(self.add_chunk(data) if data else blake3().digest(), len(data))

    def add_chunk(self, data: bytes) -> bytes:
        digest = blake3(data).digest()
        self.chunked_bytes += len(data)
        if digest not in self._chunks:
            self._packer.add(digest, data)
        self._buffer(self._chunks, digest, data)
        return digest

    def add_manifest(self, digest: bytes, hashes: bytes) -> None:
        self._buffer(self._manifests, digest, hashes)

    def chunk(self, digest: bytes) -> bytes:
        return self._chunks.get(digest) or super().chunk(digest)

    def manifest(self, digest: bytes) -> bytes:
        return self._manifests.get(digest) or super().manifest(digest)

    def _used_by(self, contents: Iterable[Content]) -> set[bytes]:
        used = set()
        for content in contents:
            used.add(content.hash)
            used.update(split_hashes(self.hashes(content)))
        return used

    def retain(self, contents: Iterable[Content]) -> None:
        """Lets go of all that these contents do not use."""
        used = self._used_by(contents)
        self._packer.close()  # It would hold on to them.
        for buffer in (self._chunks, self._manifests):
            for digest in buffer.keys() - used:
                del buffer[digest]
        if self._lock is not None:
            claims = self._db.rows("SELECT hash, draft FROM staged WHERE draft = ?", (self._id,))
            unused = [row for row in claims if row[0] not in used]
            for at in range(0, len(unused), _DISCARD_BATCH):
                with self._db.transaction():
                    _release(self._db, unused[at : at + _DISCARD_BATCH])

    def _buffer(self, buffer: dict[bytes, bytes], digest: bytes, data: bytes) -> None:
        if digest not in buffer:
            buffer[digest] = data
            self._buffered += len(data) + _ROW_BYTES
        if self._buffered >= _SPILL_BYTES:
            self._spill()

    def _spill(self) -> None:
        if self._lock is None:
            self._lock = locks.acquire(_lock_path(self._db, self._id), wait=True)
        # Compressing before the transaction leaves other writers their turn.
        packed = self._packer.take()
        with self._db.transaction():
            self._db.rows("INSERT OR IGNORE INTO drafts VALUES (?, ?)", (self._id, self._base))
            self._db.many(_CLAIM, ((h, self._id) for h in (*self._chunks, *self._manifests)))
            self._insert(packed)
        self._forget()

    def _insert(self, packed: Packed, only: set[bytes] | None = None) -> None:
        chunks, manifests = (
            buffer.keys() if only is None else buffer.keys() & only
            for buffer in (self._chunks, self._manifests)
        )
        # They are looked up again under the write lock, since a discarded draft may have taken one.
        rest = pack(unstored(self._db, {h: self._chunks[h] for h in chunks if h not in packed}))
        self._db.many(
            "INSERT OR IGNORE INTO chunks (hash, codec, data) VALUES (?, ?, ?)",
            ((h, *found) for h in chunks if (found := packed.get(h) or rest.get(h))),
        )
        self._db.many(
            "INSERT OR IGNORE INTO manifests (hash, chunks) VALUES (?, ?)",
            ((h, self._manifests[h]) for h in manifests),
        )

    def _forget(self) -> None:
        self._chunks.clear()
        self._manifests.clear()
        self._buffered = 0

    def keep(self, only: Iterable[Content] | None = None) -> None:
        """Makes everything permanent, or only these while the rest stays staged. Call it inside
        the transaction that commits."""
        used = None if only is None else self._used_by(only)
        self._insert(self._packer.take(), used)
        if not self._db.rows("SELECT 1 FROM drafts LIMIT 1"):
            return
        kept = (*self._chunks, *self._manifests) if used is None else used
        self._db.many("UPDATE staged SET fresh = 0 WHERE hash = ?", ((h,) for h in kept))
        if self._lock is not None and used is None:
            self._db.rows(
                "UPDATE staged SET fresh = 0 WHERE draft != ?1 AND EXISTS "
                "(SELECT 1 FROM staged AS ours WHERE ours.hash = staged.hash AND ours.draft = ?1)",
                (self._id,),
            )
            self._db.rows("DELETE FROM staged WHERE draft = ?", (self._id,))
            self._db.rows("DELETE FROM drafts WHERE id = ?", (self._id,))

    def close(self) -> None:
        """Drops whatever was not kept."""
        self._packer.close()
        self._forget()
        if self._lock is None:
            return
        try:
            _discard(self._db, self._id)
        finally:
            os.close(self._lock)
            self._lock = None


class ContentWriter:
    """A writer cuts a stream into chunks. It may go on after `seal`, which keeps appends cheap."""

    def __init__(self, staging: Staging, path: bytes | None = None) -> None:
        self._staging = staging
        self._path = path
        self._whole = blake3()
        self._hashes = bytearray()
        self._tail = bytearray()
        self._sealed = 0
        self.size = 0

    @property
    def held_bytes(self) -> int:
        return len(self._tail) + len(self._hashes) + _WRITER_BYTES

    def write(self, data: bytes) -> None:
        self._staging.limits.check_file(self.size + len(data), self._path)
        self.size += len(data)
        self._whole.update(data)
        rest = memoryview(data)
        while len(self._tail) + len(rest) >= CHUNK_BYTES:
            room = CHUNK_BYTES - len(self._tail)
            self._hashes += self._staging.add_chunk(b"".join((self._tail, rest[:room])))
            self._tail.clear()
            rest = rest[room:]
        self._tail += rest

    @property
    def content(self) -> Content:
        """It is not readable until it is sealed."""
        return Content(self._whole.digest(), self.size)

    def seal(self) -> Content:
        content = self.content
        if self._sealed == content.size:
            return content
        self._sealed = content.size
        last = self._staging.add_chunk(bytes(self._tail)) if self._tail else b""
        if content.size > CHUNK_BYTES:
            self._staging.add_manifest(content.hash, bytes(self._hashes) + last)
        return content


def discard_abandoned(db: Database) -> None:
    """Drops what was staged by processes that have died."""
    for (draft,) in db.rows("SELECT id FROM drafts"):
        if not locks.is_held(_lock_path(db, draft)):
            _discard(db, draft)


def _lock_path(db: Database, draft: int) -> Path:
    return db.path.with_name(f"{db.path.name}-draft-{draft}")


def _release(db: Database, claims: list[tuple[bytes, int]]) -> None:
    """Takes pairs of a hash and the draft that no longer needs it."""
    for table in ("chunks", "manifests"):
        db.many(
            f"DELETE FROM {table} WHERE hash = ?1 AND NOT EXISTS "
            "(SELECT 1 FROM staged WHERE hash = ?1 AND (draft != ?2 OR NOT fresh))",
            claims,
        )
    db.many("DELETE FROM staged WHERE hash = ? AND draft = ?", claims)
    db.rows("PRAGMA incremental_vacuum")


def _discard(db: Database, draft: int) -> None:
    while db.rows("SELECT 1 FROM drafts WHERE id = ?", (draft,)):
        with db.transaction():
            claims = db.rows(
                "SELECT hash, draft FROM staged WHERE draft = ? LIMIT ?", (draft, _DISCARD_BATCH)
            )
            _release(db, claims)
            if len(claims) < _DISCARD_BATCH:
                db.rows("DELETE FROM drafts WHERE id = ?", (draft,))
    _lock_path(db, draft).unlink(missing_ok=True)
