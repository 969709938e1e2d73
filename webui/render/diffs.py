"""Turns a comparison into rows to show. Unlike a patch, it compares text and not bytes, so a file
in UTF-16 has a diff too."""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from html import escape
from typing import NamedTuple

from django.utils.safestring import SafeString

from webui.render.plain import size, visible
from workspaces.services.comparisons import Comparison, Sides
from workspaces.store import Tree, lines, text
from workspaces.store.nodes import FILE, KIND_NAMES, SYMLINK, Node
from workspaces.store.patches import Difference, is_gits_own

_FILES = 100
_ROWS = 4000  # This limits a page, and a file that has a page to itself.
_ROWS_AMONG_OTHERS = 500
_PAGE_CHARACTERS = 2 << 20
_LINE_CHARACTERS = 2000
_TEXT_BYTES = 4 << 20
_TEXT_LINES = 100_000
_EFFORT = 1_000_000
_CONTEXT = 3
_SECONDS = 5
_WORD = re.compile(r"\w+|\s+|.")
_WORD_EFFORT = 500


class Row(NamedTuple):
    kind: str
    html: SafeString
    old: int | str = ""
    new: int | str = ""


@dataclass
class FileDiff:
    difference: Difference
    notes: list[str] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    added: int = 0
    removed: int = 0
    is_cut: bool = False
    names_encoding: bool = False


@dataclass
class DiffPage:
    span: tuple[int, int | None]
    total: int
    first: int
    files: list[FileDiff] = field(default_factory=list)
    chosen: text.Encoding | None = None
    ignored: int = 0
    ignored_at: list[bytes] = field(default_factory=list)  # These hold the most of them.

    @property
    def end(self) -> int:
        return self.first + len(self.files)

    @property
    def differences(self) -> list[Difference]:
        return [one.difference for one in self.files]

    @property
    def offers_encodings(self) -> bool:
        return bool(self.chosen) or any(one.names_encoding for one in self.files)


def page(comparison: Comparison, first: int = 0, encoding: str = "") -> DiffPage:
    chosen = text.named(encoding) if encoding else None
    rows, characters, deadline = 0, 0, time.monotonic() + _SECONDS
    with comparison.opened() as (sides, found, hidden):
        shown = DiffPage(comparison.span, len(found), first, chosen=chosen)
        shown.ignored, shown.ignored_at = hidden.total(), [top for top, _ in hidden.most_common(5)]
        max_rows = _ROWS if len(found) == 1 else _ROWS_AMONG_OTHERS
        for difference in sorted(found, key=lambda d: is_gits_own(d.path))[first : first + _FILES]:
            shown.files.append(one := _file(difference, sides, max_rows, chosen))
            rows += len(one.rows)
            characters += sum(len(row.html) for row in one.rows)
            if rows >= _ROWS or characters > _PAGE_CHARACTERS or time.monotonic() > deadline:
                break
    return shown


def _file(
    difference: Difference, sides: Sides, max_rows: int, chosen: text.Encoding | None
) -> FileDiff:
    shown, (old, new) = FileDiff(difference), (difference.old, difference.new)
    present = [node for node in (old, new) if node]
    if old and new and old.kind != new.kind:
        shown.notes.append(f"Was a {KIND_NAMES[old.kind]}, and is now a {KIND_NAMES[new.kind]}.")
    elif old and new and old.mode != new.mode:
        shown.notes.append(f"Mode changed from {old.mode:04o} to {new.mode:04o}.")
    elif present[0].kind != FILE:
        shown.notes.append(f"A {KIND_NAMES[present[0].kind]}.")
    sizes = " \u2192 ".join(size(node.size) for node in present)
    if old and new and (old.kind, old.data) == (new.kind, new.data):
        shown.notes = shown.notes or ["The contents are the same."]
    elif not any(node.size for node in present):
        shown.notes = shown.notes or ["An empty file."]
    elif max(node.size for node in present) > _TEXT_BYTES:
        shown.notes.append(f"Too large to compare here: {sizes}.")
    else:
        data = _read(sides.old, old), _read(sides.new, new)
        texts, note = text.comparable(data, chosen) or ([], "")
        if not texts:
            shown.notes.append(f"Binary: {sizes}.")
        elif max(side.count(b"\n") for side in texts) > _TEXT_LINES:
            shown.notes.append(f"Too many lines to compare here: {sizes}.")
        else:
            _compare(shown, texts, max_rows)
            if not (shown.rows or shown.notes or note.startswith("Encoding changed")):
                shown.notes.append("The bytes differ, and the text reads the same.")
            shown.notes += [note] if note else []
            shown.names_encoding = bool(note)
    return shown


