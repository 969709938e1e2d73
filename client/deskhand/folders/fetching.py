"""Gets files of one revision in few requests: a directory as an archive, where that is cheaper."""

import io
import tarfile
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from typing import Any, cast

from blake3 import blake3

from deskhand.errors import error
from deskhand.folders.disk import PIECE_BYTES
from deskhand.folders.reports import Meter
from deskhand.folders.trees import Item, ancestors, parent
from deskhand.workspace import Workspace

# What each costs, as the bytes that could be moved in that time.
_REQUEST = 1 << 20
_MEMBER = 16 << 10

Contents = Generator[tuple[str, Iterator[bytes]], None, None]


def fetch(
    workspace: Workspace, top: str, revision: int, listed: dict[str, Item], wanted: set[str]
) -> Contents:
    """Each wanted path once. Its pieces can be read until the next is asked for."""
    missing = set(wanted)
    for directory in _worth_an_archive(listed, wanted):
        with closing(workspace.files.export(f"{top}/{directory}", revision=revision)) as archive:
            for name, pieces in _members(archive):
                # A member's name only ever picks among the paths that were listed and checked.
                if (path := f"{directory}/{name}" if directory else name) in missing:
                    missing.remove(path)
                    yield path, pieces
    # Also the later names of a hard link, for which an archive has no contents.
    for path in sorted(missing):
        with closing(workspace.files.stream(f"{top}/{path}", revision=revision)) as pieces:
            yield path, pieces


def verified(path: str, item: Item, pieces: Iterable[bytes], meter: Meter) -> Iterator[bytes]:
    hasher, size = blake3(), 0
    try:
        for piece in pieces:
            if (size := size + len(piece)) > item.size:
                break
            hasher.update(piece)
            meter.add(len(piece))
            yield piece
    except tarfile.TarError:
        size = -1
    if size != item.size or hasher.hexdigest() != item.hash:
        raise error("EPROTO", f"What the server sent for {path} is not what it listed.")


def _worth_an_archive(listed: dict[str, Item], wanted: set[str]) -> list[str]:
    whole: Counter[str] = Counter()  # The cost of all that a directory holds.
    parts: Counter[str] = Counter()  # The least that what is wanted of it costs otherwise.
    chosen = set()
    for path, item in reversed(listed.items()):
        whole[parent(path)] += whole[path] + item.size + _MEMBER
        if whole[path] + _REQUEST < parts[path]:
            chosen.add(path)
            parts[path] = whole[path] + _REQUEST
        parts[parent(path)] += item.size + _REQUEST if path in wanted else parts[path]
    if whole[""] + _REQUEST < parts[""]:
        return [""]
    return sorted(path for path in chosen if chosen.isdisjoint(ancestors(path)))


class _Reader(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._rest = filter(None, pieces), io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not (size := self._rest.readinto(buffer)):
            self._rest = io.BytesIO(next(self._pieces, b""))
        return size or self._rest.readinto(buffer)


def _members(archive: Iterator[bytes]) -> Iterator[tuple[str, Iterator[bytes]]]:
    reader = io.BufferedReader(_Reader(archive))
    try:
        with tarfile.open(fileobj=reader, mode="r|", encoding="utf-8") as members:
            while info := members.next():
                cast(Any, members).members.clear()
                if info.isreg() and (file := members.extractfile(info)):
                    yield info.name, iter(partial(file.read, PIECE_BYTES), b"")
    except (tarfile.TarError, ValueError) as problem:
        raise error("EPROTO", f"The server's archive cannot be read: {problem}.") from None
