"""The changes between two sets of files, and the renames among them.

dulwich's `RenameDetector` needs stored trees, reports copies, and does not favour equal base names.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from isolates.shell.codec import raw
from isolates.shell.git.names import in_byte_order
from isolates.shell.git.object_store import ObjectStore
from isolates.shell.git.objects import FileMap, Id, Item, is_regular
from isolates.shell.git.pathspec import Pathspec
from workspaces.store.git_diff import is_binary

_SPAN = re.compile(rb"[^\n]{0,63}\n|[^\n]{64}")
_MOST_PAIRS = 1000 * 1000


class Change(NamedTuple):
    path: str
    old: Item | None
    new: Item | None
    source: str = ""  # It is the old path of a renamed file.
    similarity: int = 0
    is_unmerged: bool = False

    @property
    def letter(self) -> str:
        if self.is_unmerged or self.source:
            return "R" if self.source else "U"
        if not (self.old and self.new):
            return "D" if self.old else "A"
        return "M" if self.old[0] >> 12 == self.new[0] >> 12 else "T"


def compare(old: FileMap, new: FileMap) -> list[Change]:
    paths = () if old == new else in_byte_order({path for path, _ in old.items() ^ new.items()})
    return [Change(path, old.get(path), new.get(path)) for path in paths]


def between(objects: ObjectStore, old: Id | None, new: Id, spec: Pathspec) -> list[Change]:
    """Compares two commits. None stands for an empty one."""
    sides = objects.differing(objects.tree_of(old), objects.tree_of(new), spec.may_reach)
    return compare(*map(spec.select, sides))


def _base(path: str) -> str:
    return path.rpartition("/")[2]


def _scorer(read: Callable[[Id], bytes]) -> Callable[[Item, Item], float]:
    @cache
    def spans(oid: Id) -> tuple[int, Counter[bytes]]:
        data = read(oid)
        return len(data), Counter(
            _SPAN.findall(data if is_binary(data) else data.replace(b"\r\n", b"\n"))
        )

    def score(old: Item, new: Item) -> float:
        """Returns the share of the larger file that both have, in per cent."""
        if not (is_regular(old) and is_regular(new)):
            return 0
        (old_size, before), (new_size, after) = spans(old[1]), spans(new[1])
        shared = sum(len(s) * min(before[s], after[s]) for s in before.keys() & after.keys())
        return 100 * shared / max(old_size, new_size, 1)

    return score


def with_renames(
    changes: list[Change], read: Callable[[Id], bytes], least: int = 50
) -> list[Change]:
    gone = {c.path: c.old for c in changes if c.old and not c.new}
    new = {c.path: c.new for c in changes if c.new and not c.old}
    if not (gone and new):
        return changes
    renames: dict[str, Change] = {}

    def pair(source: str, path: str, similarity: float) -> None:
        if source in gone and path in new:
            renames[path] = Change(path, gone.pop(source), new.pop(path), source, int(similarity))

    same = defaultdict(list)
    for source, item in gone.items():
        same[item[0] >> 12, item[1]].append(source)
    for path, item in list(new.items()):
        if sources := [source for source in same[item[0] >> 12, item[1]] if source in gone]:
            pair(next((s for s in sources if _base(s) == _base(path)), sources[0]), path, 100)
    score = _scorer(read)
    names = Counter(map(_base, gone)), Counter(map(_base, new))
    namesakes = {_base(source): source for source in gone}
    for path in [path for path in new if names[0][_base(path)] == names[1][_base(path)] == 1]:
        source = namesakes[_base(path)]
        if (similarity := score(gone[source], new[path])) >= (least + 100) / 2:
            pair(source, path, similarity)
    if len(gone) * len(new) <= _MOST_PAIRS:
        scored = ((score(gone[s], new[p]), s, p) for p in new for s in gone)
        likely = [found for found in scored if found[0] >= least]
        likely.sort(key=lambda found: (-found[0], _base(found[1]) != _base(found[2])))
        for similarity, source, path in likely:
            pair(source, path, similarity)
    used = {rename.source for rename in renames.values()}
    kept = (renames.get(change.path, change) for change in changes if change.path not in used)
    return sorted(kept, key=lambda change: raw(change.path))
