"""Replacing pieces of a text file. Every byte that a replacement does not change stays."""

import posixpath
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

from workspaces.store import lines, paths
from workspaces.store.errors import DeskhandError
from workspaces.store.text import LEGACY, UTF8, Document, Encoding, encoded, sniff

MOST_BYTES = 8 << 20
_MOST_LINES = 300_000
_LISTED = 10
_EFFORT = 500_000  # For a whole batch, since other writers wait.
_WORDY_CHARACTERS = 20_000
_CONTEXT = 3
_BLANKS = " \t\xa0"
_QUOTES = str.maketrans("\u2018\u2019\u201a\u201b\u201c\u201d\u201e\u201f", "''''\"\"\"\"")
_LINE = re.compile(r".*\n|.+")
_WORD = re.compile(rf"\w+|[{_BLANKS}]+|.", re.S)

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


def _changed(old: list[str], new: list[str], effort: int) -> Iterator[tuple[int, str, str]]:
    """Where each run of differing pieces starts in the old text, what it was and what it is."""
    starts = [0, *accumulate(map(len, old))]
    for was, now in lines.changes(old, new, effort=effort):
        if len(was) == len(now):
            yield from ((starts[a], old[a], new[b]) for a, b in zip(was, now, strict=True))
        else:
            yield (
                starts[was.start],
                "".join(old[was.start : was.stop]),
                "".join(new[now.start : now.stop]),
            )


def _differences(old: str, new: str, by_word: bool, effort: int) -> Iterator[tuple[range, str]]:
    """`by_word` also spares what lies between two changes in a line, such as a file's quotes."""
    for at, was, now in _changed(_LINE.findall(old), _LINE.findall(new), effort):
        parts = [(0, was, now)]
        if by_word and len(was) + len(now) < _WORDY_CHARACTERS:
            share = effort * len(was) // max(len(old), 1)
            parts = list(_changed(_WORD.findall(was), _WORD.findall(now), share))
        for offset, before, after in parts:
            head = len(posixpath.commonprefix([before, after]))
            tail = len(posixpath.commonprefix([before[head:][::-1], after[head:][::-1]]))
            span = range(at + offset + head, at + offset + len(before) - tail)
            yield span, after[head : len(after) - tail]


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
        if old[-1] == "" and "\n".join(self._rows[-len(old) :]).endswith(
            "\n".join(old[:-1]) or "\0"
        ):
            return "The file does not end in a newline."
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

    def splices(
        self, start: Point, old: list[str], new: list[str], is_loose: bool, effort: int
    ) -> Iterator[_Splice]:
        """Only what differs between the two texts, so that context keeps the file's own bytes."""
        text, starts = "\n".join(old), [0, *accumulate(len(row) + 1 for row in old)]

        def place(offset: int, is_end: bool = False) -> Point:
            row = bisect_right(starts, offset) - 1
            return self.point(start, old, row, offset - starts[row], is_end)

        done = 0
        for span, replacement in _differences(text, "\n".join(new), is_loose, effort):
            # Spaces that ended a line may now be within one, and there they must be as given.
            spaces = ""
            if is_loose:
                before = text[done : span.start]
                spaces = before[len(before.rstrip(_BLANKS)) :]
            first, last = place(span.start - len(spaces)), place(span.stop, True)
            yield _Splice(first, max(first, last), spaces + replacement)
            done = span.stop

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
    after: Document | None
    data: bytes
    loose: list[int]  # The edits that matched only with spaces and quotes forgiven.

    def diff(self, path: bytes) -> str:
        """Of the text, whatever its encoding and line ends."""
        old, new = (
            lines.with_ends(document.text.encode() if document else b"")
            for document in (self.before, self.after)
        )
        hunks = lines.unified(old, new, lines.changes(old, new, _CONTEXT, _EFFORT), _CONTEXT)
        return paths.text(b"--- a/%s\n+++ b/%s\n%s" % (path, path, b"".join(hunks)))


def _document(data: bytes) -> Document:
    if max(data.count((sniff(data) or UTF8).encode(end)) for end in "\n\r") > _MOST_LINES:
        raise DeskhandError("EFBIG", f"A file to edit may have {_MOST_LINES} lines. Use a command.")
    if (document := Document.of(data)) is None:
        raise DeskhandError("EINVAL", "The file is not text, so it cannot be edited.")
    return document


def apply(data: bytes, edits: Sequence[Edit]) -> Edited:
    """Each is looked for in the file as it is, and not in what the others make of it."""
    file, spans, loose = _File(_document(data)), [], []
    count = len(file.document.lines)
    for index, edit in enumerate(edits):
        old, new = map(_rows, edit)
        start, is_loose = file.locate(index, old)
        end = file.point(start, old, len(old) - 1, len(old[-1]), True)
        splices = file.splices(start, old, new, is_loose, _EFFORT // len(edits))
        spans.append((start, end, index, list(splices)))
        count += len(new) - len(old)
        loose += [index] * is_loose
    spans.sort()
    for (start, end, first, _), (following, _, second, _) in pairwise(spans):
        if following < end or following == start:
            problem = f"It overlaps edits[{first}] at line {following[0] + 1}. Join the two."
            raise _refusal(second, problem)
    result = file.spliced(data, [splice for *_, splices in spans for splice in splices])
    if result == data:
        raise DeskhandError("EINVAL", "The edits would change nothing.")
    if (after := Document.of(result)) and len(after.lines) < count:
        message = "The file mixes CR and LF line ends, and two would join. Nothing was changed."
        raise DeskhandError("EINVAL", message)
    return Edited(file.document, after, result, loose)
