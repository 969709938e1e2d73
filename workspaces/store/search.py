"""Finds lines in a file, in bounded memory."""

import unicodedata
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import re2

from primitives import paths
from workspaces.store.globs import compile_regex
from workspaces.store.literal_prefilter import prefilter
from workspaces.store.nodes import FILE
from workspaces.store.text import UTF8, Encoding, Reader
from workspaces.store.tree import Entry, Tree

SHOWN_BYTES = 2000
_LONGEST_LINE = 4 << 20
_OVERLAP = 64 << 10
_MOST_CUTS = 32  # Each search may read to the end of the block.


@dataclass
class Match:
    line: int
    text: str
    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)
    encoding: Encoding = UTF8


def compile_query(query: bytes, *, regex: bool, ignore_case: bool) -> Any:
    pattern = query if regex else b"|".join(map(re2.escape, _forms(query)))
    compile_regex(pattern, "The query (RE2 syntax)")  # An error then quotes only the query.
    return compile_regex(b"(?m)" + pattern, "The query (RE2 syntax)", ignore_case=ignore_case)


def _forms(query: bytes) -> list[bytes]:
    """An accent looks the same as a part of its letter and as a character of its own."""
    if len(query) > SHOWN_BYTES:  # Normalising a run of accents takes quadratic time.
        return [query]
    typed = paths.text(query)
    forms = unicodedata.normalize("NFC", typed), unicodedata.normalize("NFD", typed)
    return list(dict.fromkeys([query, *map(paths.raw, forms)]))


def candidates(
    tree: Tree, entries: Iterator[Entry], query: Any, encoding: Encoding | None = None
) -> Iterator[Entry]:
    """Yields the files in which `grep_file` may find something."""
    if not tree.has_chunks or _is_anchored(query) or (encoding and encoding.is_wide):
        return entries
    if encoding and not encoding.is_utf8:
        return prefilter(
            tree, entries, query.search, lambda data: data.isascii() and _is_plain(data)
        )
    return prefilter(tree, entries, query.search, _is_plain)


def _is_plain(data: bytes) -> bool:
    """Says whether `grep_file` would search these very bytes."""
    if b"\r" in data or b"\0" in data:
        return False
    try:
        return data.isascii() or not data.decode().startswith("\ufeff")
    except UnicodeDecodeError:
        return False


def _is_anchored(query: Any) -> bool:
    """A query anchored to the text's ends would match only a block's first or last line."""
    return bool(re2.search(rb"\\[Az]|\(\?[a-zA-Z]*-[a-zA-Z]*m", query.pattern))


def grep_file(
    tree: Tree,
    entry: Entry,
    query: Any,
    context: int = 0,
    first_line: int = 1,
    encoding: Encoding | None = None,
    guessed: list[bytes] | None = None,
) -> Iterator[Match]:
    """Yields the matching lines of a text file. A guessed encoding adds its path to `guessed`."""
    if entry.node.kind != FILE:
        return
    recent: deque[bytes] = deque(maxlen=context)
    waiting: deque[Match] = deque()
    number, matched = 1, first_line - 1
    reader = Reader(tree.read(entry.node), encoding)
    for block, whole, may_match in _runs(_blocks(reader.with_lf()), query):
        following = number + block.count(b"\n") + 1
        if following <= first_line or not (waiting or may_match):
            if whole:
                number = following
                recent.extend(block.rsplit(b"\n", context)[-context:] if context else ())
            continue
        for line in block.split(b"\n"):
            for earlier in waiting if whole else ():
                if earlier.line < number:
                    earlier.after.append(_shown(line))
            if number > matched and (found := query.search(line)):
                matched = number
                before = [_shown(previous) for previous in recent]
                shown = _shown(line, found.start())
                waiting.append(Match(number, shown, before, [], reader.encoding or UTF8))
            while waiting and len(waiting[0].after) >= context:
                yield waiting.popleft()
            if whole:
                recent.append(line[:SHOWN_BYTES])
                number += 1
    yield from waiting
    if guessed is not None and reader.encoding and reader.encoding.is_guess:
        guessed.append(entry.path)


def _runs(blocks: Iterator[tuple[bytes, bool]], query: Any) -> Iterator[tuple[bytes, bool, bool]]:
    """Cuts each block around its first few matches, and says of each run if it may have one.
    Asking about every line would take most of the time."""
    is_anchored = _is_anchored(query)
    for block, whole in blocks:
        start = 0
        for _ in range(0 if is_anchored or not whole else _MOST_CUTS):
            if not (found := query.search(block, start)):
                yield block[start:], True, False
                break
            first, end = block.rfind(b"\n", start, found.start()), block.find(b"\n", found.end())
            if first >= 0:
                yield block[start:first], True, False
            yield block[max(first + 1, start) : end if end >= 0 else None], True, True
            if not (start := end + 1):
                break
        else:
            yield block[start:], whole, True


def _shown(line: bytes, position: int = 0) -> str:
    start = 0 if position < SHOWN_BYTES // 2 or len(line) <= SHOWN_BYTES else position - 200
    return line[start : start + SHOWN_BYTES].decode(errors="ignore")


def _blocks(pieces: Iterator[bytes]) -> Iterator[tuple[bytes, bool]]:
    """Yields runs of whole lines without the last line end, or overlapping parts of a huge line."""
    rest = b""
    for piece in pieces:
        rest += piece
        if b"\n" in piece:
            block, _, rest = rest.rpartition(b"\n")
            yield _normalised(block), True
        elif len(rest) > _LONGEST_LINE:
            yield rest, False
            rest = rest[-_OVERLAP:]
    if rest:
        yield _normalised(rest), True


def _normalised(block: bytes) -> bytes:
    if b"\r" in block:
        block = block.replace(b"\r\n", b"\n").removesuffix(b"\r")
    # RE2 matches nothing across a byte that is not UTF-8.
    return block if block.isascii() else block.decode(errors="replace").encode()
