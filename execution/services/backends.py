"""Listing backends, and applying an admin's change to what already runs."""

from typing import Any

from django.db.models import Q

from execution import backends
from execution.backends.base import Backend
from execution.container_registry import backend_in, containers_folder, workspace_id_in
from execution.models import Execution, NamedBackend
from execution.services.executions import shut_down
from workspaces.access import Action, Actor, operation
from workspaces.models import Scope, Workspace
from workspaces.placement import placement, remote

LIST = Action("backend.list", (Scope.READ, Scope.MANAGE), either=True)


def list_backends(actor: Actor) -> list[Backend]:
    with operation(actor, LIST):
        return list(backends.catalog().values())


def kind_of(name: str) -> str | None:
    found = backends.catalog().get(name)
    return found.kind if found else None


def takes_changes(name: str) -> bool:
    found = backends.catalog().get(name)
    return bool(found and not found.config.is_read_only)


def stop_everywhere(config: NamedBackend) -> None:
    """Stops the backend's work, so that none keeps its old access, image or limits."""
    fields = {field.name: getattr(config, field.name) for field in config._meta.fields}
    placement.call_everywhere(_stop_here, fields)


@remote("backend.stop")
def _stop_here(fields: dict[str, Any]) -> None:
    config = NamedBackend(**fields)  # Its row may be gone.
    running = Execution.objects.active().filter(backend=config.id).values("workspace")
    names = (path.stem for path in containers_folder().glob("*.lock"))
    started = [workspace_id_in(name) for name in names if backend_in(name) == config.id]
    is_affected = Q(pk__in=running) | Q(pk__in=started)
    for workspace in Workspace.objects.filter(is_affected, **placement.here()):
        shut_down(workspace, backends.build(config))
