"""Line diffs that make git's choices among equally short answers, as dulwich's do not."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Literal

from workspaces.store.lines import Change, Flags, runs, unmatched

Purpose = Literal["patch", "merge", "merge-file"]
SNIFFED_BYTES = 8000  # git reads as many.
_EFFORT = 3_000_000
_MOST_REPEATS = 64


def is_binary(data: bytes) -> bool:
    return b"\0" in data[:SNIFFED_BYTES]


def _is_lost(kinds: list[int], at: int) -> bool:
    """Tells whether a very common line (2) lies among lines that the other side lacks (0)."""
    lacking = common = 0
    for run in (kinds[max(at - 100, 0) : at][::-1], kinds[at + 1 : at + 101]):
        run = run[: run.index(1)] if 1 in run else run
        if 0 not in run:
            return False
        lacking, common = lacking + run.count(0), common + run.count(2) + 1
    return common * 3 < lacking


def _myers(a: list[int], b: list[int]) -> tuple[Flags, Flags]:
    shorter = min(len(a), len(b))
    head = next((i for i in range(shorter) if a[i] != b[i]), shorter)
    tail = next((i for i in range(shorter - head) if a[~i] != b[~i]), shorter - head)
    flags, kept = ([False] * (len(a) + 1), [False] * (len(b) + 1)), (list[int](), list[int]())
    for side, (lines, counts) in enumerate(((a, Counter(b)), (b, Counter(a)))):
        many = min(1 << (len(lines).bit_length() + 1) // 2, 1024)
        middle = lines[head : len(lines) - tail]
        kinds = [(counts[line] > 0) + (counts[line] >= many) for line in middle]
        for at, kind in enumerate(kinds):
            if kind == 1 or (kind == 2 and not _is_lost(kinds, at)):
                kept[side].append(head + at)
            else:
                flags[side][head + at] = True
    found = unmatched([a[i] for i in kept[0]], [b[i] for i in kept[1]], _EFFORT)
    for side in (0, 1):
        for at in found[side]:
            flags[side][kept[side][at]] = True
    return flags


def _rarest_run(a: list[int], b: list[int], old: range, new: range) -> Change | None:
    positions = defaultdict(list)
    for x in old:
        positions[a[x]].append(x)
    best, rarity, y = None, _MOST_REPEATS + 1, new.start
    while y < new.stop:
        following, reached = y + 1, 0
        starts = positions.get(b[y], [])
        for x in starts if len(starts) <= rarity else ():
            if x < reached:
                continue
            x0, y0, x1, y1 = x, y, x + 1, y + 1
            while x0 > old.start and y0 > new.start and a[x0 - 1] == b[y0 - 1]:
                x0, y0 = x0 - 1, y0 - 1
            while x1 < old.stop and y1 < new.stop and a[x1] == b[y1]:
                x1, y1 = x1 + 1, y1 + 1
            count = min(len(positions[line]) for line in a[x0:x1])
            if count < rarity or (len(best.old) if best else 1) < x1 - x0:
                best, rarity = Change(range(x0, x1), range(y0, y1)), count
            following, reached = max(following, y1), x1
        y = following
    return best if rarity <= _MOST_REPEATS else None


def _histogram(a: list[int], b: list[int]) -> tuple[Flags, Flags]:
    flags = [False] * (len(a) + 1), [False] * (len(b) + 1)
    todo = [(range(len(a)), range(len(b)))]
    while todo:
        old, new = todo.pop()
        if run := _rarest_run(a, b, old, new):
            todo.append((range(old.start, run.old.start), range(new.start, run.new.start)))
            todo.append((range(run.old.stop, old.stop), range(run.new.stop, new.stop)))
            continue
        first, second = _myers(a[old.start : old.stop], b[new.start : new.stop])
        flags[0][old.start : old.stop], flags[1][new.start : new.stop] = first[:-1], second[:-1]
    return flags


def _indent(line: bytes) -> int:
    """Returns -1 for a blank line."""
    if not (rest := line.lstrip()):
        return -1
    return min(len(line[: len(line) - len(rest)].translate(None, b"\r\f\v").expandtabs()), 200)


def _nearest_indent(lines: Sequence[bytes], positions: range) -> tuple[int, int]:
    """Counts the blank lines, and gives the indent of the first that is not."""
    for blanks, at in enumerate(positions[:20]):
        if (indent := _indent(lines[at])) >= 0:
            return blanks, indent
    return (20, 0) if len(positions) >= 20 else (len(positions), -1)


def _split_cost(lines: Sequence[bytes], at: int) -> tuple[int, int]:
    """Returns the indent and penalty of a hunk's edge before a line. The weights are git's."""
    indent = _indent(lines[at]) if at < len(lines) else -1
    blanks_before, before = _nearest_indent(lines, range(at - 1, -1, -1))
    blanks_after, after = _nearest_indent(lines, range(at + 1, len(lines)))
    blanks_after = blanks_after + 1 if indent < 0 else 0
    blanks, indent = blanks_before + blanks_after, after if indent < 0 else indent
    penalty = (at == 0) + 21 * (at >= len(lines)) - 30 * blanks + 6 * blanks_after
    if indent > before >= 0:
        penalty += 10 if blanks else -4
    elif 0 <= indent < before:
        penalty += 17 if blanks else 24 if after > indent else 23
    return indent, penalty


def _best_end(lines: Sequence[bytes], earliest: int, latest: int, size: int) -> int:
    best, lowest = latest, None
    for end in range(max(earliest, latest - size - 1, latest - 100), latest + 1):
        edges = _split_cost(lines, end), _split_cost(lines, end - size)
        indent, penalty = edges[0][0] + edges[1][0], edges[0][1] + edges[1][1]
        if not lowest or 60 * ((indent > lowest[0]) - (indent < lowest[0])) + penalty <= lowest[1]:
            best, lowest = end, (indent, penalty)
    return best


def compare(old: Sequence[bytes], new: Sequence[bytes], purpose: Purpose = "patch") -> list[Change]:
    """`git merge` uses the histogram algorithm, and `git merge-file` uses Myers'. A patch adds
    the indent heuristic to that."""
    if not (old and new):
        return [Change(range(len(old)), range(len(new)))] if old or new else []
    numbers: dict[bytes, int] = {}
    a, b = ([numbers.setdefault(line, len(numbers)) for line in lines] for lines in (old, new))
    if purpose != "patch":
        return runs((a, b), (_histogram if purpose == "merge" else _myers)(a, b))
    return runs((a, b), _myers(a, b), (partial(_best_end, old), partial(_best_end, new)))
