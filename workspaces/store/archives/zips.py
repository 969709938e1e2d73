"""Reads an untrusted zip file. Whatever its directory gives away is refused before any contents
are read."""

import calendar
import copy
import re
import stat
import struct
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any, cast

from primitives import paths
from primitives.errors import DeskhandError
from workspaces.store.archives import names
from workspaces.store.archives.compression import Read, decompressed
from workspaces.store.archives.members import (
    Admit,
    Kind,
    Member,
    refusing_damage,
    split_archive,
    unreadable,
)
from workspaces.store.schema import CHUNK_BYTES
from workspaces.store.text import Encoding

SPLIT_MARK = b"PK\x07\x08"
_DIRECTORY_BYTES = 128 << 20  # zipfile holds the whole directory in memory.
_TARGET_BYTES = 64 << 10
_ENCRYPTED, _UTF8 = 0x1, 0x800
_UNIX_SYSTEMS = (3, 19)
_DOS_DIRECTORY = 0x10
_UNICODE_PATH, _TIMESTAMP, _OLD_UNIX, _NTFS = 0x7075, 0x5455, 0x5855, 0x000A
_NTFS_EPOCH_NS = -11_644_473_600 * 10**9

_BY_ZIPFILE = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # It bounds no other method's output.
_COMPRESSIONS = {12: "bzip2", 93: "zstd", 95: "xz"}
_REFUSED = {9: "Deflate64, as Windows Explorer does above 2 GB", 14: "LZMA", 98: "PPMd"}


def members(
    file: IO[bytes], encoding: Encoding | None, admit: Admit | None, *, has_program: bool
) -> Iterator[Member]:
    """A self-extracting zip has a program before its first entry."""
    with _opened(file) as archive:
        first = min((info.header_offset for info in archive.infolist()), default=0)
        # zipfile goes by the last directory that it finds, and takes what is before for a program.
        if first > len(SPLIT_MARK) and not has_program:
            raise unreadable("it is cut short, or several zip files were joined")
        listed = [(_name(info, encoding), info) for info in archive.infolist()]
        _check_entries(listed)
        if admit:
            admit((name, info.file_size) for name, info in listed)
        for name, info in listed:
            yield _member(archive, name, info, encoding)


def _opened(file: IO[bytes]) -> zipfile.ZipFile:
    file.seek(0)
    is_split = file.read(len(SPLIT_MARK)) == SPLIT_MARK
    if not (end := cast(Any, zipfile)._EndRecData(file)):
        raise split_archive() if is_split else unreadable("it is cut short, or a part of a zip")
    _, disk, _, _, _, directory_bytes, *_ = end
    if disk:
        raise split_archive()
    if directory_bytes > _DIRECTORY_BYTES:
        raise unreadable(f"its list of entries is over {_DIRECTORY_BYTES >> 20} MiB. Send a tar")
    try:
        return zipfile.ZipFile(file)
    except UnicodeDecodeError as error:
        raise unreadable(f"the name {error.object[:100]!r} is wrongly marked as UTF-8") from error


def _check_entries(listed: list[tuple[bytes, zipfile.ZipInfo]]) -> None:
    seen: dict[bytes, tuple[int, int] | None] = {}
    for name, info in listed:
        if info.flag_bits & _ENCRYPTED:
            raise unreadable(f"{paths.text(name)!r} is encrypted. Pack it without a password")
        if info.compress_type not in (*_BY_ZIPFILE, *_COMPRESSIONS):
            method = _REFUSED.get(info.compress_type, f"method {info.compress_type}")
            advice = "Use Deflate, or send a tar file"
            raise unreadable(f"{paths.text(name)!r} is compressed with {method}. {advice}")
        # Unlike a tar, a zip is not appended to, so nothing says which of two entries is meant.
        contents = None if _kind(name, info) == "directory" else (info.CRC, info.file_size)
        if seen.setdefault(paths.plain(name), contents) != contents:
            message = f"The archive has two different entries named {paths.text(name)!r}."
            raise DeskhandError("EINVAL", message)


