"""Reads untrusted tar, tar.gz and zip files as one kind of member."""

import calendar
import gzip
import stat
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import IO, Any, Literal, Self, cast

from primitives import paths
from primitives.errors import DeskhandError
from workspaces.store.schema import CHUNK_BYTES

_HEADER_BYTES = 1 << 20
_TRAILER_BYTES = 16 << 20
_LARGE_BYTES = 64 << 20
_FORMATS = "Send a tar, tar.gz or zip file."
_UNSUPPORTED = {b"\xfd7zX": "xz", b"BZh": "bzip2", b"\x28\xb5\x2f\xfd": "zstd", b"7z\xbc": "7-Zip"}
_BROKEN = (
    tarfile.TarError,
    zipfile.BadZipFile,
    gzip.BadGzipFile,
    zlib.error,
    struct.error,
    EOFError,
    ValueError,
    OverflowError,
    RecursionError,
)

Kind = Literal["file", "directory", "symlink", "hardlink", "special"]
_TAR_KINDS: dict[bytes, Kind] = {
    tarfile.DIRTYPE: "directory",
    tarfile.SYMTYPE: "symlink",
    tarfile.LNKTYPE: "hardlink",
}
# It is given the name and size of every member, and may refuse them.
Admit = Callable[[Iterable[tuple[bytes, int]]], None]


@dataclass(frozen=True)
class Member:
    name: bytes
    kind: Kind
    mode: int
    mtime_ns: int
    size: int
    target: bytes
    pieces: Iterator[bytes]  # They can be read until the next member is asked for.
    is_sparse: bool = False


def read_members(file: IO[bytes], admit: Admit | None = None) -> Iterator[Member]:
    """`admit` is called for a zip before its first member. A tar has no directory, and takes a pass
    of its own to list, so that waits for a large member that can be skipped cheaply."""
    magic = file.read(4)
    file.seek(0)
    for mark, name in _UNSUPPORTED.items():
        if magic.startswith(mark) and not _is_tar(file):
            raise _unreadable(f"it is compressed with {name}")
    try:
        if magic in (b"PK\x03\x04", b"PK\x05\x06"):
            yield from _zip_members(file, admit)
            return
        is_gzip, is_listed = magic.startswith(b"\x1f\x8b"), False
        for member in _tar_members(file, is_gzip):
            is_worth_it = member.size > _LARGE_BYTES and (member.is_sparse or not is_gzip)
            if admit and is_worth_it and not is_listed:
                position, is_listed = file.tell(), True
                file.seek(0)
                admit((other.name, other.size) for other in _tar_members(file, is_gzip))
                file.seek(position)
            yield member
    except _BROKEN as error:
        raise _unreadable(error) from error


def _is_tar(file: IO[bytes]) -> bool:
    """A tar file starts with a name, which may look like anything."""
    header = file.read(262)
    file.seek(0)
    return header[257:] == b"ustar"


def _unreadable(reason: object) -> DeskhandError:
    return DeskhandError("EINVAL", f"The archive cannot be read: {reason}. {_FORMATS}")


def _pieces(file: IO[bytes] | None) -> Iterator[bytes]:
    try:
        while file and (piece := file.read(CHUNK_BYTES)):
            yield piece
    except _BROKEN as error:
        raise _unreadable(error) from error


