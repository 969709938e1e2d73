"""Tells an archive's format by its first bytes, and reads it as one kind of member."""

import re
import tarfile
import zipfile
from collections.abc import Iterator
from typing import IO

from workspaces.store.archives import tars, zips
from workspaces.store.archives.compression import compression_of, decompressed
from workspaces.store.archives.members import Admit, Member, refusing_damage, unreadable
from workspaces.store.text import Encoding

_LARGE_BYTES = 64 << 20
_ADVICE = "Send a zip or a tar file, which may be compressed with gzip, bzip2, xz or zstd"
_ZIPS = (b"PK\x03\x04", b"PK\x05\x06", b"PK00PK", zips.SPLIT_MARK)
_PROGRAMS = (b"MZ", b"\x7fELF", b"#!")
_OTHERS = {
    rb"7z\xbc\xaf": "a 7z file",
    rb"Rar!": "a RAR file",
    rb"MSCF": "a Windows cabinet",
    rb"!<arch>": "an ar file or a Debian package",
    rb"07070[127]|\xc7\x71": "a cpio file",
    rb"\x04\x22\x4d\x18": "compressed with LZ4",
    rb"LZIP": "compressed with lzip",
    rb"\x5d\0\0": "compressed with LZMA",
    rb"\x1f\x9d": "compressed with compress (.Z)",
    rb"version https://git-lfs": "a Git LFS pointer",
    rb"(?i)\s*<(!doctype html|html)": "a web page",
    rb"\Z": "empty",
}


def read_members(
    file: IO[bytes], encoding: Encoding | None = None, admit: Admit | None = None
) -> Iterator[Member]:
    """`encoding` is that of the names for which the archive states none."""
    with refusing_damage():
        start = file.read(tarfile.BLOCKSIZE)
        if tars.is_tar(start):
            yield from _tar_members(file, None, encoding, admit)
        elif compression := compression_of(start):
            file.seek(0)
            if not tars.is_tar(decompressed(file, compression)(tarfile.BLOCKSIZE)):
                raise unreadable(f"its {compression} data is no tar file. Upload it as a file")
            yield from _tar_members(file, compression, encoding, admit)
        elif start.startswith(_ZIPS):
            yield from zips.members(file, encoding, admit, has_program=False)
        elif start.startswith(_PROGRAMS) and zipfile.is_zipfile(file):
            yield from zips.members(file, encoding, admit, has_program=True)
        else:
            known = (what for mark, what in _OTHERS.items() if re.match(mark, start))
            what = next(known, "no archive, or a later part of a split one")
            raise unreadable(f"it is {what}. {_ADVICE}")


def _tar_members(
    file: IO[bytes], compression: str | None, encoding: Encoding | None, admit: Admit | None
) -> Iterator[Member]:
    """A tar takes a pass of its own to list, so `admit` waits for a large member that can be
    skipped cheaply."""
    for member in tars.members(file, compression, encoding):
        if admit and member.size > _LARGE_BYTES and (member.is_sparse or not compression):
            position = file.tell()
            admit((one.name, one.size) for one in tars.members(file, compression, encoding))
            admit = None
            file.seek(position)
        yield member
