"""Removing history: by expiry as it ages, and by a purge of what should never have been stored."""

from django.conf import settings

from primitives import paths
from primitives.errors import DeskhandError
from workspaces import hooks
from workspaces.access import Action, Actor, operation
from workspaces.models import Scope, Workspace
from workspaces.placement import placement
from workspaces.services.revisions import audit_revisions
from workspaces.services.writing import committed
from workspaces.store import collection, lineage, purge
from workspaces.store.collection import Collected
from workspaces.store.schema import FOREVER
from workspaces.stores import open_store

PURGE = Action("revision.purge", (Scope.ADMIN,))


def collect(
    workspace: Workspace,
    actor: str = "system",
    seconds: float | None = None,
    most_bytes: int | None = None,
    output_bytes: int = 0,
) -> Collected:
    """Expires old revisions, and thins out those of jobs. Thinning writes no event, because it
    takes no change out of the log and happens every few seconds."""
    seconds = settings.KEEP_HISTORY_SECONDS if seconds is None else seconds
    most_bytes = settings.KEEP_HISTORY_BYTES if most_bytes is None else most_bytes
    with open_store(workspace) as store:
        audit_revisions(workspace, store)  # A revision is the source of its event.
        if partners := lineage.partners(store):
            living = Workspace.objects.filter(pk__in=partners).values_list("pk", flat=True)
            lineage.release(store, partners - {pk.hex for pk in living})
        up_to = _newest_unneeded_by_mounts(workspace, workspace.audited_revision)
        done = collection.collect(store, seconds, most_bytes, up_to, output_bytes)
        needed_bytes = store.stored_bytes() + output_bytes + workspace.artifact_bytes
    if done.revisions:
        detail = {"revisions": done.revisions, "freed_bytes": done.freed_bytes}
        workspace.record_event("revision.expire", actor, detail=detail)
    if done.revisions or done.thinned:
        placement.note_expired(workspace, needed_bytes)
    return done


def thin_unreplicated(workspace: Workspace) -> None:
    """A job may write faster than its replica takes it, and each shipment would then be larger than
    the last. No client has seen these revisions, and the survivors' events cover them."""
    with open_store(workspace, wait_replicated=False) as store:
        collection.collect(
            store, FOREVER, None, _newest_unneeded_by_mounts(workspace, store.head().number)
        )


def _newest_unneeded_by_mounts(workspace: Workspace, up_to: int) -> int:
    needed = hooks.mounts.oldest_needed(workspace)
    return up_to if needed is None else min(up_to, needed - 1)


def purge_path(actor: Actor, workspace: Workspace, path: bytes) -> purge.Purged:
    with operation(actor, PURGE, workspace, path) as op, open_store(workspace) as store:
        purge.check_path(path)
        if not purge.is_there(store, path):
            if purge.is_unfinished(store):  # An earlier one failed, perhaps of this very path.
                purge.erase(store)
            message = f"No revision has {paths.absolute(path)}. Links in it are not followed."
            raise DeskhandError("ENOENT", message, path)
        hooks.execution.stop_everything(workspace)  # A container has its own copy of the files.
        purged = purge.purge(store, path, op.author(path))
        committed(op, store)
        hooks.execution.stop_everything(workspace)  # Something may have started in between.
        purge.erase(store)
        placement.wait_replicated(workspace, store.db, always=True)
        return purged
