"""Output. Agents choose names and messages, so no control character of theirs is printed."""

import json
import sys
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from itertools import islice
from typing import Any, TextIO, TypeVar

from deskhand.records import Changes, Committed, Record

R = TypeVar("R", bound=Record)

_ALIGNED_ROWS = 1000  # Rows are aligned in batches, so that a long list starts to print early.
_NAMED_PATHS = 10


def printable(text: str, keep: str = "") -> str:
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() or char in keep else _escape(char) for char in text)


def _escape(char: str) -> str:
    if "\udc80" <= char <= "\udcff":  # It stands for a byte that is not UTF-8.
        return f"\\x{ord(char) & 0xFF:02x}"
    return char.encode("unicode_escape").decode()


def _line(text: str, stream: TextIO) -> None:
    encoding = stream.encoding or "utf-8"
    print(printable(text).encode(encoding, "backslashreplace").decode(encoding), file=stream)


def say(text: str) -> None:
    _line(text, sys.stdout)


def warn(text: str) -> None:
    _line(f"deskhand: {text}", sys.stderr)


def emit(data: bytes, stream: TextIO | None = None) -> None:
    """Writes exactly these bytes, at once."""
    buffer, rest = (stream or sys.stdout).buffer, memoryview(data)
    while rest:  # An unbuffered stream may take only a part.
        rest = rest[buffer.write(rest) :]
    buffer.flush()


def say_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def say_result(as_json: bool, value: Any, sentence: str) -> None:
    if as_json:
        say_json(value)
    else:
        say(sentence)


def say_list(
    records: Iterable[R],
    row: Callable[[R], Sequence[object]],
    heading: str = "",
    *,
    as_json: bool,
) -> None:
    """Prints a table whose last column is free text, or one JSON array."""
    remaining = iter(records)
    if as_json:
        opening = "["
        for record in remaining:
            print(opening, json.dumps(record.json), sep="\n  ", end="")
            opening = ","
        print("[]" if opening == "[" else "\n]")
        return
    rows = [heading.split()] if heading else []
    while batch := list(islice(remaining, _ALIGNED_ROWS)):
        rows += [[_cell(value) for value in row(record)] for record in batch]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for cells in rows:
            say("  ".join([*map(str.ljust, cells[:-1], widths), cells[-1]]))
        rows = []


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return local_time(value)
    return "-" if value in (None, "") else printable(str(value))


def local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"


def relative(path: str) -> str:
    return path.removeprefix("/workspace/")


def some_paths(paths: list[str]) -> str:
    return ", ".join(map(relative, paths[:_NAMED_PATHS])) + ", ..." * (len(paths) > _NAMED_PATHS)


def warn_of_paths(committed: Committed, *, is_dry: bool = False) -> None:
    verb = "Would overwrite" if is_dry else "Overwrote"
    for conflict in committed.conflicts:
        warn(f"{verb} another writer's change to {relative(conflict.path)}.")
    for skipped in committed.skipped:
        warn(f"Skipped {relative(skipped.path)}: {skipped.reason}")


def size_in_words(size: float) -> str:
    for unit in ("B", "KiB", "MiB"):
        if size < 1024:
            return f"{size:.{int(unit != 'B')}f} {unit}"
        size /= 1024
    return f"{size:.1f} GiB"


def changes_in_words(changes: Changes) -> str:
    counts = {"added": changes.added, "modified": changes.modified, "deleted": changes.deleted}
    return ", ".join(f"{count} {verb}" for verb, count in counts.items() if count) or "no changes"
