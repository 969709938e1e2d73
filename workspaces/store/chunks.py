"""Reads file contents. Every chunk is checked against its hash, so damage is never served.

Chunks have a fixed size, so a read seeks by arithmetic, and an edit in place stores one chunk. The
price is that an insertion stores the rest of the file again.
"""

from collections.abc import Iterator, Sequence

import zstandard
from blake3 import blake3

from workspaces.store.database import Database, damaged
from workspaces.store.nodes import Content
from workspaces.store.schema import CHUNK_BYTES, HASH_BYTES, ZSTD


def split_hashes(hashes: bytes) -> Iterator[bytes]:
    return (hashes[at : at + HASH_BYTES] for at in range(0, len(hashes), HASH_BYTES))


class Chunks:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._decompressor = zstandard.ZstdDecompressor()

    def chunk(self, digest: bytes) -> bytes:
        rows = self._db.rows("SELECT codec, data FROM chunks WHERE hash = ?", (digest,))
        if not rows:
            raise damaged(f"chunk {digest.hex()} is missing")
        codec, data = rows[0]
        if codec == ZSTD:
            data = self._decompress(data)
        if blake3(data).digest() != digest:
            raise damaged(f"chunk {digest.hex()} does not match its hash")
        return bytes(data)

    def packed(self, digests: Sequence[bytes]) -> list[tuple[bytes, int, bytes]]:
        """Returns the hash, codec and data of those that are in the file, unchecked."""
        query = "SELECT hash, codec, data FROM chunks WHERE hash IN ({})"
        return self._db.rows(query.format(",".join("?" * len(digests))), digests)

    def _decompress(self, data: bytes) -> bytes:
        try:
            # A damaged header must not choose the size of the allocation.
            if 0 < zstandard.frame_content_size(data) <= CHUNK_BYTES:
                return self._decompressor.decompress(data)
        except zstandard.ZstdError:
            pass
        return b""

    def manifest(self, digest: bytes) -> bytes:
        hashes: bytes | None = self._db.value(
            "SELECT chunks FROM manifests WHERE hash = ?", (digest,)
        )
        return hashes or b""

    def hashes(self, content: Content) -> bytes:
        """Returns the hashes of a file's chunks, end to end."""
        if content.size <= CHUNK_BYTES:
            return content.hash if content.size else b""
        hashes = self.manifest(content.hash)
        if len(hashes) != -(-content.size // CHUNK_BYTES) * HASH_BYTES:
            raise damaged(f"the manifest of {content.hash.hex()} is missing or cut short")
        return hashes

    def read(self, content: Content, start: int = 0, end: int | None = None) -> Iterator[bytes]:
        end = content.size if end is None else min(end, content.size)
        hashes = self.hashes(content)
        while start < end:
            index, skip = divmod(start, CHUNK_BYTES)
            chunk = self.chunk(hashes[index * HASH_BYTES : (index + 1) * HASH_BYTES])
            if len(chunk) != min(CHUNK_BYTES, content.size - index * CHUNK_BYTES):
                raise damaged(f"a chunk of {content.hash.hex()} has the wrong length")
            piece = chunk[skip : skip + end - start]
            start += len(piece)
            yield piece
