"""Turns a file's bytes into text. chardet guesses the encoding, unless the caller names one."""

import codecs
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from primitives.errors import DeskhandError

SNIFFED_BYTES = 8192  # A file that has a NUL character in these is not text.
_SAMPLE_BYTES = 16 << 10  # chardet scores no more than this.
WINDOW_BYTES = 64 << 10  # The sample is drawn from these.
_LEAD_BYTES = 1024
_TIE = 0.8
_ASCII_RUN = re.compile(rb"([\0-\x7f]{16})[\0-\x7f]+([\0-\x7f]{16})")
_DECLARATION = re.compile(rb"coding|charset", re.I)


class Encoding(NamedTuple):
    name: str
    codec: str
    # chardet does not tell an encoding from its extensions, such as GBK from GB18030. So these are
    # read with the wider codec, and new text must fit this one, which all their programs know.
    narrow_codec: str = ""
    mark: bytes = b""
    is_guess: bool = False

    @property
    def is_wide(self) -> bool:
        return self.codec.startswith(("utf-16", "utf-32"))

    @property
    def is_utf8(self) -> bool:
        return self.codec == "utf-8"

    @property
    def label(self) -> str:
        if self.mark:
            return self.name + " with BOM" * self.is_utf8
        return self.name + ", no BOM" * self.is_wide

    def decode(self, data: bytes) -> str:
        return data.decode(self.codec, "replace")

    def encode(self, text: str) -> bytes:
        return text.encode(self.narrow_codec or self.codec)


UTF8 = Encoding("UTF-8", "utf-8")
_WIDE = [Encoding(f"UTF-{n} {o}", f"utf-{n}-{o.lower()}") for n in (16, 32) for o in ("LE", "BE")]
_COMMON = [
    UTF8,
    *(Encoding(f"Windows-{n}", f"cp{n}") for n in (*range(1250, 1258), 874)),
    *(Encoding(f"ISO-8859-{n}", f"iso8859-{n}") for n in (1, 2)),
    Encoding("KOI8-R", "koi8-r"),
    Encoding("Shift_JIS", "cp932"),
    Encoding("EUC-JP", "euc_jis_2004", "euc_jp"),
    Encoding("GBK", "gb18030", "gbk"),
    Encoding("Big5", "big5hkscs", "big5"),
    Encoding("EUC-KR", "cp949"),
]
# These are never guessed, since each further candidate makes short texts go wrong more often.
_RARE = [
    Encoding("GB18030", "gb18030"),
    Encoding("Big5-HKSCS", "big5hkscs"),
    Encoding("EUC-JIS-2004", "euc_jis_2004"),
    Encoding("Windows-1258", "cp1258"),
    *(Encoding(f"ISO-8859-{n}", f"iso8859-{n}") for n in (*range(3, 12), *range(13, 17))),
    *(Encoding(f"CP{n}", f"cp{n}") for n in (437, 850, 852, 866, 950)),
    Encoding("KOI8-U", "koi8-u"),
    Encoding("MacRoman", "mac-roman"),
    Encoding("MacCyrillic", "mac-cyrillic"),
]
CHOICES = [*_COMMON, *_WIDE, *_RARE]

_EITHER_ORDER = {f"utf-{n}": Encoding(f"UTF-{n}", f"utf-{n}") for n in (16, 32)}
_GUESSED = {one.codec: one for one in (*_COMMON, *_WIDE)} | _EITHER_ORDER | {"utf-8-sig": UTF8}
_NAMED = _GUESSED | {one.codec: one for one in _RARE}
_NAMED |= {one.name.lower(): one for one in CHOICES}
_NAMED |= {"gb2312": _NAMED["gbk"], "euc_jp": _NAMED["euc-jp"], "euc_kr": _NAMED["euc-kr"]}
_NAMED |= {"windows-31j": _NAMED["cp932"], "tis-620": _NAMED["iso8859-11"], "ascii": UTF8}


def named(name: str) -> Encoding:
    """Also takes the spellings that Python knows, such as latin1 or sjis."""
    with suppress(LookupError, ValueError):
        return _NAMED.get(name.lower()) or _NAMED[codecs.lookup(name[:40]).name]
    known = ", ".join(one.name for one in CHOICES)
    raise DeskhandError("EINVAL", f"encoding: {name[:40]!r} is not known. Known: {known}.")


def _sample(window: bytes) -> bytes:
    """Leaves out most ASCII, in which chardet would see English and miss a few foreign comments.
    It keeps an early line that may declare the encoding. Colour codes and the end mark of DOS
    would make a short sample look binary."""
    kept = []
    for number, line in enumerate(window.translate(None, b"\x1a\x1b").splitlines(keepends=True)):
        if number < 20 and _DECLARATION.search(line[:200]):
            kept.append(line)
        elif not line.isascii():
            kept.append(_ASCII_RUN.sub(rb"\1 \2", line))
    return b"".join(kept)


def _is_utf8(window: bytes) -> bool:
    """chardet rules UTF-8 out at the first stray byte, and logs often have one. A few pairs of
    GBK can be valid by chance, so each further stray needs much more that is valid."""
    sample = window[:_SAMPLE_BYTES]
    text, length = codecs.utf_8_decode(sample, "ignore", len(window) <= _SAMPLE_BYTES)
    if not (strays := length - len(text.encode())):
        return True
    return length - strays - len(text.encode("ascii", "ignore")) >= 6 + 20 * (strays - 1)


