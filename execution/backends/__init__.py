"""Where commands run. Each backend implements `protocol.Backend`."""

from django.conf import settings
from django.utils.module_loading import import_string

from audit import prepared
from execution.backends.protocol import Backend
from execution.models import NamedBackend
from primitives.errors import DeskhandError
from workspaces.models import Workspace


def catalog(workspace: Workspace | None = None) -> dict[str, Backend]:
    """Gives those that a workspace offers, or else all: the built-in backends, which a row of the
    same id adjusts, and then the admin's own."""
    rows = {kind: NamedBackend(id=kind, kind=kind) for kind in settings.BACKENDS}
    rows |= {row.id: row for row in sorted(prepared.select(NamedBackend), key=str)}
    names = rows if workspace is None or workspace.backends is None else workspace.backends
    return {name: build(rows[name]) for name in names if name in rows}


def of_kind(kind: str) -> set[str]:
    return {kind, *(row.id for row in prepared.select(NamedBackend, kind=kind))}


def build(row: NamedBackend) -> Backend:
    backend: Backend = import_string(settings.BACKENDS[row.kind])(row)
    return backend


def get(name: str) -> Backend:
    if found := catalog().get(name):
        return found
    raise DeskhandError("EUNAVAILABLE", f"The backend {name} has been removed.")
