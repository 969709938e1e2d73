"""Which lines differ between two files: Myers' algorithm, with ties broken as GNU diff does.

difflib is no use here: its matches are not the longest, so its hunks are other hunks.
"""

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

_FAR = 1 << 60
_NO_END = b"\n\\ No newline at end of file\n"

Flags = list[bool]  # They mark the changed lines. One more False follows the last.
BestEnd = Callable[[int, int, int], int]  # It takes a run's earliest end, latest end and size.


class Change(NamedTuple):
    old: range
    new: range


def _middle(
    a: list[int], b: list[int], x0: int, x1: int, y0: int, y1: int, effort: int
) -> tuple[int, int, int]:
    """Searches from both ends for a point on a shortest path, and returns it with the effort that
    is left. If none is left, the point means nothing."""
    lowest, highest = x0 - y1, x1 - y0
    ahead, behind = {x0 - y0: x0}, {x1 - y1: x1}
    is_odd = (x0 - y0 - x1 + y1) & 1
    a_low = a_high = x0 - y0
    b_low = b_high = x1 - y1
    while effort > 0:
        effort -= a_high - a_low + 2
        a_low, a_high = (
            a_low + (-1 if a_low > lowest else 1),
            a_high + (1 if a_high < highest else -1),
        )
        for diagonal in range(a_high, a_low - 1, -2):
            x = max(ahead.get(diagonal - 1, -2) + 1, ahead.get(diagonal + 1, -1))
            while x < x1 and x - diagonal < y1 and a[x] == b[x - diagonal]:
                x, effort = x + 1, effort - 1
            ahead[diagonal] = x
            if is_odd and b_low <= diagonal <= b_high and behind[diagonal] <= x:
                return x, x - diagonal, effort
        b_low, b_high = (
            b_low + (-1 if b_low > lowest else 1),
            b_high + (1 if b_high < highest else -1),
        )
        for diagonal in range(b_high, b_low - 1, -2):
            x = min(behind.get(diagonal - 1, _FAR), behind.get(diagonal + 1, _FAR) - 1)
            while x > x0 and x - diagonal > y0 and a[x - 1] == b[x - diagonal - 1]:
                x, effort = x - 1, effort - 1
            behind[diagonal] = x
            if not is_odd and a_low <= diagonal <= a_high and x <= ahead[diagonal]:
                return x, x - diagonal, effort
    return x0, y0, effort


def unmatched(a: list[int], b: list[int], effort: int) -> tuple[list[int], list[int]]:
    removed: list[int] = []
    added: list[int] = []
    todo = [(0, len(a), 0, len(b))]
    while todo:
        x0, x1, y0, y1 = todo.pop()
        while x0 < x1 and y0 < y1 and a[x0] == b[y0]:
            x0, y0 = x0 + 1, y0 + 1
        while x0 < x1 and y0 < y1 and a[x1 - 1] == b[y1 - 1]:
            x1, y1 = x1 - 1, y1 - 1
        if x0 == x1 or y0 == y1 or effort <= 0:
            removed += range(x0, x1)
            added += range(y0, y1)
        else:
            x, y, effort = _middle(a, b, x0, x1, y0, y1, effort)
            todo += [(x0, x, y0, y), (x, x1, y, y1)]
    return removed, added


def _slide(lines: list[int], changed: Flags, other: Flags, best_end: BestEnd | None) -> None:
    """Moves each run of changes to join its neighbours, and else to face a change in the other
    file, and else to `best_end`, or as late as it can."""
    facing, common = set(), 0
    for is_changed in other:
        facing.add(common) if is_changed else (common := common + 1)
    start = end = common = 0

    def up() -> None:
        nonlocal start, end, common
        start, end, common = start - 1, end - 1, common - 1
        changed[start], changed[end] = True, False
        while changed[start - 1]:
            start -= 1

    while end < len(lines):
        if not changed[end]:
            end, common = end + 1, common + 1
            continue
        start, end, size = end, changed.index(False, end), 0
        while size != end - start:
            size = end - start
            while start and lines[start - 1] == lines[end - 1]:
                up()
            earliest, faced = end, end if common in facing else 0
            while end < len(lines) and lines[start] == lines[end]:
                changed[start], changed[end] = False, True
                start, end, common = start + 1, changed.index(False, end), common + 1
                faced = end if common in facing else faced
        if earliest < end:
            best = faced or (best_end(earliest, end, size) if best_end else end)
            while end > best:
                up()


