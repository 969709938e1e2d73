"""Making, listing and deleting snapshots."""

from workspaces.access import Action, Actor, operation
from workspaces.models import Scope, Workspace
from workspaces.store import snapshots
from workspaces.store.snapshots import Snapshot
from workspaces.stores import open_store

CREATE = Action("snapshot.create", (Scope.WRITE,))
LIST = Action("snapshot.list", (Scope.READ,))
DELETE = Action("snapshot.delete", (Scope.MANAGE,))


def create(actor: Actor, workspace: Workspace, name: str, revision: int | None = None) -> Snapshot:
    with operation(actor, CREATE, workspace, name) as op, open_store(workspace) as store:
        snapshot = snapshots.create(store, name, actor.name, revision)
        op.detail = {"at_revision": snapshot.revision}
    return snapshot


def list_snapshots(actor: Actor, workspace: Workspace, first: str, limit: int) -> list[Snapshot]:
    with operation(actor, LIST, workspace), open_store(workspace) as store:
        return snapshots.starting_at(store, first, limit)


def delete(actor: Actor, workspace: Workspace, name: str) -> None:
    with operation(actor, DELETE, workspace, name) as op, open_store(workspace) as store:
        op.detail = {"at_revision": snapshots.delete(store, name).revision}
