"""Adding and removing mounts. The rows change first, and the store follows once they have."""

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

MOST = 64
DETACH = "mount.detach"


def check_place(workspace: Workspace, top: bytes) -> None:
    settings.LIMITS.check_path(top)
    if workspace.limits.is_below_local(top) or workspace.limits.local_below(top):
        message = f"A mount at {paths.absolute(top)} would overlap one of the local_paths."
        raise DeskhandError("EEXIST", message, top)
    if workspace.created_at is None:
        return
    others = list(Mount.objects.filter(workspace_id=workspace.pk).only("path"))
    for other in others:
        if paths.is_within(top, other.top) or paths.is_within(other.top, top):
            raise DeskhandError("EEXIST", f"There is a mount at {other}. Mounts do not nest.", top)
    if len(others) >= MOST:
        raise DeskhandError("EDQUOT", f"A workspace may have at most {MOST} mounts.")
    with open_store(workspace) as store:
        contents.check_vacant(store.tree(), top)


def attach(
    actor: str, workspace: Workspace, top: bytes, source: Source | None, mode: str = Mode.READ_ONLY
) -> Mount:
    """In a transaction."""
    state.lock_row(workspace)
    check_place(workspace, top)
    mount = workspace.mounts.create(path=paths.text(top), source=source, mode=mode)
    state.summarise(workspace)

    def make_point() -> None:
        mounting.announce(workspace)
        with open_store(workspace) as store:
            with suppress(DeskhandError):  # The load makes it too, and reports why it cannot.
                contents.make_point(store, top, Author(actor, "mount.attach", top))
            audit_revisions(workspace, store)

    transaction.on_commit(make_point)
    return mount


def forget(mount: Mount, workspace: Workspace) -> None:
    """With its row gone, nothing is written back, whatever becomes of its files."""
    with transaction.atomic():
        state.lock_row(workspace)
        Mount.objects.filter(pk=mount.pk).delete()
        state.summarise(workspace)


def clear(actor: str, workspace: Workspace, top: bytes) -> None:
    """After `forget`. The caller is `alone`."""
    try:
        with open_store(workspace) as store:
            contents.remove(store, top, Author(actor, DETACH, top))
            audit_revisions(workspace, store)
    finally:
        mounting.announce(workspace)
