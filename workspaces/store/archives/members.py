"""What the readers of tar and zip files have in common."""

import lzma
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

import zstandard

from primitives.errors import DeskhandError

_BROKEN = (
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    zstandard.ZstdError,
    struct.error,
    EOFError,
    OSError,  # gzip and bz2 raise it for bad data, and zipfile for a bad offset.
    ValueError,
    OverflowError,
    RuntimeError,
)

Kind = Literal["file", "directory", "symlink", "hardlink", "special"]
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


def unreadable(reason: str) -> DeskhandError:
    return DeskhandError("EINVAL", f"The archive cannot be read: {reason}.")


def split_archive() -> DeskhandError:
    return unreadable("it is one part of a split archive. Pack the files as one archive")


@contextmanager
def refusing_damage() -> Iterator[None]:
    try:
        yield
    except _BROKEN as error:
        detail = f" ({str(error)[:300]})" if str(error) else ""
        raise unreadable(f"it is cut short or damaged{detail}") from error
