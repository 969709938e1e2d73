"""Walks over commits."""

import heapq
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from isolates.shell.git.database import Database

Parents = Callable[[str], list[str]]
_SLOP = 5  # Commits walked past the apparent end, for clocks that were wrong.


class _Queue:
    """Newest first, and else in the order of arrival."""

    def __init__(self, objects: Database) -> None:
        self._objects, self._numbers = objects, itertools.count()
        self.items: list[tuple[int, int, str]] = []

    def push(self, oid: str) -> None:
        time = self._objects.commit(oid).committer.time
        heapq.heappush(self.items, (-time, next(self._numbers), oid))

    def pop(self) -> str:
        return heapq.heappop(self.items)[2]


def walk(objects: Database, tips: Iterable[str], parents: Parents | None = None) -> Iterator[str]:
    queue, seen = _Queue(objects), set()
    while True:
        for oid in tips:
            if oid not in seen:
                seen.add(oid)
                queue.push(oid)
        if not queue.items:
            return
        yield (oid := queue.pop())
        tips = parents(oid) if parents else objects.commit(oid).parents


def between(objects: Database, tips: list[str], stops: list[str]) -> list[str]:
    """What the tips reach and the stops do not."""
    queue, hidden, seen = _Queue(objects), set(stops), dict.fromkeys((*stops, *tips))
    walked: dict[str, None] = {}
    for oid in seen:
        queue.push(oid)
    slop, oldest = _SLOP, 1 << 62
    while queue.items and slop:
        walked[oid := queue.pop()] = None
        commit = objects.commit(oid)
        todo = list(commit.parents) if oid in hidden else []
        while todo:
            if (below := todo.pop()) not in hidden:
                hidden.add(below)
                todo += objects.commit(below).parents if below in walked else []
        for parent in commit.parents:
            if parent not in seen:
                seen[parent] = None
                queue.push(parent)
        if oid not in hidden:
            oldest = min(oldest, commit.committer.time)
        is_open = any(item[2] not in hidden or -item[0] >= oldest for item in queue.items)
        slop = _SLOP if is_open else slop - 1
    return [oid for oid in walked if oid not in hidden]


def is_ancestor(objects: Database, old: str, new: str) -> bool:
    return not between(objects, [old], [new])


def merge_bases(objects: Database, ours: list[str], theirs: str) -> list[str]:
    """Newest first."""
    only_theirs = set(between(objects, [theirs], ours))
    if theirs not in only_theirs:
        return [theirs]
    edge = {parent for oid in only_theirs for parent in objects.commit(oid).parents} - only_theirs
    best = [oid for oid in sorted(edge) if between(objects, [oid], sorted(edge - {oid}))]
    return sorted(best, key=lambda oid: -objects.commit(oid).committer.time)


def topological(objects: Database, commits: list[str]) -> list[str]:
    """Children first, and each line of history kept together."""
    children = Counter(parent for oid in commits for parent in objects.commit(oid).parents)
    stack, known, result = [oid for oid in commits[::-1] if not children[oid]], set(commits), []
    while stack:
        result.append(oid := stack.pop())
        for parent in objects.commit(oid).parents:
            children[parent] -= 1
            if parent in known and not children[parent]:
                stack.append(parent)
    return result
