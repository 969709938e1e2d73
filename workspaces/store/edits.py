"""Replaces pieces of a text file. Every byte that a replacement does not change stays."""

import difflib
import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise
from typing import NamedTuple

from primitives import paths
from primitives.errors import DeskhandError
from workspaces.store import lines
from workspaces.store.documents import (
    BLANKS,
    Document,
    Point,
    Splice,
    differences,
    locator,
    with_lf,
)
from workspaces.store.text import Encoding, notice

MOST_BYTES = 8 << 20
_MOST_LINES = 300_000
_LISTED = 10
_MOST_REPLACED = 10_000
_COMPARED_LINES = 20_000
_EFFORT = 500_000  # A whole batch shares it, since other writers wait.
_COMPARED_CHARACTERS = 300  # Lines are cut, since normalising accents takes quadratic time.
_CONTEXT = 3
_QUOTES = str.maketrans("\u2018\u2019\u201a\u201b\u201c\u201d\u201e\u201f", "''''\"\"\"\"")


class Edit(NamedTuple):
    old_text: str
    new_text: str
    replace_all: bool = False


class _SearchableText:
    def __init__(self, rows: list[str]) -> None:
        self._text = "\n".join(rows)
        self._point = locator(rows)

    def find(self, wanted: str, *, at_line_end: bool = False) -> list[Point]:
        """Finds the first few occurrences, overlapping ones too."""
        text, wanted = self._text + "\n" * at_line_end, wanted + "\n" * at_line_end
        found, at = list[Point](), -1
        while len(found) <= _LISTED and (at := text.find(wanted, at + 1)) >= 0:
            found.append(self._point(at))
        return found

    def find_all(self, wanted: str, most: int) -> list[Point]:
        """Finds occurrences that do not overlap."""
        found = islice(re.finditer(re.escape(wanted), self._text), most)
        return [self._point(one.start()) for one in found]


def _plain(row: str) -> str:
    return row.translate(_QUOTES).rstrip(BLANKS)


def _normalised(rows: list[str]) -> str:
    return "\n".join(unicodedata.normalize("NFKC", row[:_COMPARED_CHARACTERS]) for row in rows)


def _refusal(index: int, problem: str, **more: object) -> DeskhandError:
    return DeskhandError("EINVAL", f"edits[{index}]: {problem} Nothing was changed.", None, **more)


class _File:
    def __init__(self, document: Document) -> None:
        self.document = document
        self._rows = document.rows
        self._exact = _SearchableText(self._rows)

    @cached_property
    def _loose(self) -> _SearchableText:
        return _SearchableText([_plain(row) for row in self._rows])

    def _loosely(self, old: list[str]) -> list[Point]:
        """The last row may end within a line, where its spaces count."""
        above, last = "".join(f"{_plain(row)}\n" for row in old[:-1]), old[-1].translate(_QUOTES)
        if not (above + last).strip():
            return []
        found = self._loose.find(above + last)
        if last != _plain(last):
            found += self._loose.find(above + _plain(last), at_line_end=True)
        return sorted(found)

    def locate(self, index: int, old: list[str], every: bool) -> tuple[list[Point], bool]:
        if old == [""] and self._rows != [""]:
            raise _refusal(
                index, "old_text is empty. To insert, replace a line with itself and more."
            )
        exact = self._exact.find("\n".join(old))
        if every and exact:
            return self._exact.find_all("\n".join(old), _MOST_REPLACED + 1), False
        found = exact or self._loosely(old)
        if len(found) > 1:
            numbers = [line + 1 for line, _ in found[:_LISTED]]
            where = ", ".join(map(str, numbers)) + " and more" * (len(found) > _LISTED)
            problem = f"old_text occurs more than once: at lines {where}. Include more around it"
            problem += ", or set replace_all." if exact else "."
            raise _refusal(index, problem, lines=numbers)
        if not found:
            raise _refusal(index, f"old_text is not in the file. {self._hint(old)}")
        return found, not exact

    def _hint(self, old: list[str]) -> str:
        if old[-1] == "" and "\n".join(self._rows[-len(old) :]).endswith(
            "\n".join(old[:-1]) or "\0"
        ):
            return "The file does not end in a newline."
        wanted, whole = _normalised(old), _normalised(self._rows)
        if max(map(len, old)) < _COMPARED_CHARACTERS and (at := whole.find(wanted)) >= 0:
            line = whole.count("\n", 0, at)
            return (
                f"Line {line + 1} has text that only looks the same, such as a no-break space or "
                f"a separate accent: {self._rows[line][:200]!a}."
            )
        longest = max((_plain(row).lstrip() for row in old), key=len)
        if longest and (near := self._loose.find(longest)):
            where = f"A part of it is at line {near[0][0] + 1}: mind the indentation."
            return f"{where} {self._quoted(near[0][0], old, longest)}"
        advice = "Read the file again, and copy the text without line numbers."
        rows = [row.strip()[:80] for row in self._rows[:_COMPARED_LINES]]
        words = {*longest[:80].split()}
        alike = [row for row in dict.fromkeys(rows) if not words.isdisjoint(row.split())]
        for close in difflib.get_close_matches(longest[:80], (alike or rows)[:300], 1, 0.75):
            advice += f" {self._quoted(rows.index(close), old, longest)}"
        encoding = self.document.encoding
        return advice if encoding.is_utf8 else f"{advice} {notice(encoding)}"

    def _quoted(self, line: int, old: list[str], anchor: str) -> str:
        """Quotes the rows that `old` would cover, if its row `anchor` were at this line."""
        above = [_plain(row).lstrip() for row in old].index(anchor)
        first = max(line - min(above, _LISTED), 0)
        shown = "\n".join(row[:200] for row in self._rows[first:][: min(len(old), 2 * _LISTED)])
        return (
            f"The closest text, from line {first + 1}, is {json.dumps(shown, ensure_ascii=False)}."
        )

    def point(self, start: Point, old: list[str], row: int, column: int, is_end: bool) -> Point:
        """Maps a point in `old` to the file. The two may differ in spaces at the ends of lines."""
        line = start[0] + row
        length = len(self._rows[line])
        if is_end and column == len(old[row]) and row < len(old) - 1:
            return line, length
        return line, min(column + start[1] * (row == 0), length)

    def splices(
        self, start: Point, old: list[str], new: list[str], is_loose: bool, effort: int
    ) -> Iterator[Splice]:
        """Yields only what differs between the texts, so that context keeps the file's bytes."""
        text, within = "\n".join(old), locator(old)
        by_word = is_loose or not self.document.round_trips

        def in_file(offset: int, is_end: bool = False) -> Point:
            return self.point(start, old, *within(offset), is_end)

        done = 0
        for span, replacement in differences(text, "\n".join(new), by_word, effort):
            # Spaces that ended a line may now be within one, and there they must be as given.
            spaces = ""
            if is_loose:
                before = text[done : span.start]
                spaces = before[len(before.rstrip(BLANKS)) :]
            first, last = in_file(span.start - len(spaces)), in_file(span.stop, True)
            yield Splice(first, max(first, last), spaces + replacement)
            done = span.stop


