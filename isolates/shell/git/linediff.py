"""The hunks of a patch as git writes them, against one parent or several."""

import re
from collections.abc import Iterator

from workspaces.store.git_diff import compare
from workspaces.store.lines import unified, with_ends

Row = tuple[bytes, set[int]]  # It is a line, and the parents that lack it or that it was lost from.
_HEADER = re.compile(rb"@@ -([0-9]+)(,0)?")
_HEADING = re.compile(rb"[A-Za-z_$]")


class Comparison:
    def __init__(self, old: bytes, new: bytes) -> None:
        self.old, self.new = with_ends(old), with_ends(new)
        self.changes = compare(self.old, self.new)
        self.added = sum(len(change.new) for change in self.changes)
        self.removed = sum(len(change.old) for change in self.changes)

    def hunks(self, around: int) -> Iterator[bytes]:
        """git ends each hunk's header with the nearest line above that starts with a word."""
        heading, searched = b"", 0
        for piece in unified(self.old, self.new, self.changes, around):
            if not (header := _HEADER.match(piece)):
                yield piece
                continue
            start = int(header[1]) - (not header[2])  # An empty range names the line before it.
            for line in filter(_HEADING.match, self.old[searched:start]):
                heading = b" " + line[:80].decode(errors="ignore").encode().rstrip()
            searched = start
            yield piece[:-1] + heading + b"\n"


def _coalesced(lost: list[Row], lines: list[bytes], parent: int) -> list[Row]:
    result, at = list[Row](), 0
    for old, new in compare([line for line, _ in lost], lines):
        result += [(line, parents | {parent}) for line, parents in lost[at : old.start]]
        result += lost[old.start : old.stop] + [(lines[y], {parent}) for y in new]
        at = old.stop
    return result + [(line, parents | {parent}) for line, parents in lost[at:]]


def _groups(positions: list[int], gap: int) -> list[list[int]]:
    groups: list[list[int]] = []
    for at in positions:
        groups[-1].append(at) if groups and at - groups[-1][-1] <= gap else groups.append([at])
    return groups


def combined_hunks(parents: list[bytes], result: bytes, around: int) -> Iterator[bytes]:
    """Yields the hunks of a merge that differ from every parent."""
    lines, everyone = with_ends(result), set(range(len(parents)))
    new: list[set[int]] = [set() for _ in range(len(lines) + 1)]
    lost: list[list[Row]] = [[] for _ in new]  # They come before each line, and before the end.
    for parent, old in enumerate(map(with_ends, parents)):
        for was, now in compare(old, lines):
            lost[now.start] = _coalesced(lost[now.start], old[was.start : was.stop], parent)
            for at in now:
                new[at].add(parent)
    wanted = []
    for group in _groups([at for at in range(len(new)) if new[at] or lost[at]], around):
        kinds = {
            frozenset(s) for at in group for s in (new[at], *(row[1] for row in lost[at])) if s
        }
        if len(kinds) > 1 or kinds == {frozenset(everyone)}:
            wanted += group
    shown = {
        near
        for at in wanted
        for near in range(max(at - around, 0), min(at + max(around + bool(new[at]), 1), len(new)))
    }

    def length(parent: int, span: range) -> int:
        kept = sum(parent not in new[at] for at in span if at < len(lines))
        return kept + sum(parent in row[1] for at in span for row in lost[at])

    def marked(sign: bytes, line: bytes, marks: set[int]) -> bytes:
        signs = b"".join(sign if parent in marks else b" " for parent in sorted(everyone))
        return signs + line.removesuffix(b"\n") + b"\n"

    fence, searched = b"@" * (len(parents) + 1), 0
    for group in _groups(sorted(shown), 1):
        span = range(group[0], group[-1] + 1)
        ranges = [b"-%d,%d" % (length(p, range(span.start)) + 1, length(p, span)) for p in everyone]
        ranges.append(b"+%d,%d" % (span.start + 1, min(span.stop, len(lines)) - span.start))
        headings = [b"", *filter(_HEADING.match, lines[searched : span.start])]
        heading, searched = headings[-1][:40].rstrip()[:-1], span.stop  # Git drops the last too.
        yield b" ".join([fence, *ranges, fence, *[heading] * bool(heading)]) + b"\n"
        for at in span:
            yield from (marked(b"-", *row) for row in lost[at])
            if at < len(lines):
                yield marked(b"+", lines[at], new[at])