def _guess(window: bytes, *, may_be_wide: bool) -> Encoding:
    """UTF-8 needs no guess, so chardet and its models are loaded only for other files."""
    if not may_be_wide and _is_utf8(window):
        return UTF8
    import chardet

    ranked = chardet.detect_all(
        window if may_be_wide else _sample(window),
        ignore_threshold=True,
        max_bytes=_SAMPLE_BYTES,
        include_encodings=[
            name for name, one in _GUESSED.items() if may_be_wide or not one.is_wide
        ],
        prefer_superset=True,
        compat_names=False,
    )
    # A few accents fit many encodings, and Windows-1252 is by far the most common of them.
    tied = [
        one["encoding"] for one in ranked if one["confidence"] >= _TIE * ranked[0]["confidence"]
    ]
    encoding = _GUESSED["cp1252" if "cp1252" in tied else tied[0] or "utf-8"]
    return encoding._replace(is_guess=not encoding.is_utf8)


def _marked(encoding: Encoding, start: bytes) -> Encoding:
    """Adds the byte order mark that the file has, which also settles the order."""
    fitting = [one for one in (UTF8, *_WIDE) if one.codec.startswith(encoding.codec)]
    for one in fitting:
        if start.startswith(mark := one.encode("\ufeff")):
            return one._replace(mark=mark)
    return fitting[0] if encoding.codec in _EITHER_ORDER else encoding


def _ascii_length(data: bytes) -> int:
    try:
        return len(data if data.isascii() else data.decode("ascii"))
    except UnicodeDecodeError as error:
        return error.start


def _filled(data: bytes, pieces: Iterator[bytes], size: int) -> bytes:
    while len(data) <= size and (piece := next(pieces, None)) is not None:
        data += piece
    return data


class Reader:
    """Reads a file as UTF-8, in pieces and only once.

    ASCII reads the same in every encoding but the wide ones. So the guess waits for the first
    other byte, however far in that is, and until then `encoding` is UTF-8. It is None if the file
    is not text, and then there are no pieces. `errors` is for bytes that are not valid in the
    encoding; in UTF-8 they pass unchanged."""

    def __init__(
        self, pieces: Iterable[bytes], chosen: Encoding | None = None, errors: str = "replace"
    ) -> None:
        self._rest, self._errors = iter(pieces), errors
        self._lead = b""  # It keeps both ends of the ASCII so far, for a declaration.
        self._held = _filled(b"", self._rest, _SAMPLE_BYTES)
        head = self._held[:SNIFFED_BYTES]
        if not chosen and (b"\0" in head or head.startswith((codecs.BOM_LE, codecs.BOM_BE))):
            chosen = _guess(self._held, may_be_wide=True)
        self.is_settled = bool(chosen)
        self.encoding: Encoding | None = chosen
        self._inspect()
        found = _marked(self.encoding or UTF8, head)
        self.encoding = None if "\0" in found.decode(head) else found
        self._held = self._held.removeprefix(found.mark)

    def _inspect(self) -> None:
        if self.is_settled:
            return
        at = _ascii_length(self._held)
        lead = self._lead + self._held[:at]
        self._lead = lead[:_LEAD_BYTES] + lead[_LEAD_BYTES:][-_LEAD_BYTES:]
        if at < len(self._held):
            self._held = _filled(self._held, self._rest, at + WINDOW_BYTES)
            window = self._lead + self._held[at : at + WINDOW_BYTES]
            self.encoding, self.is_settled = _guess(window, may_be_wide=False), True

    def __iter__(self) -> Iterator[bytes]:
        while not self.is_settled:
            yield self._held
            if (piece := next(self._rest, None)) is None:
                return
            self._held = piece
            self._inspect()
        pieces = chain([self._held], self._rest)
        if self.encoding and self.encoding.is_utf8:
            yield from pieces
        elif self.encoding:
            yield from map(str.encode, codecs.iterdecode(pieces, self.encoding.codec, self._errors))

    def with_lf(self) -> Iterator[bytes]:
        """Gives the pieces, with LF in place of an old Mac's line ends."""
        pieces = iter(self)
        first = next(pieces, b"")
        pieces = chain([first], pieces)
        if b"\n" not in first and b"\r" in first[:-1]:
            pieces = (piece.replace(b"\r\n", b"\n").replace(b"\r", b"\n") for piece in pieces)
        yield from pieces


def sniff(data: bytes, chosen: Encoding | None = None) -> Encoding | None:
    """Gives the encoding of a whole file, or None if it is not text."""
    return Reader([data], chosen).encoding


def comparable(
    sides: tuple[bytes, bytes], chosen: Encoding | None = None
) -> tuple[list[bytes], str] | None:
    """Gives two versions of a file as UTF-8 and a sentence on their encodings, unless one is not
    text. A byte that is not valid is spelled out, so that a change in it still shows."""
    was, now = (sniff(side, chosen) for side in sides)
    if was is None or now is None:
        return None
    # Two guesses at a short text can differ, which would make unchanged lines look changed.
    if was.is_guess and now.is_guess and "\ufffd" not in now.decode(sides[0]):
        was = now
    if sides[0].isascii() and not was.is_wide and (not sides[0] or not (now.is_wide or now.mark)):
        was = now
    if sides[1].isascii() and not now.is_wide and (not sides[1] or not (was.is_wide or was.mark)):
        now = was
    texts = [
        b"".join(Reader([side], encoding, "backslashreplace").with_lf())
        for side, encoding in zip(sides, (was, now), strict=True)
    ]
    if was.label != now.label:
        return texts, f"Encoding changed from {was.label} to {now.label}."
    return texts, "" if now.is_utf8 else notice(now)


def notice(encoding: Encoding) -> str:
    return f"Read as {encoding.name}{', which is a guess' * encoding.is_guess}."
