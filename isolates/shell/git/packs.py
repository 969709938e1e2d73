"""Pack files: reading one in pieces, indexing one that arrived, and making one."""

import bisect
import hashlib
import io
import struct
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple

from dulwich.errors import ApplyDeltaError
from dulwich.pack import apply_delta, write_pack_index_v2

from isolates.limits import MIB, PIECE_BYTES
from isolates.shell.errors import Unsupported
from isolates.shell.git.errors import fatal
from isolates.shell.git.objects import identify
from isolates.shell.link import Files

Object = tuple[str, bytes]  # A kind and the content.
Window = Callable[[int, int], bytes | bytearray]  # At most so many bytes, from an offset on.
Listing = list[tuple[bytes, int, int]]  # Binary ids, each with its offset and CRC.

_KINDS = {1: "commit", 2: "tree", 3: "blob", 4: "tag"}
_NUMBERS = {kind: number for number, kind in _KINDS.items()}
_OFFSET_DELTA, _ID_DELTA = 6, 7
_IDS_AT = 8 + 256 * 4
_CACHED_BYTES = 32 * MIB


class _Record(NamedTuple):
    kind: str
    base: int | str | None  # For a delta, an offset or an id.
    data: bytes
    end: int


def _record(window: Window, offset: int) -> _Record:
    head = bytes(window(offset, 40))
    try:
        number, size, at = head[0] >> 4 & 7, head[0] & 15, 1
        while head[at - 1] & 128:
            size, at = size | (head[at] & 127) << (7 * at - 3), at + 1
        base: int | str | None = None
        if number == _OFFSET_DELTA:
            back, at = head[at] & 127, at + 1
            while head[at - 1] & 128:
                back, at = (back + 1) << 7 | head[at] & 127, at + 1
            if not 0 < back < offset:
                raise ValueError
            base = offset - back
        elif number == _ID_DELTA:
            base, at = head[at : at + 20].hex(), at + 20
        inflater, data, at = zlib.decompressobj(), b"", offset + at
        while not inflater.eof:
            piece = window(at, size + 128)
            data += inflater.decompress(piece, size + 1 - len(data))
            if not piece or len(data) > size:
                raise ValueError
            at += len(piece) - len(inflater.unused_data)
        return _Record(_KINDS[number] if base is None else "", base, data, at)
    except (LookupError, ValueError, OverflowError, zlib.error):
        raise fatal(f"a pack is corrupt at offset {offset}") from None


def _patched(base: bytes, delta: bytes) -> bytes:
    try:
        return b"".join(apply_delta(base, delta))
    except ApplyDeltaError:
        raise fatal("a pack has a corrupt delta") from None


class Pack:
    def __init__(self, files: Files, stem: str) -> None:
        self._files, self._stem = files, stem
        self._piece = lru_cache(32)(self._read_piece)
        self._recent: dict[int, Object] = {}
        self._recent_bytes = 0

    def _read_piece(self, number: int) -> bytes:
        return next(self._files.pieces(f"{self._stem}.pack", number * PIECE_BYTES), b"")

    def _window(self, offset: int, size: int) -> bytes:
        number, at = divmod(offset, PIECE_BYTES)
        found = self._piece(number)[at : at + size]
        if len(found) < min(size, 40):
            found += self._piece(number + 1)[: min(size, 40) - len(found)]
        return found

    @cached_property
    def _index(self) -> bytes:
        data = self._files.read(f"{self._stem}.idx")
        if data[:8] != b"\xfftOc\0\0\0\2" or len(data) < _IDS_AT:
            raise Unsupported("git's pack indexes other than version 2")
        return data

    def __len__(self) -> int:
        return int.from_bytes(self._index[_IDS_AT - 4 : _IDS_AT])

    def _id(self, position: int) -> bytes:
        return self._index[_IDS_AT + 20 * position : _IDS_AT + 20 * position + 20]

    def starting_with(self, prefix: str) -> Iterator[tuple[str, int]]:
        """Ids, each with its position."""
        low = bisect.bisect_left(
            range(len(self)), bytes.fromhex(prefix.ljust(40, "0")), key=self._id
        )
        for position in range(low, len(self)):
            if not (oid := self._id(position).hex()).startswith(prefix):
                return
            yield oid, position

    def offset_of(self, oid: str) -> int | None:
        for _, position in self.starting_with(oid):
            table = _IDS_AT + 24 * len(self)
            (offset,) = struct.unpack_from("!I", self._index, table + 4 * position)
            if offset >> 31:
                at = table + 4 * len(self) + 8 * (offset & 0x7FFFFFFF)
                (offset,) = struct.unpack_from("!Q", self._index, at)
            return int(offset)
        return None

    def read(self, offset: int) -> Object:
        deltas: dict[int, bytes] = {}
        while (found := self._recent.get(offset)) is None:
            kind, base, data, _ = _record(self._window, offset)
            if base is None:
                found = self._keep(offset, (kind, data))
                break
            deltas[offset] = data
            below = self.offset_of(base) if isinstance(base, str) else base
            if below is None or below in deltas:
                raise fatal("a pack has a delta without a base")
            offset = below
        for offset, delta in reversed(deltas.items()):
            found = self._keep(offset, (found[0], _patched(found[1], delta)))
        return found

    def _keep(self, offset: int, found: Object) -> Object:
        self._recent_bytes += len(found[1]) + 200
        if self._recent_bytes > _CACHED_BYTES:
            self._recent, self._recent_bytes = {}, 0
        self._recent[offset] = found
        return found


