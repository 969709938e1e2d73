"""Making the rows agree with a workspace that has come from its replica."""

import json
from pathlib import Path

from django.db.models import Q

from execution import lifecycle
from execution.models import Status
from mounts import state
from sharing.services import artifacts
from workspaces.models import Workspace


def receive(workspace: Workspace, folder: Path, newest: int) -> None:
    (folder / "executions").mkdir(exist_ok=True)
    for artifact in workspace.artifacts.all():
        artifacts.mend(artifact, folder / "artifacts" / artifact.folder.name)
    # The rest is for a loss window. Those revisions' numbers will be used again.
    report = json.dumps({"error": lifecycle.lost("Its node died before it had shipped.").error})
    workspace.executions.filter(revision__gt=newest).update(
        status=Status.LOST, exit_code=None, revision=None, report=report
    )
    for mount in workspace.mounts.filter(Q(revision__gt=newest) | Q(cursor__gt=newest)):
        first = mount.first_revision if (mount.first_revision or 0) <= newest else None
        state.save(mount, loaded_at=None, revision=None, first_revision=first, cursor=0, version="")
        state.summarise(workspace)
