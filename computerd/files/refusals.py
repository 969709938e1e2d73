"""What the store would not take of a container's changes: those in mounts, and those too large."""

from primitives import paths
from primitives.errors import DeskhandError
from workspaces.store import Store, Tree
from workspaces.store.diff import Change
from workspaces.store.layer import Layer
from workspaces.store.merge import merge, split_by_mounts
from workspaces.store.nodes import Node


def _moved_into(refused: list[Change], kept: list[Change]) -> list[Change]:
    """Finds the deletions that are the other half of a refused move, and would lose its files."""

    def identity(path: bytes, node: Node) -> tuple[bytes, bytes]:
        return node.data, b"" if node.size else paths.split(path)[1]

    arrived = {identity(c.path, c.new) for c in refused if c.new and not c.new.is_dir}
    deleted = [change for change in kept if change.new is None] if arrived else []
    moved = {
        c.path for c in deleted if c.old and not c.old.is_dir and identity(c.path, c.old) in arrived
    }
    moved |= {above for path in moved for above in paths.ancestors(path)}
    return [change for change in deleted if change.path in moved]


def split_refused(store: Store, changes: list[Change]) -> tuple[list[Change], list[Change]]:
    """Returns the changes to keep, and those that a mount refuses."""
    store.learn_mounts()
    kept, refused = split_by_mounts(store.limits.mounts, changes)
    if undone := _moved_into(refused, kept):
        refused = sorted(refused + undone, key=lambda change: paths.parts(change.path))
        staying = {change.path for change in undone}
        kept = [change for change in kept if change.path not in staying]
    return kept, refused


def exceeded_limit(store: Store, changes: list[Change], source: Tree) -> DeskhandError | None:
    """Returns the error that a commit would meet. It needs only sizes, so files may be unread."""
    layer, changes = Layer(store.tree()), split_refused(store, changes)[0]
    try:
        for path, _, new in changes:
            layer.limits.check_file(new.size if new else 0, path)
        merge(layer, changes, source)
        layer.check_room()
    except DeskhandError as error:
        return error
    return None
