"""What this app asks of the one that owns mounts."""

from typing import Protocol

from primitives import paths
from primitives.errors import DeskhandError
from workspaces.access import Actor
from workspaces.models import Workspace
from workspaces.store import RevisionTree
from workspaces.stores import open_store


class Provider(Protocol):
    def load(self, actor: str, workspace: Workspace, path: str) -> None:
        """Also brings `workspace` up to date with its mounts."""

    def check_skills(self, workspace: Workspace) -> None:
        """Refuses if their path is taken."""

    def follow_skills(self, actor: Actor, workspace: Workspace) -> None:
        """Mounts or unmounts them as `workspace.skills` says, in the caller's transaction."""

    def inherit(self, source: Workspace, tree: RevisionTree, fork: Workspace) -> None:
        """In the transaction that saves the fork."""

    def oldest_needed(self, workspace: Workspace) -> int | None:
        """The revision from which changes are yet to be found and written back."""


providers: list[Provider] = []


def announce(workspace: Workspace, sealed: str | None = None) -> None:
    """Tells work that is under way of its mounts. `sealed` is read-only until the next call."""
    with open_store(workspace) as store, store.db.transaction():
        # Read under the store's lock, so that the last to announce has the newest.
        workspace.refresh_from_db(fields=["mounted", "unloaded"])
        store.announce_mounts(workspace.mounted | ({sealed: None} if sealed else {}))


def load_all(actor: str, workspace: Workspace) -> None:
    """Before work that may touch any path. With nothing to load, it makes no query."""
    for path in list(workspace.unloaded):
        providers[0].load(actor, workspace, path)


def load_for(actor: str, workspace: Workspace, *used: bytes, below: bool = True) -> None:
    """Loads the mounts that these paths lead into and, with `below`, those under them."""
    done: set[str] = set()
    # Again after each, since a link in one mount may lead into another.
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
        providers[0].load(actor, workspace, top)
        done.add(top)


def _reached(tree: RevisionTree, path: bytes) -> bytes:
    try:
        return tree.resolve(path).path
    except DeskhandError as error:
        return error.path or path
