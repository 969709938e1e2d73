"""Reads the part of a file that its page shows, and no more."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, cast

from primitives.errors import DeskhandError
from webui.render.plain import visible
from workspaces.services.reading import Download
from workspaces.store import text
from workspaces.store.text import Encoding

WINDOW_LINES = 2000
_WINDOW_BYTES = 512 << 10
_LINE_BYTES = 16 << 10
_READ_BYTES = 16 << 20
_END_BYTES = 128 << 10
_SEEK_SECONDS = 10
_DUMPED_BYTES = 512

IMAGES = {kind: f"image/{kind}" for kind in ("png", "jpeg", "gif", "webp", "avif", "bmp")}
IMAGES |= {"jpg": "image/jpeg", "ico": "image/x-icon", "svg": "image/svg+xml"}


@dataclass
class Window:
    first: int | None  # This is the first line's number, which is unknown at a file's end.
    lines: list[str] = field(default_factory=list)
    following: int | None = None
    has_cut_lines: bool = False
    has_crlf: bool = False
    encoding: Encoding | None = None

    @property
    def is_whole(self) -> bool:
        return self.first == 1 and self.following is None and not self.has_cut_lines

    def add(self, line: bytes) -> None:
        self.has_crlf |= line.endswith(b"\r")
        if len(line) > _LINE_BYTES:
            self.has_cut_lines, end = True, _LINE_BYTES
            while end > _LINE_BYTES - 3 and line[end] & 0xC0 == 0x80:  # Never split a character.
                end -= 1
            self.lines.append(visible(line[:end]) + " […]")
        else:
            self.lines.append(visible(line.removesuffix(b"\r")))


def extension(path: bytes) -> str:
    return path.rpartition(b".")[2].decode("latin-1").lower() if b"." in path else ""


def window(file: Download, first: int, needed: int, chosen: Encoding | None = None) -> Window:
    """Starts at the line `first`, or as much later as it takes to hold the line `needed`."""
    lines: deque[bytes] = deque()
    size, following = 0, None
    with closing(cast(Any, file.read())) as pieces:
        reader = text.Reader(pieces, chosen)
        for line in _lines(reader.with_lf(), first - 1):
            number = first + len(lines)
            while number <= needed and (len(lines) == WINDOW_LINES or size > _WINDOW_BYTES):
                first, size = first + 1, size - min(len(lines.popleft()), _LINE_BYTES)
            if line is None or len(lines) == WINDOW_LINES or size > _WINDOW_BYTES:
                following = number
                break
            lines.append(line[: _LINE_BYTES + 1])
            size += min(len(line), _LINE_BYTES)
    if following and following <= needed:  # A huge line lies in the way.
        return window(file, needed, needed, chosen)
    found = Window(first, following=following)
    for line in lines:
        found.add(line)
    found.encoding = reader.encoding if reader.is_settled else None
    return found


def end_of(file: Download, encoding: Encoding) -> Window:
    start = max(file.entry.node.size - _END_BYTES, 0) // 4 * 4
    data = b"".join(file.read(start or len(encoding.mark)))
    if not encoding.is_utf8:
        data = encoding.decode(data).encode()
    data = data if b"\n" in data else data.replace(b"\r", b"\n")
    lines, found = data.removesuffix(b"\n").split(b"\n"), Window(None)
    for line in (lines[bool(start) :] or [lines[0][-_LINE_BYTES:]])[-WINDOW_LINES:]:
        found.add(line)
    return found


def _lines(pieces: Iterator[bytes], skip: int) -> Iterator[bytes | None]:
    """Yields lines, each cut soon after `_LINE_BYTES`, and None if it gives up on a long one."""
    deadline, rest, read = time.monotonic() + _SEEK_SECONDS, b"", 0
    for piece in pieces:
        if skip and (count := piece.count(b"\n")) < skip:
            skip -= count
            if time.monotonic() > deadline:
                raise DeskhandError("EFBIG", "That line lies too far in. Download the file.")
            continue
        *whole, rest = (rest + piece).split(b"\n")[skip:]
        yield from whole
        rest, skip, read = rest[: _LINE_BYTES + 1], 0, read + len(piece)
        if read > _READ_BYTES and len(rest) > _LINE_BYTES:
            yield from (rest, None)
    if rest:
        yield rest


def hex_dump(file: Download) -> str:
    data = b"".join(file.read(0, _DUMPED_BYTES))
    rows = ((at, data[at : at + 16]) for at in range(0, min(len(data), _DUMPED_BYTES), 16))
    return "\n".join(
        f"{at:08x}  {row.hex(' '):47}  {''.join(chr(b) if 32 <= b < 127 else '.' for b in row)}"
        for at, row in rows
    )
