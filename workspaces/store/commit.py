"""Turns a layer over the head into the rows of the next revision."""

import time

from workspaces.store.layer import Layer
from workspaces.store.revisions import Author, Revision, insert_revision
from workspaces.store.schema import FOREVER

RECORDED_CONFLICTS = 1000


def write_revision(layer: Layer, author: Author, conflicts: list[bytes]) -> Revision:
    """The caller holds the write lock, and the layer's base is the head."""
    layer.check_room()
    db, head = layer.base.db, layer.base.revision
    number = head.number + 1
    layer.base.pins.pin(number)  # It is pinned before anyone can see it, and so expire it.
    living = [node for node in layer.nodes.values() if node.links]
    fresh = (node.ino for node in living if node.ino < 0)
    assigned = {ino: stored for stored, ino in enumerate(fresh, head.next_ino)}

    db.many(
        f"UPDATE inodes SET died = ? WHERE ino = ? AND died = {FOREVER}",
        ((number, ino) for ino in layer.nodes if ino > 0),
    )
    db.many(
        f"INSERT INTO inodes VALUES (?, {FOREVER}, ?, ?, ?, ?, ?, ?, ?)",
        ((assigned.get(node.ino, node.ino), number, *node[1:]) for node in living),
    )
    db.many(
        f"UPDATE entries SET died = ? WHERE parent = ? AND name = ? AND died = {FOREVER}",
        ((number, d, name) for d, names in layer.entries.items() if d > 0 for name in names),
    )
    db.many(
        f"INSERT INTO entries VALUES (?, ?, {FOREVER}, ?, ?)",
        (
            (assigned.get(directory, directory), name, number, assigned.get(ino, ino))
            for directory, names in layer.entries.items()
            for name, ino in names.items()
            if ino
        ),
    )
    revision = Revision(
        number=number,
        time_ns=time.time_ns(),
        size=layer.size,
        entries=layer.entry_count,
        next_ino=head.next_ino + len(assigned),
        author=author,
        conflicts=tuple(conflicts[:RECORDED_CONFLICTS]),
    )
    insert_revision(db, revision)
    return revision