@dataclass(frozen=True)
class Edited:
    before: Document
    after: Document
    loose: list[int]  # These edits matched only with spaces and quotes forgiven.
    data: bytes  # This is the new file.

    def diff(self, path: bytes) -> str:
        """Compares the text, whatever its encoding and line ends."""
        old, new = (lines.with_ends(one.text.encode()) for one in (self.before, self.after))
        hunks = lines.unified(old, new, lines.changes(old, new, _CONTEXT, _EFFORT), _CONTEXT)
        return paths.text(b"--- a/%s\n+++ b/%s\n%s" % (path, path, b"".join(hunks)))


def _document(data: bytes, encoding: Encoding | None) -> Document:
    if (document := Document.of(data, encoding)) is None:
        raise DeskhandError("EINVAL", "The file is not text, so it cannot be edited.")
    if document.text.count("\n") > _MOST_LINES:
        raise DeskhandError("EFBIG", f"A file to edit may have {_MOST_LINES} lines. Use a command.")
    return document


def apply(data: bytes, edits: Sequence[Edit], encoding: Encoding | None = None) -> Edited:
    """Each edit is matched against the original file, and not against the others' results."""
    file, loose, size = _File(_document(data, encoding)), [], 0
    spans: list[tuple[Point, Point, int, list[Splice]]] = []
    for index, edit in enumerate(edits):
        old, new = (with_lf(text).split("\n") for text in (edit.old_text, edit.new_text))
        starts, is_loose = file.locate(index, old, edit.replace_all)
        if len(spans) + len(starts) > _MOST_REPLACED:
            raise _refusal(index, f"That is over {_MOST_REPLACED} replacements. Use a command.")
        if (size := size + len(starts) * len(edit.new_text)) > 8 * MOST_BYTES:
            raise _refusal(index, "The file would grow too much. Use a command.")
        for start in starts:
            end = file.point(start, old, len(old) - 1, len(old[-1]), True)
            splices = file.splices(start, old, new, is_loose, _EFFORT // len(edits) // len(starts))
            spans.append((start, end, index, list(splices)))
        loose += [index] * is_loose
    spans.sort()
    for (start, end, first, _), (following, _, second, _) in pairwise(spans):
        if following < end or following == start:
            problem = f"It overlaps edits[{first}] at line {following[0] + 1}. Join the two."
            raise _refusal(second, problem)
    after = file.document.spliced([splice for *_, splices in spans for splice in splices])
    if after.data == data:
        raise DeskhandError("EINVAL", "The edits would change nothing.")
    return Edited(file.document, after, loose, after.data)
