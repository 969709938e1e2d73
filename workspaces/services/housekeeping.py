"""Work that the system does for itself, after a crash and on a schedule."""

import logging
from contextlib import suppress
from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from audit import checkpoints
from primitives.errors import DeskhandError
from workspaces import mounting, unfinished
from workspaces.models import Team, Workspace
from workspaces.placement import placement
from workspaces.services.revisions import audit_revisions
from workspaces.store import mounts
from workspaces.stores import open_store

log = logging.getLogger(__name__)

_signed: dict[UUID, checkpoints.Checkpoint] = {}
_unsigned: set[UUID] = set()


def recover(workspace: Workspace) -> None:
    """Writes missing events and deletes abandoned drafts. It only logs a failure, so that one
    broken workspace does not keep the rest from being served."""
    try:
        with open_store(workspace) as store:
            audit_revisions(workspace, store)
            store.discard_abandoned_drafts()
    except DeskhandError as error:
        log.error("Workspace %s (%s): %s", workspace.name, workspace.id, error)


def recover_all() -> None:
    unfinished.clear_abandoned()
    rows = Workspace.objects.filter(**placement.here())
    for workspace in rows.only("name", "team_id", "audited_revision", "home", "epoch"):
        # Fetching or shipping it may take long, and is done once the node is up.
        if not placement.has_files(workspace) or placement.is_behind(workspace):
            continue
        recover(workspace)
        if mounts.announced(workspace.store_path) is not None:  # It may be behind the row.
            with suppress(DeskhandError):
                mounting.announce(workspace)


def sign_checkpoints() -> None:
    for team_id in Team.objects.values_list("id", flat=True):
        # Each reading of a checkpoint may be a request to the object storage.
        if (tail := checkpoints.tail(team_id)) == _signed.get(team_id):
            continue
        try:
            checkpoints.advance(team_id)
        except OSError as error:  # The next round tries again.
            if team_id not in _unsigned:
                log.error("The checkpoint of team %s could not be signed: %s", team_id, error)
            _unsigned.add(team_id)
        else:
            _signed[team_id] = tail
            _unsigned.discard(team_id)


def erase_deleted() -> None:
    cutoff = timezone.now() - timedelta(seconds=settings.KEEP_DELETED_SECONDS)
    for workspace in Workspace.objects.filter(deleted_at__lt=cutoff):
        if placement.has_files(workspace) and workspace.folder.exists():
            recover(workspace)
        placement.erase(workspace)
        with transaction.atomic():
            tokens = list(map(str, workspace.tokens.filter(revoked_at=None)))  # They go with it.
            # Stored events have this name, so it stays.
            workspace.record_event("workspace.purge", detail={"tokens": tokens})
            workspace.delete()
