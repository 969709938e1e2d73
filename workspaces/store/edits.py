"""Replacing pieces of a text file. Every byte that a replacement does not change stays."""

import posixpath
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

from workspaces.store import lines, paths
from workspaces.store.errors import DeskhandError
from workspaces.store.text import LEGACY, UTF8, Document, Encoding, encoded

MOST_BYTES = 8 << 20
_MOST_LINES = 300_000
_LISTED = 10
_EFFORT = 200_000
_CONTEXT = 3
_BLANKS = " \t\xa0"
_QUOTES = str.maketrans("\u2018\u2019\u201a\u201b\u201c\u201d\u201e\u201f", "''''\"\"\"\"")

Point = tuple[int, int]  # A line and a column, from 0.


class Edit(NamedTuple):
    old_text: str
    new_text: str


class _Splice(NamedTuple):
    start: Point
    end: Point
    text: str


class _Haystack:
    def __init__(self, rows: list[str]) -> None:
        self._text = "\n".join(rows)
        self._starts = [0, *accumulate(len(row) + 1 for row in rows)]

    def find(self, needle: str, *, at_line_end: bool = False) -> list[Point]:
        """A few of the places, overlapping ones too."""
        text, needle = self._text + "\n" * at_line_end, needle + "\n" * at_line_end
        found, at = list[Point](), -1
        while len(found) <= _LISTED and (at := text.find(needle, at + 1)) >= 0:
            line = bisect_right(self._starts, at) - 1
            found.append((line, at - self._starts[line]))
        return found


def _plain(row: str) -> str:
    return row.translate(_QUOTES).rstrip(_BLANKS)


def _rows(text: str) -> list[str]:
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def _refusal(index: int, problem: str, **more: object) -> DeskhandError:
    return DeskhandError("EINVAL", f"edits[{index}]: {problem} Nothing was changed.", None, **more)


class _File:
    def __init__(self, document: Document) -> None:
        self.document = document
        self._rows = [line.text for line in document.lines]
        self._exact = _Haystack(self._rows)

    @cached_property
    def _loose(self) -> _Haystack:
        return _Haystack([_plain(row) for row in self._rows])

    def _loosely(self, old: list[str]) -> list[Point]:
        """The last row may end within a line, where its spaces count."""
        above, last = "".join(f"{_plain(row)}\n" for row in old[:-1]), old[-1].translate(_QUOTES)
        if not (above + last).strip():
            return []
        found = self._loose.find(above + last)
        if last != _plain(last):
            found += self._loose.find(above + _plain(last), at_line_end=True)
        return sorted(found)

    def locate(self, index: int, old: list[str]) -> tuple[Point, bool]:
        if old == [""] and self._rows != [""]:
            raise _refusal(
                index, "old_text is empty. To insert, replace a line with itself and more."
            )
        exact = self._exact.find("\n".join(old))
        found = exact or self._loosely(old)
        if len(found) > 1:
            numbers = [line + 1 for line, _ in found[:_LISTED]]
            where = ", ".join(map(str, numbers)) + " and more" * (len(found) > _LISTED)
            problem = f"old_text occurs more than once: at lines {where}. Include more around it."
            raise _refusal(index, problem, lines=numbers)
        if not found:
            raise _refusal(index, f"old_text is not in the file. {self._hint(old)}")
        return found[0], not exact

    def _hint(self, old: list[str]) -> str:
        telling = max((_plain(row).lstrip() for row in old), key=len)
        if telling and (near := self._loose.find(telling)):
            return (
                f"A part of it is at line {near[0][0] + 1}: read there, and mind the indentation."
            )
        return "Read the file again, and copy the text without line numbers."

    def point(self, start: Point, old: list[str], row: int, column: int, is_end: bool) -> Point:
        """Where a place in `old` is in the file. They may differ in spaces at the ends of lines."""
        line = start[0] + row
        length = len(self._rows[line])
        if is_end and column == len(old[row]) and row < len(old) - 1:
            return line, length
        return line, min(column + start[1] * (row == 0), length)

    def splices(self, start: Point, old: list[str], new: list[str]) -> Iterator[_Splice]:
        """Only what differs between the two texts, so that context keeps the file's own bytes."""
        sides = [[f"{row}\n" for row in rows[:-1]] + rows[-1:] for rows in (old, new)]
        starts, whole = [0, *accumulate(map(len, sides[0]))], len(old) - 1

        def place(offset: int, is_end: bool) -> Point:
            row = min(bisect_right(starts, offset) - 1, whole)
            return self.point(start, old, row, offset - starts[row], is_end)

        for change in lines.changes(sides[0], sides[1], effort=_EFFORT):
            pairs = [(change.old, change.new)]
            if len(change.old) == len(change.new):
                pairs = [(range(a, a + 1), range(b, b + 1)) for a, b in zip(*change, strict=True)]
            for rows in pairs:
                was, now = ("".join(s[r.start : r.stop]) for s, r in zip(sides, rows, strict=True))
                head = len(posixpath.commonprefix([was, now]))
                tail = len(posixpath.commonprefix([was[head:][::-1], now[head:][::-1]]))
                at = starts[rows[0].start]
                first, last = place(at + head, False), place(at + len(was) - tail, True)
                yield _Splice(first, max(first, last), now[head : len(now) - tail])

    def _encoding_of(self, line: int) -> Encoding:
        """Logs and merged files mix encodings, line by line."""
        usual, (text, _, raw) = self.document.encoding, self.document.lines[line]
        if usual.is_wide or raw.isascii():
            return usual
        return LEGACY if len(text) == len(raw) else UTF8

    def spliced(self, data: bytes, splices: list[_Splice]) -> bytes:
        document, encode = self.document, self.document.encoding.encode
        ends = {end: len(encode(end)) for end in ("", "\n", "\r", "\r\n")}
        sizes = (len(line.raw) + ends[line.end] for line in document.lines)
        starts = list(accumulate(sizes, initial=len(document.encoding.mark)))

        def offset(line: int, column: int) -> int:
            return starts[line] + len(self._encoding_of(line).encode(self._rows[line][:column]))

        pieces, at, usual = [], 0, document.usual_end
        for start, end, text in splices:
            line = start[0]
            text = text.replace("\n", document.lines[line].end or usual)
            pieces += [data[at : offset(*start)], encoded(text, self._encoding_of(line), line + 1)]
            at = offset(*end)
        return b"".join([*pieces, data[at:]])


