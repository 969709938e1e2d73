"""Letting go of history: as it ages, and at once for what should never have been stored."""

import logging

from django.conf import settings

from workspaces import mounting
from workspaces.access import Action, Actor, Operation, operation
from workspaces.cluster import calls, homes, shipping
from workspaces.cluster.models import Replica
from workspaces.models import Scope, Workspace
from workspaces.services import workspaces
from workspaces.services.revisions import audit_revisions
from workspaces.services.writing import committed
from workspaces.store import DeskhandError, collection, paths, purge
from workspaces.store.collection import Collected
from workspaces.stores import open_store

log = logging.getLogger(__name__)

PURGE = Action("revision.purge", (Scope.ADMIN,))
_EXPIRE = Action("revision.expire", ())


@calls.offered
def collect(
    workspace: Workspace,
    actor: str = "system",
    seconds: float | None = None,
    most_bytes: int | None = None,
) -> Collected:
    seconds = settings.KEEP_HISTORY_SECONDS if seconds is None else seconds
    most_bytes = settings.KEEP_HISTORY_BYTES if most_bytes is None else most_bytes
    with open_store(workspace) as store:
        audit_revisions(workspace, store)  # A revision is the source of its event.
        up_to = workspace.audited_revision
        if (needed := mounting.providers[0].oldest_needed(workspace)) is not None:
            up_to = min(up_to, needed - 1)
        done = collection.collect(store, seconds, most_bytes, up_to)
    if done.revisions:
        if settings.CLUSTER:
            Replica.objects.filter(pk=workspace.pk).update(has_expired=True)
        Operation(
            Actor(actor, workspace.team_id), _EXPIRE, workspace, detail=done._asdict()
        ).record()
    return done


def collect_all() -> None:
    """A deleted workspace is left as it was, to be brought back."""
    rows = Workspace.objects.filter(deleted_at=None, **homes.here())
    for pk in list(rows.values_list("pk", flat=True)):
        for workspace in rows.filter(pk=pk):
            try:
                if workspace.folder.exists() or not settings.CLUSTER:
                    collect(workspace)
            except (DeskhandError, OSError) as error:
                log.error("Workspace %s (%s): %s", workspace.name, workspace.id, error)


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