def _read(tree: Tree, node: Node | None) -> bytes:
    if node and node.kind == SYMLINK:
        return node.data + b"\n"
    return b"".join(tree.read(node)) if node and node.kind == FILE else b""


def _compare(shown: FileDiff, texts: list[bytes], max_rows: int) -> None:
    old, new = map(lines.with_ends, texts)
    changes = lines.changes(old, new, _CONTEXT, _EFFORT)
    shown.removed, shown.added = (sum(len(one[side]) for one in changes) for side in (0, 1))
    characters = 0
    for row in _rows(old, new, changes):
        if len(shown.rows) == max_rows or characters > max_rows * 500:
            shown.is_cut = True
            return
        shown.rows.append(row)
        characters += len(row.html)


def _rows(old: list[bytes], new: list[bytes], changes: list[lines.Change]) -> Iterator[Row]:
    def same(span: range, shift: int) -> Iterator[Row]:
        return (Row("same", _html(_excerpt(_text(old[n]))), n + 1, n + 1 + shift) for n in span)

    at = shift = 0
    for index, change in enumerate([*changes, None] if changes else []):
        stop = change.old.start if change else len(old)
        head = min(at + _CONTEXT * bool(index), stop)
        tail = max(stop - _CONTEXT * bool(change), head)
        yield from same(range(at, head), shift)
        if tail > head:
            count = tail - head
            yield Row("gap", SafeString(f"{count:,} unchanged line{'s' * (count > 1)}"))
        yield from same(range(tail, stop), shift)
        if change:
            yield from _changed(old, new, change)
            at, shift = change.old.stop, change.new.stop - change.old.stop


def _changed(old: list[bytes], new: list[bytes], change: lines.Change) -> Iterator[Row]:
    sides = old[change.old.start : change.old.stop], new[change.new.start : change.new.stop]
    ends = [{line.endswith(b"\r\n") for line in side if line.endswith(b"\n")} for side in sides]
    shows_ends = all(ends) and ends[0] != ends[1]
    for side, kind in enumerate(("del", "add")):
        for index, line in enumerate(sides[side]):
            opposite = sides[1 - side][index : index + 1]
            pair = [_text(one, shows_ends) for one in (line, *opposite)]
            start = _first_difference(*pair) if opposite else 0
            pair = [_excerpt(one, start) for one in pair]
            html = _html(*pair[: 1 + (len(change.old) == len(change.new))])
            number = change[side].start + index + 1
            yield Row(kind, html, new=number) if side else Row(kind, html, old=number)
            if not line.endswith(b"\n"):
                yield Row("note", SafeString("No line end at the end of the file"))


def _text(line: bytes, shows_end: bool = False) -> str:
    if line.endswith(b"\n"):
        line = line[:-1] if shows_end else line[:-1].removesuffix(b"\r")
    return line.decode(errors="surrogateescape")


def _first_difference(a: str, b: str) -> int:
    """Finds roughly where two long lines begin to differ, so they can be shown from there."""
    step = _LINE_CHARACTERS // 2
    starts = range(0, min(len(a), len(b)) + 1, step)
    return next((at for at in starts if a[at : at + step] != b[at : at + step]), 0)


def _excerpt(line: str, start: int = 0) -> str:
    start *= len(line) > _LINE_CHARACTERS
    end = start + _LINE_CHARACTERS
    return "[…] " * bool(start) + visible(line[start:end]) + " […]" * (len(line) > end)


def _html(line: str, other: str = "") -> SafeString:
    """Marks the words that differ from the line opposite, if the two have much in common."""
    words, pieces, at, marked = _WORD.findall(line) if other else [], [], 0, 0
    found = lines.changes(words, _WORD.findall(other), effort=_WORD_EFFORT) if words else []
    for span in (change.old for change in found if change.old):
        before, inner = "".join(words[at : span.start]), "".join(words[span.start : span.stop])
        pieces.append(f"{escape(before)}<mark>{escape(inner)}</mark>")
        at, marked = span.stop, marked + len(inner)
    if not marked or 3 * marked > 2 * len(line.strip()):
        return SafeString(escape(line))
    return SafeString("".join(pieces) + escape("".join(words[at:])))
