"""Where commands run. Each backend implements `protocol.Backend`."""

from django.conf import settings
from django.utils.module_loading import import_string

from audit import prepared
from execution.backends.protocol import Backend
from execution.models import NamedBackend
from primitives.errors import DeskhandError


def catalog() -> dict[str, Backend]:
    """The built-in backends, which a row of the same id adjusts, and then the admin's own."""
    rows = {kind: NamedBackend(id=kind, kind=kind) for kind in settings.BACKENDS}
    rows |= {row.id: row for row in sorted(prepared.select(NamedBackend), key=str)}
    return {name: build(row) for name, row in rows.items()}


def of_kind(kind: str) -> set[str]:
    return {kind, *(row.id for row in prepared.select(NamedBackend, kind=kind))}


def build(row: NamedBackend) -> Backend:
    backend: Backend = import_string(settings.BACKENDS[row.kind])(row)
    return backend


def get(name: str) -> Backend:
    if found := catalog().get(name):
        return found
    raise DeskhandError("EUNAVAILABLE", f"The backend {name} has been removed.")
