"""Rules out many small files at once, which costs a fraction of searching each."""

import struct
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import zstandard
from blake3 import blake3

from workspaces.store.nodes import FILE
from workspaces.store.schema import CHUNK_BYTES, ZSTD
from workspaces.store.tree import Entry, Tree

Test = Callable[[bytes], object]
Unmatched = dict[bytes, bytes]  # It has contents by the hash that they should have.

_BATCH_FILES, _BATCH_BYTES = 256, 1 << 20
_AHEAD = 4  # Batches differ in cost, and with fewer ahead each thread waits for the other.


def prefilter(
    tree: Tree, entries: Iterator[Entry], finds: Test, is_plain: Test = lambda _: True
) -> Iterator[Entry]:
    """Yields the files, less the small, plain ones in which `finds` finds nothing. `finds` must
    also find something in any lines that include a match. A damaged file is left to its reader."""

    def remaining(batch: list[Entry], searched: Future[Unmatched]) -> list[Entry]:
        unmatched = searched.result().items()
        out = {h for h, data in unmatched if is_plain(data) and blake3(data).digest() == h}
        return [entry for entry in batch if entry.node.data not in out]

    with ThreadPoolExecutor(1) as beside:  # Its two long calls release the interpreter's lock.
        waiting: deque[tuple[list[Entry], Future[Unmatched]]] = deque()
        for batch in _batches(entries):
            sizes = {e.node.data: e.node.size for e in batch if e.node.size <= CHUNK_BYTES}
            searched = beside.submit(_unmatched, tree.chunks.packed([*sizes]), sizes, finds)
            waiting.append((batch, searched))
            if len(waiting) > _AHEAD:
                yield from remaining(*waiting.popleft())
        while waiting:
            yield from remaining(*waiting.popleft())


def _batches(entries: Iterator[Entry]) -> Iterator[list[Entry]]:
    batch, size = [], 0
    for entry in entries:
        if entry.node.kind == FILE and entry.node.size:
            batch.append(entry)
            size += entry.node.size
        if size >= _BATCH_BYTES or len(batch) == _BATCH_FILES:
            yield batch
            batch, size = [], 0
    yield batch


def _unmatched(
    rows: list[tuple[bytes, int, bytes]], sizes: dict[bytes, int], finds: Test
) -> Unmatched:
    contents = {digest: data for digest, codec, data in rows if codec != ZSTD}
    if frames := {digest: data for digest, codec, data in rows if codec == ZSTD}:
        # A damaged header must not choose the size of the allocation.
        lengths = struct.pack(f"={len(frames)}Q", *map(sizes.get, frames))
        try:
            found = zstandard.ZstdDecompressor().multi_decompress_to_buffer(
                [*frames.values()], lengths
            )
        except (zstandard.ZstdError, ValueError):
            return {}
        contents |= {digest: found[at].tobytes() for at, digest in enumerate(frames)}
    if not finds(b"\n".join(contents.values())):
        return contents
    return {digest: data for digest, data in contents.items() if not finds(data)}
