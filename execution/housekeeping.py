"""Cleans up after workers and containers that died, and keeps the container registry current."""

import math
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from computerd import client
from computerd.container import remove_leftovers
from computerd.files import kept_copy
from computerd.pool import sweep_spares
from egress import loading
from egress.decision import DIRECT
from execution import container_registry, lifecycle
from execution.admission import local, running
from execution.container_registry import containers_folder, workspace_id_in
from execution.models import Container, Execution, Status
from execution.system import blobs, publishing
from workspaces.errors import suppress_codes
from workspaces.models import Workspace
from workspaces.placement import placement
from workspaces.quotas import limits, storage
from workspaces.services.housekeeping import recover
from workspaces.store import allowance, locks

_OVERDUE = timedelta(seconds=2)


def _active(status: str) -> QuerySet[Execution]:
    return running.on_this_node().filter(status=status).select_related("workspace").defer("source")


def settle_abandoned() -> None:
    for execution in _active(Status.RUNNING):
        # While the replica cannot be written, this is left to a later round, on some node.
        with suppress_codes("EUNAVAILABLE"):
            lifecycle.settle_if_abandoned(execution)


def overdue() -> list[int]:
    """Lists queued executions whose task may have been lost with Redis or a worker."""
    waiting = _active(Status.QUEUED).filter(created_at__lt=timezone.now() - _OVERDUE)
    return [execution.pk for execution in waiting]


def _container_folders() -> Iterator[Path]:
    return (path.with_suffix("") for path in containers_folder().glob("*.lock"))


def sweep_containers() -> None:
    with locks.held(settings.RUN_DIR / "sweep.lock", wait=False) as is_only_one:
        for folder in _container_folders() if is_only_one else ():
            _sweep(folder)
    sweep_spares(containers_folder())


def _sweep(folder: Path) -> None:
    with locks.held(client.lock_path(folder), wait=False, shared=True) as is_gone:
        if is_gone:
            container_registry.unregister(folder)
        has_ended = is_gone and client.forget(folder, remove_leftovers)
    for workspace in Workspace.objects.filter(pk=workspace_id_in(folder.name)):
        if placement.has_files(workspace) and workspace.folder.exists():
            recover(workspace)
            if has_ended:  # The logs of its jobs are whole now.
                placement.mark_changed(workspace, "executions/")
        if has_ended:
            workspace.record_event("container.end")


def renew_containers() -> None:
    """Renews this node's rows in the registry, tells each container how much it may still write,
    and evicts those that another node has asked for."""
    if not (names := local.running()):
        return
    found = Workspace.objects.filter(pk__in={workspace_id_in(name) for name in names})
    workspaces = {workspace.id.hex: workspace for workspace in found}
    rows = Container.objects.in_bulk(names, field_name="name")
    for name in names:
        if row := rows.get(name):
            _renew(row, workspaces[workspace_id_in(name)])
        elif owner := workspaces.get(workspace_id_in(name)):
            container_registry.register(containers_folder() / name, owner)
    for workspace in workspaces.values():  # computerd has no database, so it reads a file.
        with suppress(FileNotFoundError):  # The workspace has moved to another node.
            allowance.announce(workspace.store_path, storage.for_files(workspace))
    for row in rows.values():  # This comes last, since it takes a while.
        if row.is_asked_to_stop:
            Container.objects.filter(pk=row.pk).update(is_asked_to_stop=False, idle_since=None)
            local.evict(row.name, "team")


def _renew(row: Container, workspace: Workspace) -> None:
    now, idle_since = timezone.now(), None
    if limits.of(workspace.team_id).containers:  # Otherwise no other node wants to know.
        seconds = local.idle_seconds(row.name)
        if seconds is not None and seconds != math.inf:
            idle_since = now - timedelta(seconds=seconds)
    is_due = now - row.renewed_at > container_registry.LAPSE / 3
    if is_due or bool(idle_since) != bool(row.idle_since):
        Container.objects.filter(pk=row.pk).update(renewed_at=now, idle_since=idle_since)


def stop_direct_containers() -> None:
    """Stops containers whose policy is no longer direct, since they cannot lose an interface."""
    for mark in containers_folder().glob(f"*/{client.DIRECT_MARK}"):
        workspace = Workspace.objects.filter(pk=workspace_id_in(mark.parent.name)).first()
        with suppress(FileNotFoundError):
            backend = mark.read_text()  # It is empty for an instant, while the container starts.
            if backend and (not workspace or loading.in_force(workspace, backend).mode != DIRECT):
                client.stop(mark.parent)


def has_container(workspace: Workspace) -> bool:
    return any(containers_folder().glob(f"{workspace.folder.name}-*.lock"))


def stop_containers_of(folder_name: str) -> None:
    for path in containers_folder().glob(f"{folder_name}-*.lock"):
        client.stop(path.with_suffix(""))
    remove_copies_of(folder_name)


def remove_copies_of(folder_name: str) -> None:
    for name in kept_copy.names(containers_folder()):
        if name.startswith(f"{folder_name}-"):
            kept_copy.remove(containers_folder() / name)


def collect_copies() -> None:
    kept_copy.collect(containers_folder())


def settle_everything() -> None:
    """Runs while there is no worker: before the server starts, and after it stops."""
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(client.stop, _container_folders()))
    settle_abandoned()
    for execution in _active(Status.QUEUED):  # Nobody expects one to start after a restart.
        execution.request_path.unlink(missing_ok=True)
        with suppress_codes("EUNAVAILABLE"):
            lifecycle.finish(execution, Status.QUEUED, lifecycle.lost("The server stopped first."))
    sweep_containers()
    blobs.adopt_restored()
    publishing.publish_all()
    shutil.rmtree(blobs.scratch_folder())
