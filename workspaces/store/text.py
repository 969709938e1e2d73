"""Text as people save it: with a byte order mark, in UTF-16 or Windows-1252, with any line ends."""

import codecs
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from workspaces.store import lines
from workspaces.store.errors import DeskhandError

SNIFFED_BYTES = 8192
_EFFORT = 2_000_000
_LINE = re.compile(r"([^\r\n]*)(\r\n|\r|\n|\Z)")
# Windows-1252 leaves five bytes undefined. Read as Latin-1, they survive an edit too.
_LEGACY = "".join(bytes([n]).decode("cp1252", "ignore") or chr(n) for n in range(256))
_TO_LEGACY = codecs.charmap_build(_LEGACY)


class Encoding(NamedTuple):
    name: str
    codec: str
    mark: bytes = b""

    @property
    def is_wide(self) -> bool:
        return self.codec.startswith(("utf-16", "utf-32"))

    def encode(self, text: str) -> bytes:
        if self == LEGACY:
            return codecs.charmap_encode(text, "strict", _TO_LEGACY)[0]
        return text.encode(self.codec)


UTF8 = Encoding("UTF-8", "utf-8")
LEGACY = Encoding("Windows-1252", "cp1252")
# UTF-32 first: its little-endian mark starts like that of UTF-16.
_MARKED = (
    Encoding("UTF-32 LE", "utf-32-le", codecs.BOM_UTF32_LE),
    Encoding("UTF-32 BE", "utf-32-be", codecs.BOM_UTF32_BE),
    Encoding("UTF-16 LE", "utf-16-le", codecs.BOM_UTF16_LE),
    Encoding("UTF-16 BE", "utf-16-be", codecs.BOM_UTF16_BE),
    Encoding("UTF-8 with BOM", "utf-8", codecs.BOM_UTF8),
)


def sniff(start: bytes) -> Encoding | None:
    """By a file's first bytes. None if it is not text."""
    start = start[:SNIFFED_BYTES]
    for encoding in _MARKED:
        if start.startswith(encoding.mark):
            return encoding
    if b"\0" in start:
        return _unmarked_utf16(start)
    if start.isascii():
        return UTF8
    # The last character may have been cut in two.
    whole = start[:-3] if len(start) == SNIFFED_BYTES else start
    text = codecs.utf_8_decode(whole, "surrogateescape", whole is start)[0]
    stray = len(re.findall("[\udc80-\udcff]", text))
    return LEGACY if 2 * stray > len(re.findall("[^\0-\x7f]", text)) else UTF8


def _unmarked_utf16(start: bytes) -> Encoding | None:
    """Only where it is mostly ASCII, and has nothing that text would not."""
    for order in ("LE", "BE") if len(start) % 2 == 0 and len(start) >= 8 else ():
        text = start.decode(codec := f"utf-16-{order.lower()}", "replace")
        is_mostly_ascii = len(text.encode("ascii", "ignore")) > 0.7 * len(text)
        if is_mostly_ascii and not re.search("[\0-\x08\x0e-\x1a\x1c-\x1f]", text):
            return Encoding(f"UTF-16 {order}, no BOM", codec)
    return None


def as_utf8(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """With lines that end at LF. Nothing, if it is not text. Lines that are not UTF-8 are left
    for `decode_line`."""
    first = next(pieces, b"")
    if encoding := sniff(first):
        pieces = itertools.chain([first.removeprefix(encoding.mark)], pieces)
        if encoding.is_wide:
            pieces = map(str.encode, codecs.iterdecode(pieces, encoding.codec, "replace"))
        first = next(pieces, b"")
        pieces = itertools.chain([first], pieces)
        if b"\n" not in first and b"\r" in first[:-1]:  # As old Macs wrote.
            pieces = (piece.replace(b"\r\n", b"\n").replace(b"\r", b"\n") for piece in pieces)
        yield from pieces


def decode_line(line: bytes) -> str:
    """Line by line, since logs and merged files mix encodings."""
    try:
        return line.decode()
    except UnicodeDecodeError:
        return line.decode("latin-1").translate(_LEGACY)


class Line(NamedTuple):
    text: str
    end: str
    raw: bytes  # Without its end.


class Document:
    """A whole text file. It is edited as text with LF, and keeps every byte of the other lines."""

    def __init__(self, encoding: Encoding = UTF8, content: tuple[Line, ...] = ()) -> None:
        self.encoding = encoding
        self.lines = content or (Line("", "", b""),)  # The last never has an end.

    @classmethod
    def of(cls, data: bytes) -> "Document | None":
        """None unless it is text throughout."""
        if (encoding := sniff(data)) is None:
            return None
        body, codec = data.removeprefix(encoding.mark), encoding.codec
        if encoding == UTF8 and body[:SNIFFED_BYTES].isascii():
            rest = body.lstrip(bytes(range(128)))
            encoding = LEGACY if sniff(rest) == LEGACY else UTF8
        try:
            whole = body.decode(codec if encoding.is_wide else "latin-1")
        except UnicodeDecodeError:
            return None
        if "\0" in whole:
            return None
        content = []
        for text, end in _split(whole):
            raw = text.encode(codec if encoding.is_wide else "latin-1")
            content.append(Line(text if encoding.is_wide else decode_line(raw), end, raw))
        return cls(encoding, tuple(content))

    @property
    def text(self) -> str:
        return "\n".join(line.text for line in self.lines)

    @property
    def usual_end(self) -> str:
        ends = Counter(line.end for line in self.lines[:-1])
        return ends.most_common(1)[0][0] if ends else "\n"

    def edited(self, text: str, encoding: Encoding | None = None) -> bytes:
        """The file with this text. Its line ends, whichever they are, become the file's."""
        target, usual = encoding or self.encoding, self.usual_end
        wanted = [line for line, _ in _split(text)]
        kept: list[Line | None] = list(self.lines)
        ends = [line.end for line in self.lines]
        found = lines.changes([line.text for line in self.lines], wanted, effort=_EFFORT)
        for old, new in reversed(found):
            kept[old.start : old.stop] = [None] * len(new)
            ends[old.start : old.stop] = (ends[old.start : old.stop] + [""] * len(new))[: len(new)]
        pieces, end = [target.mark], ""
        for index, (line, was) in enumerate(zip(wanted, kept, strict=True)):
            follows_cr, end = end == "\r", "" if index == len(wanted) - 1 else ends[index] or usual
            if follows_cr and not line and end == "\n":  # Or the two would read as one CRLF.
                end = "\r"
            pieces.append(was.raw if was and not encoding else encoded(line, target, index + 1))
            pieces.append(target.encode(end))
        return b"".join(pieces)


def _split(text: str) -> Iterator[tuple[str, str]]:
    for found in _LINE.finditer(text):
        yield found[1], found[2]
        if not found[2]:
            return


def encoded(line: str, encoding: Encoding, number: int) -> bytes:
    try:
        return encoding.encode(line)
    except UnicodeEncodeError as error:
        odd, name = line[error.start], encoding.name
        message = f"Line {number} has {odd!r}, which the file's encoding, {name}, cannot hold."
        raise DeskhandError("EINVAL", message, encoding=name) from None
