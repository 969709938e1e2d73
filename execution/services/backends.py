"""Listing backends, and applying an admin's change to what already runs."""

from typing import Any

from django.db.models import Q

from execution import backends
from execution.backends.container import containers_folder
from execution.backends.protocol import Backend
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


def stop_everywhere(config: NamedBackend) -> None:
    """So that nothing goes on with the access, the image or the limits that it had before."""
    fields = {field.name: getattr(config, field.name) for field in config._meta.fields}
    placement.call_everywhere(_stop_here, fields)


@remote("backend.stop")
def _stop_here(fields: dict[str, Any]) -> None:
    config = NamedBackend(**fields)  # Its row may be gone.
    running = Execution.objects.active().filter(backend=config.id).values("workspace")
    started = [path.name[:32] for path in containers_folder().glob(f"*-{config.id}.lock")]
    for workspace in Workspace.objects.filter(
        Q(pk__in=running) | Q(pk__in=started), **placement.here()
    ):
        shut_down(workspace, backends.build(config))
