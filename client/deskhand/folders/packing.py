"""A plan's copies as a tar stream, in which no file is half of one version and half of another."""

import os
import tarfile
from collections.abc import Callable, Iterator
from io import FileIO

from deskhand.folders.disk import PIECE_BYTES, item_from
from deskhand.folders.plans import Plan
from deskhand.folders.reports import Meter
from deskhand.folders.trees import Item

KEEPS_CHANGING = "It kept changing while it was read."

_TRIES = 3
_TYPES = {"file": tarfile.REGTYPE, "directory": tarfile.DIRTYPE, "symlink": tarfile.SYMTYPE}


class Torn(Exception):
    """A file changed after some of it was sent, so the archive must not be finished."""

    def __init__(self, path: str) -> None:
        self.path = path


def pack(plan: Plan, open_file: Callable[[str], FileIO], meter: Meter) -> Iterator[bytes]:
    """What cannot be read leaves the plan."""
    held = bytearray()  # A write for each small file would cost more than reading it.
    for path, item in list(plan.copies.items()):
        is_file = item.kind == "file"
        for piece in _member(plan, path, open_file, meter) if is_file else [_header(path, item)]:
            held += piece
            if len(held) >= PIECE_BYTES:
                yield bytes(held)
                held.clear()
    yield bytes(held) + bytes(2 * tarfile.BLOCKSIZE)


def _header(path: str, item: Item) -> bytes:
    info = tarfile.TarInfo(path)
    info.type, info.mode, info.mtime = _TYPES[item.kind], item.mode, item.mtime
    info.size, info.linkname = item.size, item.target
    return info.tobuf(tarfile.PAX_FORMAT, "utf-8", "surrogateescape")


def _member(
    plan: Plan, path: str, open_file: Callable[[str], FileIO], meter: Meter
) -> Iterator[bytes]:
    try:
        file = open_file(path)
    except FileNotFoundError:
        plan.give_up(path, "It vanished before it was read.", is_failure=False)
        return
    except OSError as problem:
        plan.give_up(path, f"{problem.strerror}.")
        return
    with file:
        for _ in range(_TRIES):
            item = _now(file)
            piece = os.pread(file.fileno(), min(item.size, PIECE_BYTES), 0)
            if len(piece) == min(item.size, PIECE_BYTES) and _now(file) == item:
                break
        else:
            plan.give_up(path, KEEPS_CHANGING)
            return
        plan.copies[path], sent = item, 0
        yield _header(path, item)
        while piece:
            yield piece
            meter.add(len(piece))
            sent += len(piece)
            piece = os.pread(file.fileno(), min(item.size - sent, PIECE_BYTES), sent)
        if item.size > PIECE_BYTES and (sent != item.size or _now(file) != item):
            raise Torn(path)
        yield bytes(-sent % tarfile.BLOCKSIZE)


def _now(file: FileIO) -> Item:
    return item_from(os.fstat(file.fileno()))
