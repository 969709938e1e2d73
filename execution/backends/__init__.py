"""Where commands run. A backend has a kind, which is its code, and a row, which is its settings.

To add a kind, write `KIND.py` here with a subclass of `base.Backend`, and list it in
`models.Kind`. Routes, tools and the admin then offer it.
"""

from collections.abc import Mapping

from django.utils.module_loading import import_string

from audit import prepared
from execution.backends.base import Backend
from execution.models import Kind, NamedBackend
from primitives.errors import DeskhandError
from workspaces.models import Workspace


def build(row: NamedBackend) -> Backend:
    """The kind's value names its module, and its label names the class."""
    kind = Kind(row.kind)
    backend: Backend = import_string(f"{__name__}.{kind.value}.{kind.label}Backend")(row)
    return backend


def catalog(workspace: Workspace | None = None) -> dict[str, Backend]:
    """Returns the backends that a workspace offers, or all of them, with the built-in first."""
    rows = {kind: NamedBackend(id=kind, kind=kind) for kind in Kind.values}
    rows |= {row.id: row for row in sorted(prepared.select(NamedBackend), key=str)}
    names = rows if workspace is None or workspace.backends is None else workspace.backends
    return {name: build(rows[name]) for name in names if name in rows}


def container_names() -> set[str]:
    kind = Kind.CONTAINER.value
    return {kind, *(row.id for row in prepared.select(NamedBackend, kind=kind))}


def get(name: str) -> Backend:
    if found := catalog().get(name):
        return found
    raise DeskhandError("EUNAVAILABLE", f"The backend {name} has been removed.")


def offered(workspace: Workspace) -> dict[str, Backend]:
    if found := catalog(workspace):
        return found
    message = f"{workspace.name} has no backend: it holds files only. Set its `backends`."
    raise DeskhandError("EINVAL", message)


def first(choices: Mapping[str, Backend], kind: str) -> Backend | None:
    """Returns the first of a kind, and one that may write if there is any."""
    of_kind = (backend for backend in choices.values() if backend.kind == kind)
    return min(of_kind, key=lambda backend: backend.config.is_read_only, default=None)


def named(workspace: Workspace, name: str) -> Backend:
    choices = offered(workspace)
    if name not in choices:
        raise DeskhandError("EINVAL", f"{workspace.name} offers only {', '.join(choices)}.")
    return choices[name]