def _encoded(kind: str, data: bytes) -> bytes:
    head, size = bytearray([_NUMBERS[kind] << 4 | len(data) & 15]), len(data) >> 4
    while size:
        head[-1] |= 128
        head.append(size & 127)
        size >>= 7
    return bytes(head) + zlib.compress(data)


def _append(pack: bytearray, listing: Listing, oid: str, found: Object) -> None:
    encoded = _encoded(*found)
    listing.append((bytes.fromhex(oid), len(pack), zlib.crc32(encoded)))
    pack += encoded


def _seal(pack: bytearray, listing: Listing) -> None:
    pack[8:12] = len(listing).to_bytes(4)
    pack += hashlib.sha1(pack, usedforsecurity=False).digest()


def build(ids: Collection[str], read: Callable[[str], Object]) -> tuple[bytearray, Listing]:
    """Without deltas."""
    pack, listing = bytearray(b"PACK\0\0\0\2\0\0\0\0"), Listing()
    for oid in ids:
        _append(pack, listing, oid, read(oid))
    _seal(pack, listing)
    return pack, listing


def index_of(pack: bytearray, listing: Listing) -> bytes:
    written = io.BytesIO()
    write_pack_index_v2(written, sorted(listing), bytes(pack[-20:]))
    return written.getvalue()


def receive(
    pack: bytearray, local: Callable[[str], Object | None], inspect: Callable[[str, Object], None]
) -> Listing:
    """Checks a pack and shows each object to `inspect`. A thin pack is given its bases."""
    checksum = bytes(pack[-20:])
    del pack[-20:]
    if (
        pack[:8] != b"PACK\0\0\0\2"
        or hashlib.sha1(pack, usedforsecurity=False).digest() != checksum
    ):
        raise fatal("the remote's pack is corrupt or cut short")

    def window(offset: int, size: int) -> bytearray:
        return pack[offset : offset + size]

    waiting: dict[int | str, list[int]] = defaultdict(list)
    whole, listing, offset = list[int](), Listing(), 12
    for _ in range(count := int.from_bytes(pack[8:12])):
        record = _record(window, offset)
        (whole if record.base is None else waiting[record.base]).append(offset)
        offset = record.end
    if offset != len(pack):
        raise fatal("the remote's pack has junk at its end")

    def resolve(offsets: list[int], base: Object | None) -> None:
        todo = [(offset, base) for offset in offsets]
        while todo:
            offset, base = todo.pop()
            kind, _, data, end = _record(window, offset)
            found = (base[0], _patched(base[1], data)) if base else (kind, data)
            inspect(oid := identify(*found), found)
            listing.append((bytes.fromhex(oid), offset, zlib.crc32(pack[offset:end])))
            todo += [(child, found) for child in waiting.pop(offset, []) + waiting.pop(oid, [])]

    resolve(whole, None)
    borrowed = {}
    for oid in [key for key in waiting if isinstance(key, str)]:
        if oid in waiting and (base := local(oid)):
            borrowed[oid] = base
            resolve(waiting.pop(oid), base)
    if len(listing) != count:
        raise fatal("the remote's pack has unresolved deltas")
    present = {entry[0].hex() for entry in listing} if borrowed else set()
    for oid in sorted(borrowed.keys() - present):
        _append(pack, listing, oid, borrowed[oid])
    _seal(pack, listing)
    return listing
