"""The combined diff of a merge: only the hunks that differ from every parent."""

from collections.abc import Iterator

from isolates.shell.git.linediff import HEADING, compare
from workspaces.store.lines import with_ends

Row = tuple[bytes, set[int]]  # A line, and the parents that it is not in, or was lost from.


def _coalesced(lost: list[Row], lines: list[bytes], parent: int) -> list[Row]:
    result, at = list[Row](), 0
    for old, new in compare([line for line, _ in lost], lines):
        result += [(line, parents | {parent}) for line, parents in lost[at : old.start]]
        result += lost[old.start : old.stop] + [(lines[y], {parent}) for y in new]
        at = old.stop
    return result + [(line, parents | {parent}) for line, parents in lost[at:]]


def _groups(places: list[int], gap: int) -> list[list[int]]:
    groups: list[list[int]] = []
    for at in places:
        groups[-1].append(at) if groups and at - groups[-1][-1] <= gap else groups.append([at])
    return groups


def hunks(parents: list[bytes], result: bytes, around: int) -> Iterator[bytes]:
    lines, everyone = with_ends(result), set(range(len(parents)))
    new: list[set[int]] = [set() for _ in range(len(lines) + 1)]
    lost: list[list[Row]] = [[] for _ in new]  # Before each line, and before the end.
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
        places = [b"-%d,%d" % (length(p, range(span.start)) + 1, length(p, span)) for p in everyone]
        places.append(b"+%d,%d" % (span.start + 1, min(span.stop, len(lines)) - span.start))
        headings = [b"", *filter(HEADING.match, lines[searched : span.start])]
        heading, searched = headings[-1][:40].rstrip()[:-1], span.stop  # Git drops the last too.
        yield b" ".join([fence, *places, fence, *[heading] * bool(heading)]) + b"\n"
        for at in span:
            yield from (marked(b"-", *row) for row in lost[at])
            if at < len(lines):
                yield marked(b"+", lines[at], new[at])
