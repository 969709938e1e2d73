"""Loading mounts on first use, and telling running work of them."""

from primitives import paths
from primitives.errors import DeskhandError
from workspaces import hooks
from workspaces.models import Workspace
from workspaces.store import RevisionTree, mounts
from workspaces.stores import open_store


def announce(workspace: Workspace, read_only: str | None = None) -> None:
    """Lists the mounts in a file beside the store, where running work finds them at its next commit
    and so need not restart. The path `read_only` is so until the next call."""
    with open_store(workspace) as store, store.db.transaction():
        # The row is read under the store's lock, so the last to announce has the newest.
        workspace.refresh_from_db(fields=["mounted", "unloaded"])
        mounts.announce(store.db.path, workspace.mounted | ({read_only: None} if read_only else {}))


def load_all(actor: str, workspace: Workspace) -> None:
    """Loads every mount, for work that may touch any path. It makes no query if all are loaded."""
    for path in list(workspace.unloaded):
        hooks.mounts.load(actor, workspace, path)


def load_for(actor: str, workspace: Workspace, *used: bytes, below: bool = True) -> None:
    """Loads the mounts that these paths lead into and, with `below`, those under them."""
    done: set[str] = set()
    # The paths are resolved again after each load, since a link in one mount may lead into another.
    while waiting := [path for path in workspace.unloaded if path not in done]:
        with open_store(workspace) as store:
            reached = [_reached(store.tree(), path) for path in used]
        needed = (
            top
            for top in waiting
            for path in reached
            if paths.is_within(path, paths.raw(top))
            or (below and paths.is_within(paths.raw(top), path))
        )
        if (top := next(needed, None)) is None:
            return
        hooks.mounts.load(actor, workspace, top)
        done.add(top)


def _reached(tree: RevisionTree, path: bytes) -> bytes:
    try:
        return tree.resolve(path).path
    except DeskhandError as error:
        return error.path or path
