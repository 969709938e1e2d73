"""Clearing up after workers and containers that died, and auditing background work."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from computerd import client
from computerd.container import remove_leftovers
from egress import loading
from egress.decision import DIRECT
from execution import container_registry, lifecycle
from execution.backends.container import containers_folder
from execution.models import Execution, Status
from primitives.errors import DeskhandError
from workspaces.models import Workspace
from workspaces.placement import placement
from workspaces.services.housekeeping import recover
from workspaces.store import locks

_OVERDUE = timedelta(seconds=2)


def _active(status: str) -> QuerySet[Execution]:
    active = Execution.objects.active().filter(status=status, **placement.here("workspace__"))
    return active.select_related("workspace").defer("source")


@contextmanager
def _if_it_ships() -> Iterator[None]:
    """Otherwise a later round does it, on whichever node."""
    try:
        yield
    except DeskhandError as error:
        if error.code != "EUNAVAILABLE":
            raise


def settle_abandoned() -> None:
    for execution in _active(Status.RUNNING):
        with _if_it_ships():
            lifecycle.settle_if_abandoned(execution)


def overdue() -> list[int]:
    """Queued executions whose task may have died with Redis or a worker."""
    waiting = _active(Status.QUEUED).filter(created_at__lt=timezone.now() - _OVERDUE)
    return [execution.pk for execution in waiting]


def give_up_queued() -> None:
    """Across a restart nobody expects a command to start late."""
    for execution in _active(Status.QUEUED):
        execution.request_path.unlink(missing_ok=True)
        with _if_it_ships():
            lifecycle.finish(execution, Status.QUEUED, lifecycle.lost("The server stopped first."))


def _container_folders() -> Iterator[Path]:
    return (path.with_suffix("") for path in containers_folder().glob("*.lock"))


def sweep_containers() -> None:
    with locks.held(settings.RUN_DIR / "sweep.lock", wait=False) as is_only_one:
        for folder in _container_folders() if is_only_one else ():
            _sweep(folder)


def _sweep(folder: Path) -> None:
    with locks.held(client.lock_path(folder), wait=False, shared=True) as is_gone:
        if is_gone:
            container_registry.strike(folder)
        has_ended = is_gone and client.forget(folder, remove_leftovers)
    for workspace in Workspace.objects.filter(pk=folder.name[:32]):
        if placement.has_files(workspace) and workspace.folder.exists():
            recover(workspace)
        if has_ended:
            workspace.record_event("container.end")


def stop_direct_containers() -> None:
    """Those whose policy is no longer direct. An interface cannot be taken from a container."""
    for mark in containers_folder().glob(f"*/{client.DIRECT_MARK}"):
        workspace = Workspace.objects.filter(pk=mark.parent.name[:32]).first()
        with suppress(FileNotFoundError):
            backend = mark.read_text()  # Empty for an instant, while the container starts.
            if backend and (not workspace or loading.in_force(workspace, backend).mode != DIRECT):
                client.stop(mark.parent)


def has_container(workspace: Workspace) -> bool:
    return any(containers_folder().glob(f"{workspace.folder.name}-*.lock"))


def stop_containers_of(folder_name: str) -> None:
    for path in containers_folder().glob(f"{folder_name}-*.lock"):
        client.stop(path.with_suffix(""))


def stop_containers() -> None:
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(client.stop, _container_folders()))


def settle_everything() -> None:
    """While no worker runs: before the server starts, and after it stops."""
    stop_containers()
    settle_abandoned()
    give_up_queued()
    sweep_containers()
