"""Making the rows agree with a workspace that has come from its replica."""

import json
from pathlib import Path

from django.db import transaction
from django.db.models import Q

from audit.models import Outcome
from cluster.models import Replica
from execution import lifecycle
from execution.models import Status
from mounts import state
from sharing.services import artifacts
from workspaces.models import Workspace


def with_replica(workspace: Workspace, folder: Path, replica: Replica) -> None:
    """Updates the rows. `folder` is the workspace's new one, which is not yet in place."""
    _record_lost_revisions(workspace, replica)
    newest = replica.revision
    (folder / "executions").mkdir(exist_ok=True)
    for artifact in workspace.artifacts.all():
        artifacts.repair(artifact, folder / "artifacts" / artifact.folder.name)
    # With a loss window, later revisions are gone, and their numbers will be used again.
    report = json.dumps({"error": lifecycle.lost("Its node died before it had shipped.").error})
    workspace.executions.filter(revision__gt=newest).update(
        status=Status.LOST, exit_code=None, revision=None, report=report
    )
    for mount in workspace.mounts.filter(Q(revision__gt=newest) | Q(cursor__gt=newest)):
        first = mount.first_revision if (mount.first_revision or 0) <= newest else None
        state.save(mount, loaded_at=None, revision=None, first_revision=first, cursor=0, version="")
        state.summarise(workspace)


def _record_lost_revisions(workspace: Workspace, replica: Replica) -> None:
    """With a loss window, revisions may have their events and not have shipped."""
    newest = replica.revision
    row = Workspace.objects.filter(pk=workspace.pk, audited_revision__gt=newest)
    with transaction.atomic():
        for last in row.select_for_update().values_list("audited_revision", flat=True):
            row.update(audited_revision=newest, size=replica.figures["size"])
            detail = {"first": newest + 1, "last": last}
            workspace.record_event("revision.lose", outcome=Outcome.ERROR, detail=detail)
    workspace.audited_revision = min(workspace.audited_revision, newest)
