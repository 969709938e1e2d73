"""Compresses chunks on a second thread, while the first reads and hashes more."""

from concurrent.futures import Future, ThreadPoolExecutor

import zstandard

from workspaces.store.database import Database
from workspaces.store.schema import RAW, ZSTD

_BATCH_CHUNKS, _BATCH_BYTES = 256, 1 << 19

Packed = dict[bytes, tuple[int, bytes]]  # Each hash has a codec and the data to store.


def pack(chunks: dict[bytes, bytes]) -> Packed:
    """One call for all of them lets other threads run meanwhile."""
    if not chunks:
        return {}
    frames = zstandard.ZstdCompressor(level=1).multi_compress_to_buffer([*chunks.values()])
    return {
        digest: (ZSTD, frames[at].tobytes()) if len(frames[at]) < len(data) * 0.9 else (RAW, data)
        for at, (digest, data) in enumerate(chunks.items())
    }


def unstored(db: Database, chunks: dict[bytes, bytes]) -> dict[bytes, bytes]:
    digests, stored = list(chunks), set[bytes]()
    for at in range(0, len(digests), _BATCH_CHUNKS):
        batch = digests[at : at + _BATCH_CHUNKS]
        query = f"SELECT hash FROM chunks WHERE hash IN ({','.join('?' * len(batch))})"
        stored.update(digest for (digest,) in db.rows(query, batch))
    return {digest: data for digest, data in chunks.items() if digest not in stored}


class Packer:
    """It leaves out the chunks that the store has already."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._batch: dict[bytes, bytes] = {}
        self._batch_bytes = 0
        self._beside: ThreadPoolExecutor | None = None
        self._packing: list[Future[Packed]] = []

    def add(self, digest: bytes, data: bytes) -> None:
        self._batch[digest] = data
        self._batch_bytes += len(data)
        if self._batch_bytes >= _BATCH_BYTES or len(self._batch) == _BATCH_CHUNKS:
            self._beside = self._beside or ThreadPoolExecutor(1)
            self._packing.append(self._beside.submit(pack, self._take_batch()))

    def _take_batch(self) -> dict[bytes, bytes]:
        batch, self._batch, self._batch_bytes = self._batch, {}, 0
        return unstored(self._db, batch)

    def take(self) -> Packed:
        """Returns all that was added since the last call."""
        packed = pack(self._take_batch())
        while self._packing:
            packed |= self._packing.pop().result()
        return packed

    def close(self) -> None:
        if self._beside:
            self._beside.shutdown(cancel_futures=True)
        self._batch, self._batch_bytes, self._beside, self._packing = {}, 0, None, []
