"""Work that the system does for itself, after a crash and on a schedule."""

import logging
import shutil
from contextlib import suppress
from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from audit import chain, checkpoints
from cluster import homes, outbox, shipping
from primitives.errors import DeskhandError
from workspaces import mounting, unfinished
from workspaces.models import Team, Workspace
from workspaces.quotas import storage
from workspaces.services.revisions import audit_revisions
from workspaces.store import mounts
from workspaces.stores import open_store

log = logging.getLogger(__name__)

_signed: dict[UUID, checkpoints.Checkpoint] = {}


def recover(workspace: Workspace) -> None:
    """One broken workspace must not keep the rest from being served."""
    try:
        with open_store(workspace) as store:
            audit_revisions(workspace, store)
            storage.correct_size(workspace, store)
            store.discard_abandoned_drafts()
    except DeskhandError as error:
        log.error("Workspace %s (%s): %s", workspace.name, workspace.id, error)


def recover_all() -> None:
    unfinished.clear_abandoned()
    rows = Workspace.objects.filter(**homes.here())
    for workspace in rows.only("name", "team_id", "audited_revision", "home", "epoch", "size"):
        # Fetching or shipping it may take long, and is done once the node is up.
        if settings.CLUSTER and not workspace.folder.exists():
            continue
        if settings.CLUSTER and outbox.listed(workspace):
            with suppress(DeskhandError), open_store(workspace, secures=False) as store:
                storage.correct_size(workspace, store)
            continue
        recover(workspace)
        if mounts.announced(workspace.store_path) is not None:  # It may be behind the row.
            with suppress(DeskhandError):
                mounting.announce(workspace)


def sign_checkpoints() -> None:
    for team_id in Team.objects.values_list("id", flat=True):
        if not settings.CLUSTER:
            checkpoints.advance(team_id)
        elif (tail := checkpoints.tail(team_id)) != _signed.get(team_id):  # Each look is a request.
            with suppress(OSError):  # The next round tries again.
                checkpoints.advance(team_id)
                _signed[team_id] = tail


def purge_deleted() -> None:
    cutoff = timezone.now() - timedelta(seconds=settings.KEEP_DELETED_SECONDS)
    for workspace in Workspace.objects.filter(deleted_at__lt=cutoff):
        if settings.CLUSTER:
            shipping.erase(workspace.pk)
        elif workspace.folder.exists():
            recover(workspace)
            shutil.rmtree(workspace.folder)
        with transaction.atomic():
            chain.record(
                workspace.team_id,
                "system",
                "workspace.purge",
                workspace_id=workspace.id,
                workspace=workspace.name,
            )
            workspace.delete()
