"""Letting go of history: as it ages, and at once for what should never have been stored."""

from django.conf import settings

from cluster import shipping
from cluster.models import Replica
from primitives import paths
from primitives.errors import DeskhandError
from workspaces import mounting
from workspaces.access import Action, Actor, Operation, operation
from workspaces.models import Scope, Workspace
from workspaces.services import workspaces
from workspaces.services.revisions import audit_revisions
from workspaces.services.writing import committed
from workspaces.store import collection, purge
from workspaces.store.collection import Collected
from workspaces.store.replicas.exporting import Depth
from workspaces.store.schema import FOREVER
from workspaces.stores import open_store

PURGE = Action("revision.purge", (Scope.ADMIN,))
_EXPIRE = Action("revision.expire", ())
_REPLICA_FACTOR = 3
_REPLICA_SLACK = 64 << 20


def collect(
    workspace: Workspace,
    actor: str = "system",
    seconds: float | None = None,
    most_bytes: int | None = None,
    output_bytes: int = 0,
) -> Collected:
    """Thinning writes no event: it takes no change out of the log, and comes every few seconds."""
    seconds = settings.KEEP_HISTORY_SECONDS if seconds is None else seconds
    most_bytes = settings.KEEP_HISTORY_BYTES if most_bytes is None else most_bytes
    with open_store(workspace) as store:
        audit_revisions(workspace, store)  # A revision is the source of its event.
        up_to = _newest_unneeded_by_mounts(workspace, workspace.audited_revision)
        done = collection.collect(store, seconds, most_bytes, up_to, output_bytes)
        needed_bytes = store.stored_bytes() + output_bytes + workspace.artifact_bytes
    if done.revisions:
        detail = {"revisions": done.revisions, "freed_bytes": done.freed_bytes}
        Operation(Actor(actor, workspace.team_id), _EXPIRE, workspace, detail=detail).record()
    if settings.CLUSTER and (done.revisions or done.thinned):
        _shrink_replica(workspace, needed_bytes)
    return done


def thin_unshipped(workspace: Workspace) -> None:
    """A job may write faster than its replica takes it, and each shipment would then be larger
    than the last. No client has seen these revisions, and the survivors' events cover them."""
    with open_store(workspace, secures=False) as store:
        collection.collect(
            store, FOREVER, None, _newest_unneeded_by_mounts(workspace, store.head().number)
        )


def _newest_unneeded_by_mounts(workspace: Workspace, up_to: int) -> int:
    needed = mounting.providers[0].oldest_needed(workspace)
    return up_to if needed is None else min(up_to, needed - 1)


def _shrink_replica(workspace: Workspace, needed_bytes: int) -> None:
    """It is written again within the hour, or now if most of it is garbage."""
    (rows := Replica.objects.filter(pk=workspace.pk)).update(has_expired=True)
    size = sum(part.size for replica in rows for part in replica.chain)
    if size > _REPLICA_FACTOR * needed_bytes + _REPLICA_SLACK:
        shipping.ship(workspace, Depth.REBASE)


def purge_path(actor: Actor, workspace: Workspace, path: bytes) -> purge.Purged:
    with operation(actor, PURGE, workspace, path) as op, open_store(workspace) as store:
        purge.check_path(path)
        if not purge.is_there(store, path):
            if purge.is_unfinished(store):  # An earlier one failed, perhaps of this very path.
                purge.erase(store)
            message = f"No revision has {paths.absolute(path)}. Links in it are not followed."
            raise DeskhandError("ENOENT", message, path)
        workspaces.stop_everything(workspace)  # A container has its own copy, and unsaved work.
        purged = purge.purge(store, path, op.author(path))
        committed(op, store)
        workspaces.stop_everything(workspace)  # Whatever started in between.
        purge.erase(store)
        shipping.secure(workspace, store.db, always=True)
        return purged
