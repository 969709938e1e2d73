"""A workspace's mounts."""

from django.db.models import QuerySet

from mounts import attaching, loading, state, write_back
from mounts.models import Mode, Mount
from mounts.services import sources
from primitives import paths
from primitives.errors import DeskhandError
from workspaces import mounting
from workspaces.access import Action, Actor, Operation, operation
from workspaces.models import Scope, Workspace
from workspaces.placement import remote

LIST = Action("mount.list", (Scope.READ, Scope.MANAGE), either=True)
READ = Action("mount.read", (Scope.READ, Scope.MANAGE), either=True)
CREATE = Action("mount.create", (Scope.MANAGE,), atomic=True)
REFRESH = Action("mount.refresh", (Scope.MANAGE,))
DELETE = Action("mount.delete", (Scope.MANAGE,))


def _find(op: Operation, workspace: Workspace, number: int) -> Mount:
    for mount in workspace.mounts.filter(pk=number):
        _describe(op, mount)
        return mount
    raise DeskhandError("ENOENT", f"There is no mount {number}.")


def _describe(op: Operation, mount: Mount) -> None:
    op.target = str(mount)
    source = mount.source and mount.source.name
    op.detail = {"mount": mount.pk, "source_name": source, "mode": mount.mode}


def list_mounts(actor: Actor, workspace: Workspace) -> QuerySet[Mount]:
    with operation(actor, LIST, workspace):
        return workspace.mounts.select_related("source")


def read(actor: Actor, workspace: Workspace, number: int) -> Mount:
    with operation(actor, READ, workspace) as op:
        return _find(op, workspace, number)


def create(
    actor: Actor, workspace: Workspace, path: bytes, source: str, mode: str = Mode.READ_ONLY
) -> Mount:
    """Reads nothing from the source."""
    with operation(actor, CREATE, workspace, path) as op:
        found = sources.find(actor, source, locked=True)
        if mode == Mode.READ_WRITE and not found.writable:
            raise DeskhandError("EACCES", f"The source {source} can only be mounted read-only.")
        mount = attaching.attach(actor.name, workspace, paths.plain(path), found, mode)
        _describe(op, mount)
    return mount


@remote("mount.refresh")
def refresh(actor: Actor, workspace: Workspace, number: int) -> Mount:
    """Changes are written back first, or they would be lost."""
    with operation(actor, REFRESH, workspace) as op, state.locked(workspace):
        mount = _find(op, workspace, number)
        if mount.writes_back and (error := write_back.write_back(mount)):
            raise error
        loading.load(actor.name, mount)
    return mount


@remote("mount.delete")
def delete(actor: Actor, workspace: Workspace, number: int, *, force: bool = False) -> None:
    """Removes its files from the workspace, and nothing from the source."""
    with operation(actor, DELETE, workspace) as op, state.locked(workspace):
        mount = _find(op, workspace, number)
        if mount.source is None:
            raise DeskhandError("EINVAL", "To unmount the skills, turn `skills` off.")
        try:
            if mount.writes_back:
                # It turns read-only first, so that no write comes too late.
                mounting.announce(workspace, read_only=mount.path)
                if (error := write_back.write_back(mount)) and not force:
                    message = f"{error.message} Try again, or force the unmount to give that up."
                    raise DeskhandError("EBUSY", message, error.path)
                op.detail["unwritten"] = len(mount.pending)
            attaching.forget(mount, workspace)
            attaching.remove_files(actor.name, workspace, mount.top)
        finally:
            mounting.announce(workspace)
