"""Adding and removing mounts. The rows change first, and the store follows after their commit."""

from contextlib import suppress

from django.conf import settings
from django.db import transaction

from mounts import contents, state
from mounts.models import Mode, Mount, Source
from primitives import paths
from primitives.errors import DeskhandError
from workspaces import mounting
from workspaces.models import Workspace
from workspaces.services.revisions import audit_revisions
from workspaces.store import Author
from workspaces.stores import open_store

_MOST = 64
DETACH = "mount.detach"


def check_mount_point(workspace: Workspace, top: bytes) -> None:
    settings.LIMITS.check_path(top)
    if workspace.limits.is_below_local(top) or workspace.limits.local_below(top):
        message = f"A mount at {paths.absolute(top)} would overlap one of the local_paths."
        raise DeskhandError("EEXIST", message, top)
    if workspace.created_at is None:  # It is not saved yet, so it has no mounts and no files.
        return
    others = list(Mount.objects.filter(workspace_id=workspace.pk).only("path"))
    for other in others:
        if paths.is_within(top, other.top) or paths.is_within(other.top, top):
            raise DeskhandError("EEXIST", f"There is a mount at {other}. Mounts do not nest.", top)
    if len(others) >= _MOST:
        raise DeskhandError("EDQUOT", f"A workspace may have at most {_MOST} mounts.")
    with open_store(workspace) as store:
        contents.check_vacant(store.tree(), top)


def attach(
    actor: str, workspace: Workspace, top: bytes, source: Source | None, mode: str = Mode.READ_ONLY
) -> Mount:
    """Call it in a transaction."""
    state.lock_row(workspace)
    check_mount_point(workspace, top)
    mount = workspace.mounts.create(path=paths.text(top), source=source, mode=mode)
    state.summarise(workspace)

    def make_mount_point() -> None:
        mounting.announce(workspace)
        with open_store(workspace) as store:
            with suppress(DeskhandError):  # The load makes it too, and reports why it cannot.
                contents.make_mount_point(store, top, Author(actor, "mount.attach", top))
            audit_revisions(workspace, store)

    transaction.on_commit(make_mount_point)
    return mount


def forget(mount: Mount, workspace: Workspace) -> None:
    """Deletes the row. Nothing is written back after that, whatever becomes of the files."""
    with transaction.atomic():
        state.lock_row(workspace)
        Mount.objects.filter(pk=mount.pk).delete()
        state.summarise(workspace)


def remove_files(actor: str, workspace: Workspace, top: bytes) -> None:
    """Call it after `forget`, inside `state.locked`."""
    try:
        with open_store(workspace) as store:
            contents.remove(store, top, Author(actor, DETACH, top))
            audit_revisions(workspace, store)
    finally:
        mounting.announce(workspace)
