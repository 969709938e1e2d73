"""Finding lines in a file, in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import re2

from workspaces.store import text
from workspaces.store.globs import compile_regex
from workspaces.store.nodes import FILE
from workspaces.store.schema import CHUNK_BYTES
from workspaces.store.tree import Entry, Tree

SHOWN_BYTES = 2000
_LONGEST_LINE = 4 << 20
_OVERLAP = 64 << 10
_BATCH = 32


@dataclass
class Match:
    line: int
    text: str
    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)


def compile_query(query: bytes, *, regex: bool, ignore_case: bool) -> Any:
    pattern = query if regex else re2.escape(query)
    compile_regex(pattern, "The query (RE2 syntax)")  # So that an error quotes only the query.
    return compile_regex(b"(?m)" + pattern, "The query (RE2 syntax)", ignore_case=ignore_case)


def sift(tree: Tree, entries: Iterator[Entry], test: Callable[[bytes], object]) -> Iterator[Entry]:
    """The files, without those small ones whose contents fail the test. Taking them in batches
    costs a fraction of what searching each would."""
    files = (entry for entry in entries if entry.node.kind == FILE)
    while batch := list(_batch(files)):
        small = [entry.node.data for entry in batch if entry.node.size <= CHUNK_BYTES]
        failed = {digest for digest, data in tree.chunks.several(small).items() if not test(data)}
        yield from (entry for entry in batch if entry.node.data not in failed)


def _batch(files: Iterator[Entry]) -> Iterator[Entry]:
    """It ends at a large file, so that a caller's deadline is looked at after each."""
    for entry in islice(files, _BATCH):
        yield entry
        if entry.node.size > CHUNK_BYTES:
            return


def may_match(query: Any, data: bytes) -> bool:
    """False only for plain UTF-8, which `grep_file` would search as it is."""
    if b"\r" in data or b"\0" in data or _is_anchored(query):
        return True
    if not data.isascii():
        try:
            if data.decode().startswith("\ufeff"):
                return True
        except UnicodeDecodeError:
            return True
    return query.search(data) is not None


def _is_anchored(query: Any) -> bool:
    """To the text's ends, so it would only match a block's first or last line."""
    return b"\\A" in query.pattern or b"\\z" in query.pattern


def grep_file(
    tree: Tree, entry: Entry, query: Any, context: int = 0, first_line: int = 1
) -> Iterator[Match]:
    """The matching lines of a text file. Binary files have none."""
    if entry.node.kind != FILE:
        return
    every_line = _is_anchored(query)
    recent: deque[bytes] = deque(maxlen=context)
    waiting: deque[Match] = deque()
    number, matched = 1, first_line - 1
    for block, whole in _blocks(text.as_utf8(tree.read(entry.node))):
        following = number + block.count(b"\n") + 1
        if following <= first_line or not (waiting or every_line or query.search(block)):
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
                waiting.append(Match(number, _shown(line, found.start()), before))
            while waiting and len(waiting[0].after) >= context:
                yield waiting.popleft()
            if whole:
                recent.append(line[:SHOWN_BYTES])
                number += 1
    yield from waiting


def _shown(line: bytes, position: int = 0) -> str:
    start = 0 if position < SHOWN_BYTES // 2 or len(line) <= SHOWN_BYTES else position - 200
    return line[start : start + SHOWN_BYTES].decode(errors="ignore")


def _blocks(pieces: Iterator[bytes]) -> Iterator[tuple[bytes, bool]]:
    """Runs of whole lines without the last line end, or overlapping parts of a huge line."""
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
    if block.isascii():
        return block
    try:
        block.decode()
    except UnicodeDecodeError:
        return "\n".join(map(text.decode_line, block.split(b"\n"))).encode()
    return block
