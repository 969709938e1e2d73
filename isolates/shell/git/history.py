"""Walks over commits."""

import heapq
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from isolates.shell.git.object_store import ObjectStore
from isolates.shell.git.objects import Id

_SLOP = 6  # A walk goes this many commits past its apparent end, in case a clock was wrong.


def walk(
    objects: ObjectStore, tips: Iterable[Id], parents: Callable[[Id], list[Id]] | None = None
) -> Iterator[Id]:
    """Yields the newest first. git shows commits of the same second in the order that it met them,
    whereas dulwich's `Walker` sorts them by id."""
    queue, seen, numbers = list[tuple[int, int, Id]](), set[Id](), itertools.count()
    while True:
        for oid in tips:
            if oid not in seen:
                seen.add(oid)
                heapq.heappush(queue, (-objects.header(oid).time, next(numbers), oid))
        if not queue:
            return
        yield (oid := heapq.heappop(queue)[2])
        tips = parents(oid) if parents else objects.header(oid).parents


def between(objects: ObjectStore, tips: list[Id], stops: list[Id]) -> set[Id]:
    """Returns the commits that the tips reach and the stops do not. dulwich's `Walker` would parse
    each one whole."""
    hidden, walked, waiting = set(stops), set[Id](), {*tips} - {*stops}
    slop, oldest = _SLOP, 1 << 62
    for oid in walk(objects, stops + tips):
        walked.add(oid)
        waiting.discard(oid)
        _, parents, time = objects.header(oid)
        if oid not in hidden:
            waiting |= {*parents} - walked - hidden
            oldest = min(oldest, time)
        todo = list(parents) if oid in hidden else []
        while todo:
            if (below := todo.pop()) not in hidden:
                hidden.add(below)
                waiting.discard(below)
                todo += objects.header(below).parents if below in walked else []
        slop = _SLOP if waiting or time >= oldest else slop - 1
        if not slop:
            break
    return walked - hidden


def boundary(objects: ObjectStore, commits: set[Id]) -> set[Id]:
    return {parent for oid in commits for parent in objects.header(oid).parents} - commits


def is_ancestor(objects: ObjectStore, old: Id, new: Id) -> bool:
    """dulwich's `can_fast_forward` is wrong where a commit is dated before its parent."""
    return not between(objects, [old], [new])


def merge_bases(objects: ObjectStore, ours: list[Id], theirs: Id) -> list[Id]:
    """Returns the newest first. dulwich's `find_merge_base` may include a base's ancestors."""
    only_theirs = between(objects, [theirs], ours)
    if theirs not in only_theirs:
        return [theirs]
    edge = boundary(objects, only_theirs)
    best = [oid for oid in sorted(edge) if between(objects, [oid], sorted(edge - {oid}))]
    return sorted(best, key=lambda oid: -objects.commit(oid).commit_time)


def topological(objects: ObjectStore, commits: list[Id]) -> list[Id]:
    """Puts children first, and keeps each line of history together as git does."""
    children = Counter(parent for oid in commits for parent in objects.commit(oid).parents)
    stack, known, result = [oid for oid in commits[::-1] if not children[oid]], set(commits), []
    while stack:
        result.append(oid := stack.pop())
        for parent in objects.commit(oid).parents:
            children[parent] -= 1
            if parent in known and not children[parent]:
                stack.append(parent)
    return result
