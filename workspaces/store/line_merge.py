"""Three-way merges of lines, as git makes them."""

from typing import NamedTuple

from workspaces.store.git_diff import Purpose, compare, is_binary
from workspaces.store.lines import Change, with_ends

Lines = list[bytes]
_MOST_LINES = 500_000
_NEAR = 3  # Conflicts with no more lines than this between them become one.


class _Part(NamedTuple):
    ours: Lines
    theirs: Lines | None = None  # Only a conflict has them.
    is_shared: bool = False


def _version(base: Lines, side: Lines, changes: list[Change], start: int, stop: int) -> Lines:
    if not changes:
        return base[start:stop]
    first, last = changes[0], changes[-1]
    return side[first.new.start - first.old.start + start : last.new.stop + stop - last.old.stop]


def _narrowed(ours: Lines, theirs: Lines) -> list[_Part]:
    parts, at = [], 0
    for old, new in compare(ours, theirs, "merge"):
        parts.append(_Part(ours[at : old.start], is_shared=True))
        parts.append(_Part(ours[old.start : old.stop], theirs[new.start : new.stop]))
        at = old.stop
    return [*parts, _Part(ours[at:], is_shared=True)]


def _parts(base: Lines, ours: Lines, theirs: Lines, purpose: Purpose) -> list[_Part]:
    todo = [
        (c, side)
        for side, lines in enumerate((ours, theirs))
        for c in compare(base, lines, purpose)
    ]
    todo.sort(key=lambda found: found[0].old.start, reverse=True)
    parts, stop = [], 0
    while todo:
        start, group = todo[-1][0].old.start, (list[Change](), list[Change]())
        parts.append(_Part(base[stop:start], is_shared=True))
        stop = start
        while todo and todo[-1][0].old.start <= stop:
            change, side = todo.pop()
            group[side].append(change)
            stop = max(stop, change.old.stop)
        left = _version(base, ours, group[0], start, stop)
        right = _version(base, theirs, group[1], start, stop)
        if not all(group):
            parts.append(_Part(left if group[0] else right))
        elif left == right:
            is_one_edit = [c.old for c in group[0]] == [c.old for c in group[1]]
            parts.append(_Part(left, is_shared=is_one_edit))
        else:
            parts += _narrowed(left, right)
    return [*parts, _Part(base[stop:], is_shared=True)]


def _joined(parts: list[_Part]) -> list[_Part]:
    result: list[_Part] = []
    for part in parts:
        if result and part.is_shared and result[-1].is_shared:
            part = _Part(result.pop().ours + part.ours, is_shared=True)
        elif part.theirs is not None and len(result) > 1:
            before, gap = result[-2:]
            if before.theirs is not None and gap.is_shared and len(gap.ours) <= _NEAR:
                ours = before.ours + gap.ours + part.ours
                part = _Part(ours, before.theirs + gap.ours + part.theirs)
                del result[-2:]
        result.append(part)
    return result


def merge_lines(
    base: bytes,
    ours: bytes,
    theirs: bytes,
    labels: tuple[bytes, bytes],
    favour: str,
    width: int = 7,
) -> tuple[bytes, bool]:
    """Returns the result and whether it is free of conflicts. `favour` may name a side."""
    versions = [with_ends(data) for data in (base, ours, theirs)]
    is_dos = base and all(lines[0].endswith(b"\r\n") for lines in versions if lines)
    end = b"\r\n" if is_dos else b"\n"

    def ended(lines: Lines) -> Lines:
        return [*lines, end] if lines and not lines[-1].endswith(b"\n") else lines

    result, is_clean = Lines(), True
    for part in _joined(_parts(versions[0], versions[1], versions[2], "merge")):
        if part.theirs is None or favour == "ours":
            result += part.ours
        elif favour == "theirs":
            result += part.theirs
        else:
            is_clean = False
            result += [b"<" * width, b" ", labels[0], end, *ended(part.ours), b"=" * width, end]
            result += [*ended(part.theirs), b">" * width, b" ", labels[1], end]
    return b"".join(result), is_clean


def merge_cleanly(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """Returns what `git merge-file` would, or None where that has a conflict or refuses."""
    versions = base, ours, theirs
    if any(is_binary(data) or data.count(b"\n") > _MOST_LINES for data in versions):
        return None
    parts = _parts(with_ends(base), with_ends(ours), with_ends(theirs), "merge-file")
    if any(part.theirs is not None for part in parts):
        return None
    return b"".join(line for part in parts for line in part.ours)
