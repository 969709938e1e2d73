"""The paths that were written after a revision, for a client that keeps a copy of the tree.

A diff would miss a path that changed and changed back, which the client may have seen in between.
It would also list all that lies in a directory that was only moved.
"""

from typing import NamedTuple

from primitives import paths
from workspaces.store.diff import entries_written
from workspaces.store.nodes import ROOT, Node
from workspaces.store.revisions import RevisionTree, select_revisions


class Touched(NamedTuple):
    path: bytes
    node: Node | None
    is_replaced: bool  # The name was made, removed or moved, so all below it may differ too.


def touched_since(tree: RevisionTree, since: int, limit: int) -> list[Touched] | None:
    """Parents come first. Returns None if there are over `limit`, or `since` is not kept."""
    span = since, tree.number, limit + 1
    slots = entries_written(tree.db, *span)
    inodes = tree.db.rows("SELECT ino FROM inodes WHERE born > ? AND born <= ? LIMIT ?", span)
    # This is asked last, because rows go only after their revision has.
    is_kept = since <= tree.number and select_revisions(tree.db, "WHERE number = ?", (since,))
    if not is_kept or max(len(slots), len(inodes)) > limit:
        return None
    inos = {row[0] for row in (*slots, *inodes)}
    places = {ino: [b""] if ino == ROOT else list(tree.paths_of(ino)) for ino in inos}
    found = {
        path: Touched(path, tree.node(ino), False) for (ino,) in inodes for path in places[ino]
    }
    for directory, name in slots:
        for path in (paths.join(above, name) for above in places[directory]):
            found[path] = Touched(path, tree.child(directory, name), True)
    return [found[path] for path in sorted(found)]
