"""The paths at which two trees differ, found at a cost that follows what changed."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from primitives import paths
from primitives.errors import DeskhandError
from workspaces.store.database import Database
from workspaces.store.layer import Layer
from workspaces.store.nodes import Node, identical
from workspaces.store.revisions import RevisionTree
from workspaces.store.schema import FOREVER
from workspaces.store.tree import Tree

# Hints give, for each directory, the names that may differ or lead to a difference.
Hints = defaultdict[int, set[bytes]]

# It is given a directory and the names in it before their paths are made, and may refuse them.
Admit = Callable[["Change", list[bytes]], None]


class Change(NamedTuple):
    path: bytes
    old: Node | None
    new: Node | None

    @property
    def keeps_directory(self) -> bool:
        return bool(self.old and self.new and self.old.is_dir and self.new.is_dir)

    @property
    def is_directory_time(self) -> bool:
        """Says whether this is only the side effect of some change inside a directory."""
        return bool(
            self.keeps_directory and self.old and self.new and self.old.mode == self.new.mode
        )


def diff_revisions(old: RevisionTree, new: RevisionTree, within: bytes = b"") -> list[Change]:
    return list(changes_between(old, new, within))


def entries_written(db: Database, after: int, up_to: int, limit: int = -1) -> list[tuple[Any, ...]]:
    """Lists the directory and name of each entry that was made or removed in those revisions."""
    return db.rows(
        "SELECT parent, name FROM entries WHERE born > ?1 AND born <= ?2 UNION ALL "
        f"SELECT parent, name FROM entries WHERE died > ?1 AND died <= ?2 AND died < {FOREVER} "
        "LIMIT ?3",
        (after, up_to, limit),
    )


def changes_between(old: RevisionTree, new: RevisionTree, within: bytes) -> Iterator[Change]:
    span = sorted((old.number, new.number))
    slots = entries_written(new.db, *span)
    # An inode newer than both ends of the span is reached through its new entry.
    inodes = new.db.rows(
        "SELECT ino FROM inodes WHERE born > ? AND born <= ? AND +ino < ?",
        (*span, min(old.revision.next_ino, new.revision.next_ino)),
    )
    hints: Hints = defaultdict(set)
    _add_hints(hints, new, slots, (ino for (ino,) in inodes))
    return compare(old, new, hints, within=within)


def diff_trees(old: RevisionTree, new: RevisionTree, within: bytes = b"") -> list[Change]:
    """They may be of two stores, and every path is then compared."""
    if old.db is new.db:
        return diff_revisions(old, new, within)
    return list(compare(old, new, None, within=within))


def diff_layers(old: Layer, new: Layer, admit: Admit | None = None) -> list[Change]:
    """Both must lie over the same revision."""
    hints: Hints = defaultdict(set)
    for layer in (old, new):
        slots = ((d, name) for d, names in layer.entries.items() for name in names)
        _add_hints(hints, layer, slots, (ino for ino in layer.nodes if ino > 0))
    return list(compare(old, new, hints, admit))


def _add_hints(
    hints: Hints, tree: Tree, slots: Iterable[tuple[int, bytes]], inodes: Iterable[int]
) -> None:
    todo = set(inodes)
    for directory, name in slots:
        hints[directory].add(name)
        todo.add(directory)
    seen = set(todo)
    while todo:
        for directory, name in tree.parents(todo.pop()):
            hints[directory].add(name)
            if directory not in seen:
                seen.add(directory)
                todo.add(directory)


def compare(
    old: Tree, new: Tree, hints: Hints | None, admit: Admit | None = None, within: bytes = b""
) -> Iterator[Change]:
    """Parents come before their contents, and a whole subtree is listed path by path."""
    todo = [Change(within, old.get(within), new.get(within))]
    entered: set[int] = set()
    while todo:
        change = path, a, b = todo.pop()
        if not identical(a, b):
            yield change
        before = a.ino if a and a.is_dir else None
        after = b.ino if b and b.is_dir else None
        if after is not None:
            if after in entered:
                raise DeskhandError("ELOOP", "One directory is in two places.", path)
            entered.add(after)
        pairs: Iterable[tuple[bytes, Node | None, Node | None]]
        if hints is not None and before is not None and before == after:
            pairs = ((n, old.child(before, n), new.child(before, n)) for n in hints.get(before, ()))
        else:
            was = dict(old.children(before)) if before else {}
            now = dict(new.children(after)) if after else {}
            pairs = ((name, was.get(name), now.get(name)) for name in was.keys() | now.keys())
        if admit and (pairs := list(pairs)):
            admit(change, [name for name, _, _ in pairs])
        todo.extend(
            sorted(
                (
                    Change(paths.join(path, name), x, y)
                    for name, x, y in pairs
                    if x is not y or (x and x.is_dir)
                ),
                reverse=True,
            )
        )


def no_changes() -> dict[str, int]:
    return {"added": 0, "modified": 0, "deleted": 0}


def significant(changes: list[Change]) -> Iterator[Change]:
    """Yields files and links, as git does, and any directory that nothing below accounts for."""
    occupied = {paths.split(change.path)[0] for change in changes if change.path}
    for change in changes:
        is_implied = not (change.old and change.new) and change.path in occupied
        if not is_implied and not change.is_directory_time:
            yield change


def changed_paths(changes: list[Change]) -> list[bytes]:
    return [change.path for change in significant(changes)]


def count_changes(changes: list[Change]) -> dict[str, int]:
    counts = no_changes()
    for _, old, new in significant(changes):
        counts["modified" if old and new else "added" if new else "deleted"] += 1
    return counts