@dataclass(frozen=True)
class Edited:
    before: Document
    data: bytes
    loose: list[int]  # The edits that matched only with spaces and quotes forgiven.

    def diff(self, path: bytes) -> str:
        """Of the text, whatever its encoding and line ends."""
        old, new = (
            lines.with_ends(document.text.encode() if document else b"")
            for document in (self.before, Document.of(self.data))
        )
        hunks = lines.unified(old, new, lines.changes(old, new, _CONTEXT, _EFFORT), _CONTEXT)
        return paths.text(b"--- a/%s\n+++ b/%s\n%s" % (path, path, b"".join(hunks)))


def _document(data: bytes) -> Document:
    if max(data.count(b"\n"), data.count(b"\r")) > _MOST_LINES:
        raise DeskhandError("EFBIG", f"A file to edit may have {_MOST_LINES} lines. Use a command.")
    if (document := Document.of(data)) is None:
        raise DeskhandError("EINVAL", "The file is not text, so it cannot be edited.")
    return document


def apply(data: bytes, edits: Sequence[Edit]) -> Edited:
    """Each is looked for in the file as it is, and not in what the others make of it."""
    file, spans, loose = _File(_document(data)), [], []
    for index, edit in enumerate(edits):
        old, new = map(_rows, edit)
        start, is_loose = file.locate(index, old)
        end = file.point(start, old, len(old) - 1, len(old[-1]), True)
        spans.append((start, end, index, list(file.splices(start, old, new))))
        loose += [index] * is_loose
    spans.sort()
    for (start, end, first, _), (following, _, second, _) in pairwise(spans):
        if following < end or following == start:
            problem = f"It overlaps edits[{first}] at line {following[0] + 1}. Join the two."
            raise _refusal(second, problem)
    result = file.spliced(data, [splice for *_, splices in spans for splice in splices])
    if result == data:
        raise DeskhandError("EINVAL", "The edits would change nothing.")
    return Edited(file.document, result, loose)
