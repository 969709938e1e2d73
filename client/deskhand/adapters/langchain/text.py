"""Showing a page of a file, and replacing text in one."""

import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from deepagents.backends.protocol import FileData, ReadResult
from deepagents.backends.sandbox import MAX_OUTPUT_BYTES, TRUNCATION_MSG
from deepagents.backends.utils import perform_string_replacement

from deskhand.errors import error

_LINE_END = r"(?:\r\n|\n|\r(?!\n))"
_PAGE_BYTES = MAX_OUTPUT_BYTES - len(TRUNCATION_MSG)


def lines(pieces: Iterable[str]) -> Iterator[str]:
    decoder, rest = io.IncrementalNewlineDecoder(None, translate=True), ""
    for piece in chain(filter(None, pieces), [""]):
        *whole, rest = (rest + decoder.decode(piece, final=not piece)).split("\n")
        yield from whole
        rest = rest[:MAX_OUTPUT_BYTES]  # No page shows more of a line.
    if rest:
        yield rest


def page(
    source: Iterator[str], offset: int, limit: int, *, counts_all: bool, note: str = ""
) -> ReadResult:
    """Unless it `counts_all` lines, it reads only one past the page."""
    shown: list[str] = []
    room, seen, cut, total = _PAGE_BYTES, 0, "", None
    for seen, line in enumerate(source, 1):
        if seen <= offset:
            continue
        if cut or len(shown) == limit:
            total = seen + sum(1 for _ in source) if counts_all else None
            break
        data = line.encode()
        if len(data) > room:
            cut = TRUNCATION_MSG
            if shown:
                continue
        # A line that is longer than a page is cut, so that the next page gets past it.
        shown.append(data[:room].decode(errors="ignore"))
        room -= len(data) + 1
    else:
        total = seen
    if not shown:
        raise error("EINVAL", f"Line offset {offset} exceeds file length ({seen} lines)")
    end = offset + len(shown)
    return ReadResult(
        file_data=FileData(content="\n".join(shown) + cut + note, encoding="utf-8"),
        total_lines=total,
        start_line=offset + 1,
        end_line=end,
        next_offset=None if end == total else end,
    )


def replaced(text: str, old: str, new: str, *, everywhere: bool) -> tuple[str, int]:
    """A page shows every line end as LF. So LF matches any, and is written as the file has it."""
    is_exact = "\r" in old
    wanted = re.escape(old) if is_exact else _LINE_END.join(map(re.escape, old.split("\n")))
    line_end = re.compile(_LINE_END)
    first = line_end.search(text)

    def replacement(found: re.Match[str]) -> str:
        ending = first and not is_exact and (line_end.search(text, found.start()) or first)
        return re.sub(r"\r?\n", ending[0], new) if ending and ending[0] != "\n" else new

    changed, count = re.subn(wanted, replacement, text)
    if count == 0:
        # deepagents has hints for near misses.
        hint = perform_string_replacement(text if is_exact else line_end.sub("\n", text), old, new)
        raise error("EINVAL", str(hint).removeprefix("Error: "))
    if count > 1 and not everywhere:
        advice = "Give more of the text around it, or use replace_all=True."
        raise error("EINVAL", f"String '{old}' appears multiple times ({count}). {advice}")
    return changed, count
