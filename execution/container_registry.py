"""The running containers of every node, in the control database.

Only shared containers are listed. A throwaway one lasts as long as its execution, which is counted
in its place.
"""

from datetime import timedelta
from pathlib import Path

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from computerd import client
from execution.models import Container
from workspaces.models import Workspace
from workspaces.store import locks

LAPSE = timedelta(seconds=30)


def containers_folder() -> Path:
    return Path(settings.DATA_DIR, "containers")


def shared_name(workspace: Workspace, backend: str) -> str:
    """Names the folder of a workspace's shared container, and its spool."""
    return f"{workspace.folder.name}-{backend}"


def workspace_id_in(name: str) -> str:
    return name[:32]


def backend_in(name: str) -> str:
    return name.partition("-")[2]


def living() -> QuerySet[Container]:
    """Leaves out the containers of a dead node, whose rows are no longer renewed."""
    return Container.objects.filter(renewed_at__gt=timezone.now() - LAPSE)


def register(folder: Path, workspace: Workspace) -> None:
    Container.objects.bulk_create(
        [Container(name=folder.name, workspace=workspace, renewed_at=timezone.now())],
        update_conflicts=True,
        unique_fields=["name"],
        update_fields=["renewed_at", "idle_since", "is_asked_to_stop"],
    )
    if not locks.is_held(client.lock_path(folder)):  # The sweep may have passed it already.
        unregister(folder)


def unregister(folder: Path) -> None:
    Container.objects.filter(name=folder.name).delete()