def _member(
    archive: zipfile.ZipFile, name: bytes, info: zipfile.ZipInfo, encoding: Encoding | None
) -> Member:
    kind, target = _kind(name, info), b""
    if kind == "symlink":
        if info.file_size > _TARGET_BYTES:
            raise unreadable(f"the link {paths.text(name)!r} has too long a target")
        target = names.stored(b"".join(_pieces(archive, name, info)), encoding)
    return Member(
        name=name,
        kind=kind,
        mode=stat.S_IMODE(_mode(info)) or (0o755 if kind == "directory" else 0o644),
        mtime_ns=_time(info),
        size=info.file_size if kind == "file" else 0,
        target=target,
        pieces=_pieces(archive, name, info) if kind == "file" else iter(()),
    )


def _mode(info: zipfile.ZipInfo) -> int:
    return info.external_attr >> 16 if info.create_system in _UNIX_SYSTEMS else 0


def _kind(name: bytes, info: zipfile.ZipInfo) -> Kind:
    is_dos_directory = info.external_attr & _DOS_DIRECTORY and not info.file_size
    if name.endswith(b"/") or stat.S_ISDIR(_mode(info)) or is_dos_directory:
        return "directory"
    return "symlink" if stat.S_ISLNK(_mode(info)) else "file"


def _name(info: zipfile.ZipInfo, encoding: Encoding | None) -> bytes:
    is_from_windows = info.create_system not in _UNIX_SYSTEMS
    name = info.orig_filename.encode("utf-8" if info.flag_bits & _UTF8 else "cp437")
    if not info.flag_bits & _UTF8:
        field = _extra(info, _UNICODE_PATH)
        # The checksum is stale if a program renamed the entry and did not know the field.
        if field[5:] and field[:5] == struct.pack("<BI", 1, zlib.crc32(name)):
            name = field[5:].decode().encode()
        else:
            name = names.stored(name, encoding, is_from_windows=is_from_windows)
    if not is_from_windows:
        return name
    # This follows the decoding, since half of a character in Shift_JIS can be a backslash.
    name = name.replace(b"\\", b"/")
    if re.match(rb"[A-Za-z]:/", name):
        message = f"The archive's entry {paths.text(name)!r} has a drive. Pack relative names."
        raise DeskhandError("EINVAL", message)
    return name


def _extra(info: zipfile.ZipInfo, wanted: int) -> bytes:
    extra, at = info.extra, 0
    while at + 4 <= len(extra):
        tag, length = struct.unpack_from("<HH", extra, at)
        at += 4 + length
        if tag == wanted:
            return extra[at - length : at]
    return b""


def _time(info: zipfile.ZipInfo) -> int:
    """The entry's own time is local to an unknown place. Info-ZIP, macOS and 7-Zip each add one in
    UTC, in a field of their own."""
    if len(field := _extra(info, _TIMESTAMP)) >= 5 and field[0] & 1:
        return int.from_bytes(field[1:5], "little") * 10**9
    if len(field := _extra(info, _OLD_UNIX)) >= 8:
        return int.from_bytes(field[4:8], "little") * 10**9
    if (field := _extra(info, _NTFS))[4:8] == b"\x01\0\x18\0" and any(field[8:16]):
        return int.from_bytes(field[8:16], "little") * 100 + _NTFS_EPOCH_NS
    year, month, day, *clock = info.date_time
    return calendar.timegm((year, min(max(month, 1), 12), max(day, 1), *clock)) * 10**9


def _pieces(archive: zipfile.ZipFile, name: bytes, info: zipfile.ZipInfo) -> Iterator[bytes]:
    with refusing_damage():
        read, left, crc = _reader(archive, info), info.file_size, 0
        while left and (piece := read(min(left, CHUNK_BYTES))):
            left, crc = left - len(piece), zlib.crc32(piece, crc)
            yield piece
        if left or crc != info.CRC:
            raise ValueError(f"{paths.text(name)!r} fails its checksum")


def _reader(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Read:
    unchecked = copy.copy(info)
    del unchecked.CRC  # The caller checks it, alike for every method.
    if info.compress_type in _BY_ZIPFILE:
        return archive.open(unchecked).read
    unchecked.compress_type, unchecked.file_size = zipfile.ZIP_STORED, info.compress_size
    return decompressed(archive.open(unchecked), _COMPRESSIONS[info.compress_type])
