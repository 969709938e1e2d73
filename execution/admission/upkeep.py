"""What a node does every few seconds, so that its containers and their teams' limits stay known
to each other."""

import math
from contextlib import suppress
from datetime import timedelta

from django.utils import timezone

from execution import container_registry
from execution.admission import local
from execution.backends.container import containers_folder
from execution.models import Container
from workspaces.models import Workspace
from workspaces.quotas import limits, storage
from workspaces.store import allowance


def tend() -> None:
    if not (names := local.running()):
        return
    found = Workspace.objects.filter(pk__in={local.workspace_id(name) for name in names})
    workspaces = {workspace.id.hex: workspace for workspace in found}
    rows = Container.objects.in_bulk(names, field_name="name")
    for name in names:
        if row := rows.get(name):
            _renew(row, workspaces[local.workspace_id(name)])
        elif owner := workspaces.get(local.workspace_id(name)):
            container_registry.enter(containers_folder() / name, owner)
    for workspace in workspaces.values():
        with suppress(FileNotFoundError):  # It has moved to another node.
            allowance.announce(workspace.store_path, storage.for_files(workspace))
    for row in rows.values():  # Last, since it takes a while.
        if row.is_asked_to_stop:
            Container.objects.filter(pk=row.pk).update(is_asked_to_stop=False, idle_since=None)
            local.evict(row.name, "team")


def _renew(row: Container, workspace: Workspace) -> None:
    now, idle_since = timezone.now(), None
    if limits.of(workspace.team_id).containers:  # Otherwise no other node wants to know.
        seconds = local.idle_seconds(row.name)
        if seconds is not None and seconds != math.inf:
            idle_since = now - timedelta(seconds=seconds)
    if now - row.renewed_at > container_registry.LAPSE / 3 or bool(idle_since) != bool(
        row.idle_since
    ):
        Container.objects.filter(pk=row.pk).update(renewed_at=now, idle_since=idle_since)
