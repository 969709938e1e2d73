"""Names that differ in a workspace, and are one name on the local disk.

Disks on macOS and Windows ignore case, and some ignore more. Each directory may differ, so it is
tested, but only when a name makes that matter.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache, partial

from deskhand.folders.disk import Folder
from deskhand.folders.trees import Filter, Item, Tree, Untouched, filtered, parent

Fold = Callable[[str], str]  # It gives one spelling for all that mean the same name.
AreSame = Callable[[str, str, str], bool]  # It takes a directory and two names.

_INVISIBLE = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")
# Each has two names that show whether a disk ignores the difference, and a way to remove it.
_DIFFERENCES: dict[tuple[str, str], Fold] = {
    ("a", "a\u200c"): partial(_INVISIBLE.sub, ""),  # HFS+ skips these.
    ("a", "A"): lambda name: name.upper().casefold(),
    ("\u00e9", "e\u0301"): partial(unicodedata.normalize, "NFC"),
    ("a", "a."): lambda name: name.rstrip(". ") or name,  # FAT and Windows drop these.
}


def _folded(folds: Iterable[Fold], name: str) -> str:
    for fold in folds:
        name = fold(name)
    return name


_loosest = partial(_folded, _DIFFERENCES.values())


class Spelling:
    def __init__(self, are_same: AreSame) -> None:
        self._are_same = are_same
        self._folds: dict[str, Fold] = {}
        self._by_differences: dict[tuple[Fold, ...], Fold] = {}

    def _fold_in(self, directory: str) -> Fold:
        if directory not in self._folds:
            ignored = tuple(f for two, f in _DIFFERENCES.items() if self._are_same(directory, *two))
            fold = self._by_differences.setdefault(ignored, partial(_folded, ignored))
            self._folds[directory] = fold
        return self._folds[directory]

    def filter(self, make: Callable[[Fold], Filter]) -> Filter:
        """It leaves out a path under every spelling that the disk takes for it."""
        made = cache(make)

        def leave_out(path: str) -> Untouched | None:
            if (exactly := made(str)(path)) or not made(_loosest)(path):
                return exactly
            return made(self._fold_in(parent(path)))(path)

        return leave_out

    def without_clashes(self, source: Tree, names_in: Callable[[str], set[str]]) -> Tree:
        """Of names that would be one, it keeps the one that is there already, or else the first."""
        alike = defaultdict[tuple[str, str], list[str]](list)
        for path in (path for path, item in source.items() if isinstance(item, Item)):
            directory, _, name = path.rpartition("/")
            alike[directory, _loosest(name)].append(name)
        clashes = {}
        for (directory, _), names in alike.items():
            if len(names) == 1:
                continue
            kept: dict[str, str] = {}
            for name in sorted(names, key=names_in(directory).__contains__, reverse=True):
                if (other := kept.setdefault(self._fold_in(directory)(name), name)) != name:
                    reason = f"This disk cannot tell its name from {other}."
                    clashes[f"{directory}/{name}".lstrip("/")] = Untouched(reason, is_failure=True)
        return filtered(source, clashes.get)


def aliases(folder: Folder, names_in: Callable[[str], set[str]]) -> Filter:
    """It refuses a path that leads to an entry of quite another name, as GIT~1 does on FAT."""
    listed = cache(lambda directory: {*map(_loosest, names_in(directory))})

    def leave_out(path: str) -> Untouched | None:
        directory, _, name = path.rpartition("/")
        if not listed(directory) or _loosest(name) in listed(directory):
            return None
        if isinstance(folder.lstat(path), Item):
            return Untouched("On this disk, that is another file's second name.", is_failure=True)
        return None

    return leave_out
