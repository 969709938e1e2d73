"""The revisions of a workspace or of one path, newest first."""

from collections.abc import Iterator

from primitives import paths
from primitives.errors import DeskhandError
from workspaces.store.diff import changes_between
from workspaces.store.nodes import ROOT, identical
from workspaces.store.revisions import Revision, RevisionTree, select_revisions
from workspaces.store.store import Store

_LAST_ENTRY = """
SELECT max(CASE WHEN died <= ?1 THEN died ELSE born END) FROM entries
WHERE parent = ?2 AND name = ?3 AND born <= ?1
"""
_VERSION = "SELECT born FROM inodes WHERE ino = ?2 AND died > ?1 LIMIT 1"
_UNDOS = """
SELECT number, json_extract(detail, '$.undoes') FROM revisions
WHERE number > ?1 AND number <= ?1 + 20000 AND operation LIKE '%.undo'
AND (SELECT sum(value) FROM json_each(detail, '$.changes')) ORDER BY number DESC
"""
_REVERSALS = "operation IN ('revision.undo', 'exec.undo', 'revision.restore')"


def reversals_after(store: Store, number: int) -> list[Revision]:
    """Lists undos and restores."""
    clause = f"WHERE number > ? AND {_REVERSALS} ORDER BY number"
    return select_revisions(store.db, clause, (number,))


def was_removed_by_reversal(tree: RevisionTree, path: bytes) -> bool:
    """A file that is gone for any other reason may only have been moved."""
    query = f"SELECT 1 FROM revisions WHERE number = ? AND {_REVERSALS}"
    return bool(tree.db.rows(query, (_latest_change(tree, path),)))


def undoing(store: Store, number: int) -> int | None:
    """Finds the last revision that undid this one, and was not undone itself. No index leads there,
    so the search is bounded."""
    undone: dict[int, int] = {}
    for undo, target in store.db.rows(_UNDOS, (number,)):
        if undo not in undone:
            undone.setdefault(target, undo)
    return undone.get(number)


def newest_first(store: Store, path: bytes, number: int) -> Iterator[tuple[Revision, bool]]:
    """Yields each revision that had to be examined, from `number` down, and whether it changed
    anything at or below the path."""
    older = "WHERE number <= ? ORDER BY number DESC LIMIT 1"
    while found := select_revisions(store.db, older, (number,)):
        number = found[0].number - 1
        if not path:
            yield found[0], True
            continue
        try:
            tree = store.tree(found[0].number)
            if (latest := _latest_change(tree, path)) <= tree.revision.since and tree.number:
                # That revision may have been thinned into a later one.
                (following,) = store.revisions_after(latest - 1, 1)
                number = following.number if following.since < latest else latest
                continue
            has_changed = _has_changed(store, tree, path)
        except DeskhandError as error:
            if error.code != "EEXPIRED":
                raise
            has_changed = False
        yield found[0], has_changed
        store.pins.keep_only()


def _latest_change(tree: RevisionTree, path: bytes) -> int:
    """Finds the last revision that can have changed the path. Below a directory, any can."""
    latest, node = -1, tree.node(ROOT)
    for name in paths.parts(path):
        if not node.is_dir:
            return latest
        latest = max(latest, tree.db.value(_LAST_ENTRY, (tree.number, node.ino, name)) or -1)
        if (child := tree.child(node.ino, name)) is None:
            return latest
        node = child
    born: int = tree.db.value(_VERSION, (tree.number, node.ino))
    return tree.number if node.is_dir else max(latest, born)


def _has_changed(store: Store, tree: RevisionTree, path: bytes) -> bool:
    node = tree.get(path)
    try:
        before = store.tree_before(tree.number)
    except DeskhandError as error:
        if error.code != "EEXPIRED":
            raise
        return not (node and node.is_dir)  # Its rows say that it did.
    if not (node and node.is_dir):
        return not identical(before.get(path), node)
    return any(not change.is_directory_time for change in changes_between(before, tree, path))
