"""Reads an untrusted tar file, in one pass from its start."""

import io
import tarfile
from collections.abc import Iterator
from decimal import Decimal, InvalidOperation
from typing import IO, Any, Self, cast

from primitives import paths
from primitives.errors import DeskhandError
from workspaces.store.archives import names
from workspaces.store.archives.compression import decompressed
from workspaces.store.archives.members import (
    Kind,
    Member,
    refusing_damage,
    split_archive,
    unreadable,
)
from workspaces.store.schema import CHUNK_BYTES
from workspaces.store.text import Encoding

_HEADER_BYTES = 1 << 20
_TRAILER_BYTES = 16 << 20
# A tar has no directory, so a bomb would otherwise be unpacked until the workspace is full.
_ANY_RATIO_BYTES = 1 << 30
_MOST_RATIO = 200

_LABEL, _CONTINUED, _LISTED_DIRECTORY = b"V", b"M", b"D"  # These types are GNU's.
_KINDS: dict[bytes, Kind] = {
    tarfile.DIRTYPE: "directory",
    _LISTED_DIRECTORY: "directory",
    tarfile.SYMTYPE: "symlink",
    tarfile.LNKTYPE: "hardlink",
}


def is_tar(start: bytes) -> bool:
    """A tar file starts with a name, which may look like anything, so the checksum decides."""
    try:
        tarfile.TarInfo.frombuf(start, "utf-8", "surrogateescape")
    except tarfile.HeaderError:
        return start == bytes(tarfile.BLOCKSIZE)
    return True


class _Stream:
    """Gives tarfile the plain bytes. tarfile would read an extended header of any size into
    memory, which `budget` stops."""

    def __init__(self, file: IO[bytes], compression: str | None) -> None:
        size = file.seek(0, io.SEEK_END)
        file.seek(0)
        self._file, self._is_plain = file, not compression
        self._read = decompressed(file, compression) if compression else file.read
        self._most = max(_ANY_RATIO_BYTES, _MOST_RATIO * size) if compression else float("inf")
        self._position = 0
        self.budget: float = _HEADER_BYTES
        self.last_read = b""

    def tell(self) -> int:
        return self._position

    def read(self, size: int) -> bytes:
        self._spend(size)
        self.last_read = self._read(size)
        self._position += len(self.last_read)
        return self.last_read

    def seek(self, position: int) -> int:
        self.check_ratio(position)
        self._spend(position - self._position)
        if self._is_plain:
            self._position = self._file.seek(position)
        while self._position < position:
            if not (piece := self._read(min(position - self._position, CHUNK_BYTES))):
                raise EOFError("an entry has no end")
            self._position += len(piece)
        return position

    def _spend(self, size: int) -> None:
        if size < 0:
            raise ValueError("an entry points backwards")
        self.budget -= size
        if self.budget < 0:
            raise unreadable(f"an entry has more than {_HEADER_BYTES} bytes of headers")

    def check_ratio(self, position: int) -> None:
        if position > self._most:
            raise DeskhandError(
                "EFBIG",
                f"The archive unpacks to over {_ANY_RATIO_BYTES >> 30} GiB, and to more than "
                f"{_MOST_RATIO} times its size. Send a zip or a plain tar, or use tar --sparse.",
            )


class _Info(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            # tarfile takes a damaged or missing header for the end, and would drop the rest.
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise ValueError(error) from error

    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        """tarfile calls this hook after each header. It takes the times that `tar -g` writes for
        the folder that other formats have in their place."""
        header = cast(_Stream, archive.fileobj).last_read
        time = header[345:500].partition(b"\0")[0]
        if header[257:265] == tarfile.GNU_MAGIC and (time.isdigit() or time[:1] == b"\xff"):
            self.name = paths.text(header[:100].partition(b"\0")[0])
        return cast(Any, super())._proc_member(archive)


def members(
    file: IO[bytes], compression: str | None, encoding: Encoding | None
) -> Iterator[Member]:
    stream = _Stream(file, compression)
    with tarfile.TarFile(fileobj=cast(Any, stream), tarinfo=_Info, encoding="utf-8") as archive:
        while info := archive.next():
            cast(Any, archive).members.clear()
            if info.size < 0:
                raise unreadable("an entry has a negative size")
            if info.type == _CONTINUED or "GNU.volume.filename" in info.pax_headers:
                raise split_archive()
            stream.budget = float("inf")
            if info.type != _LABEL:
                yield _member(archive, info, encoding)
            stream.check_ratio(archive.offset)
            has_contents = info.isreg() or info.type == _LISTED_DIRECTORY
            unread = max(archive.offset - stream.tell(), 0) if has_contents else 0
            stream.budget = _HEADER_BYTES + min(unread, info.size)
    # A compressed stream's checksum is checked only at its end.
    stream.budget = float("inf")
    if stream.read(_TRAILER_BYTES).strip(b"\0") or stream.read(1):
        raise unreadable("there is more data after its end. Send joined archives one by one")


def _member(archive: tarfile.TarFile, info: tarfile.TarInfo, encoding: Encoding | None) -> Member:
    kind: Kind = "file" if info.isreg() else _KINDS.get(info.type, "special")
    # tarfile lets the made-up path of a sparse file win over its name.
    name = info.pax_headers.get("GNU.sparse.name", info.name)
    return Member(
        name=_name(info, "path", name, encoding),
        kind=kind,
        mode=info.mode,
        mtime_ns=_time(info),
        size=info.size if kind == "file" else 0,
        target=_name(info, "linkpath", info.linkname, encoding),
        pieces=_pieces(archive, info) if kind == "file" else iter(()),
        is_sparse=info.issparse(),
    )


def _name(info: tarfile.TarInfo, field: str, name: str, encoding: Encoding | None) -> bytes:
    raw = paths.raw(name)
    if info.pax_headers.get("hdrcharset") == "BINARY":  # An export marks a name's bytes so.
        return names.stored(raw, encoding or names.BINARY)
    # pax has UTF-8 by its standard, but GNU tar also writes there what it cannot convert.
    is_utf8 = field in info.pax_headers and raw.decode(errors="ignore") == name
    return raw if is_utf8 else names.stored(raw, encoding)


def _pieces(archive: tarfile.TarFile, info: tarfile.TarInfo) -> Iterator[bytes]:
    cast(_Stream, archive.fileobj).check_ratio(archive.offset)
    with refusing_damage():
        file = archive.extractfile(info)
        while file and (piece := file.read(CHUNK_BYTES)):
            yield piece


def _time(info: tarfile.TarInfo) -> int:
    try:
        seconds = Decimal(info.pax_headers.get("mtime", info.mtime))
        return int(seconds.min(2**40).max(-(2**40)) * 10**9)
    except InvalidOperation:
        return 0