def runs(
    sides: Sequence[list[int]],
    flags: Sequence[Flags],
    best_ends: Sequence[BestEnd | None] = (None, None),
    offset: int = 0,
) -> list[Change]:
    """Turns the marked lines of two files into changes. `offset` is added to each line number."""
    for side in (0, 1):
        _slide(sides[side], flags[side], flags[1 - side], best_ends[side])
    (removed, added), result, x, y = flags, [], 0, 0
    while x < len(sides[0]) or y < len(sides[1]):
        if removed[x] or added[y]:
            x0, y0, x, y = x, y, removed.index(False, x), added.index(False, y)
            result.append(Change(range(offset + x0, offset + x), range(offset + y0, offset + y)))
        x, y = x + 1, y + 1
    return result


def changes(
    old: Sequence[Hashable], new: Sequence[Hashable], context: int = 0, effort: int = _FAR
) -> list[Change]:
    """Lines that both files start or end with are left alone, but for `context` of them. After
    `effort` steps, whatever has not been matched counts as changed."""
    numbers: dict[Hashable, int] = {}
    a, b = ([numbers.setdefault(line, len(numbers)) for line in lines] for lines in (old, new))
    shorter = min(len(a), len(b))
    head = max(next((i for i in range(shorter) if a[i] != b[i]), shorter) - context, 0)
    tail = max(
        next((i for i in range(shorter - head) if a[~i] != b[~i]), shorter - head) - context, 0
    )
    a, b = a[head : len(a) - tail], b[head : len(b) - tail]
    # A line that the other file lacks is certain to be a change, so the search can skip it.
    shared = {*a} & {*b}
    kept = [[i for i, line in enumerate(lines) if line in shared] for lines in (a, b)]
    flags = [[line not in shared for line in lines] + [False] for lines in (a, b)]
    found = unmatched([a[i] for i in kept[0]], [b[i] for i in kept[1]], effort)
    for side in (0, 1):
        for index in found[side]:
            flags[side][kept[side][index]] = True
    return runs((a, b), flags, offset=head)


def with_ends(data: bytes) -> list[bytes]:
    """Splits data into lines that keep their ends. Unlike `splitlines`, it splits only at LF."""
    return re.findall(rb"[^\n]*\n|[^\n]+", data)


def marked(mark: bytes, lines: list[bytes], span: range) -> bytes:
    text = b"".join(mark + line for line in lines[span.start : span.stop])
    return text if text[-1:] in (b"", b"\n") else text + _NO_END


def unified(
    old: list[bytes], new: list[bytes], changes: list[Change], around: int
) -> Iterator[bytes]:
    def span(start: int, stop: int) -> str:
        return str(stop) if stop - start == 1 else f"{start + (stop > start)},{stop - start}"

    hunks: list[list[Change]] = []
    for change in changes:
        is_near = hunks and change.old.start - hunks[-1][-1].old.stop <= 2 * around
        hunks[-1].append(change) if is_near else hunks.append([change])
    for hunk in hunks:
        before, after = min(around, hunk[0].old.start), min(around, len(old) - hunk[-1].old.stop)
        was, now = (
            span(hunk[0][side].start - before, hunk[-1][side].stop + after) for side in (0, 1)
        )
        yield f"@@ -{was} +{now} @@\n".encode()
        at = hunk[0].old.start - before
        for change in hunk:
            yield marked(b" ", old, range(at, change.old.start))
            yield marked(b"-", old, change.old) + marked(b"+", new, change.new)
            at = change.old.stop
        yield marked(b" ", old, range(at, at + after))