class _Metered:
    """tarfile reads an extended header of any size into memory; this stops it."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.budget: float = _HEADER_BYTES
        self.tell = file.tell

    def read(self, size: int) -> bytes:
        self._spend(size)
        return self._file.read(size)

    def seek(self, position: int) -> int:
        self._spend(max(position - self._file.tell(), 0))
        return self._file.seek(position)

    def _spend(self, size: int) -> None:
        self.budget -= size
        if size < 0 or self.budget < 0:
            raise _unreadable(f"an entry has more than {_HEADER_BYTES} bytes of headers")


class _StrictInfo(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            # tarfile takes a damaged or missing header for the end, and would drop the rest.
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise _unreadable(f"it is cut short, damaged or no archive ({error})") from error


def _tar_members(file: IO[bytes], is_gzip: bool) -> Iterator[Member]:
    if is_gzip:
        file = cast(IO[bytes], gzip.GzipFile(fileobj=file, mode="rb"))
    metered = _Metered(file)
    with tarfile.TarFile(
        fileobj=cast(Any, metered), tarinfo=_StrictInfo, encoding="utf-8"
    ) as archive:
        while info := archive.next():
            cast(Any, archive).members.clear()
            kind: Kind = "file" if info.isreg() else _TAR_KINDS.get(info.type, "special")
            if info.size < 0:
                raise _unreadable("an entry has a negative size")
            metered.budget = float("inf")
            yield Member(
                name=paths.raw(info.name),
                kind=kind,
                mode=info.mode,
                mtime_ns=_tar_time(info),
                size=info.size if kind == "file" else 0,
                target=paths.raw(info.linkname),
                pieces=_pieces(archive.extractfile(info) if kind == "file" else None),
                is_sparse=info.issparse(),
            )
            unread = max(archive.offset - file.tell(), 0) if kind == "file" else 0
            metered.budget = _HEADER_BYTES + min(unread, info.size)
    # gzip checks its CRC only at the end.
    if file.read(_TRAILER_BYTES).strip(b"\0"):
        raise _unreadable("there is more data after its end")


def _tar_time(info: tarfile.TarInfo) -> int:
    try:
        seconds = Decimal(info.pax_headers.get("mtime", info.mtime))
        return int(seconds.min(2**40).max(-(2**40)) * 10**9)
    except InvalidOperation:
        return 0


def _zip_members(file: IO[bytes], admit: Admit | None) -> Iterator[Member]:
    try:
        with zipfile.ZipFile(file) as archive:
            if admit:
                admit((_zip_name(info), info.file_size) for info in archive.infolist())
            for info in archive.infolist():
                yield _zip_member(archive, info)
    except (RuntimeError, OSError) as error:  # They mean unsupported features or bad offsets.
        raise _unreadable(error) from error


def _zip_member(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Member:
    if info.flag_bits & 1:
        raise _unreadable(f"{info.filename} is encrypted")
    # zipfile inflates the other methods without a bound.
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise _unreadable(f"{info.filename} is neither stored nor deflated")
    name = _zip_name(info)
    mode = info.external_attr >> 16 if info.create_system == 3 else 0
    kind: Kind = "file"
    target = b""
    if name.endswith(b"/") or stat.S_ISDIR(mode):
        kind = "directory"
    elif stat.S_ISLNK(mode):
        kind, target = "symlink", archive.open(info).read(_HEADER_BYTES)
    return Member(
        name=name,
        kind=kind,
        mode=stat.S_IMODE(mode) or (0o755 if kind == "directory" else 0o644),
        mtime_ns=_zip_time(info) * 10**9,
        size=info.file_size if kind == "file" else 0,
        target=target,
        pieces=_pieces(archive.open(info) if kind == "file" else None),
    )


def _zip_name(info: zipfile.ZipInfo) -> bytes:
    name = info.filename
    if not info.flag_bits & 0x800:
        try:  # macOS and Info-ZIP write UTF-8 without saying so.
            name = name.encode("cp437").decode()
        except UnicodeError:
            name = info.filename
    # Some Windows tools separate names with backslashes.
    return (name.replace("\\", "/") if info.create_system != 3 else name).encode()


def _zip_time(info: zipfile.ZipInfo) -> int:
    extra = info.extra
    while len(extra) >= 9:
        tag, length = struct.unpack_from("<HH", extra)
        if tag == 0x5455 and extra[4] & 1:  # This is Info-ZIP's timestamp, in UTC.
            return int.from_bytes(extra[5:9], "little")
        extra = extra[4 + length :]
    year, month, day, *clock = info.date_time
    return calendar.timegm((year, min(max(month, 1), 12), max(day, 1), *clock))
