"""Making, importing, listing and deleting artifacts."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet, Sum

from computerd.gateway import Caller
from egress.urls import without_password
from primitives.errors import DeskhandError
from sharing import hosting
from sharing.models import Artifact
from workspaces.access import Action, Actor, operation
from workspaces.models import NAME, Scope, Workspace
from workspaces.placement import placement, remote
from workspaces.quotas import storage
from workspaces.store.allowance import Allowance
from workspaces.stores import open_store

CREATE = Action("artifact.create", (Scope.WRITE,))
IMPORT = Action("artifact.import", (Scope.WRITE,))
LIST = Action("artifact.list", (Scope.READ, Scope.WRITE), either=True)
READ = Action("artifact.read", (Scope.READ, Scope.WRITE), either=True)
DELETE = Action("artifact.delete", (Scope.WRITE,))


def find(workspace: Workspace, name: str) -> Artifact:
    for artifact in workspace.artifacts.filter(name=name) if NAME.match(name) else ():
        return artifact
    raise DeskhandError("ENOENT", f"There is no artifact named {name[:100]}.")


def room_of(workspace: Workspace) -> Allowance:
    """Returns the bytes that the workspace or its team has left, whichever is less."""
    with open_store(workspace) as store:
        left = int(settings.LIMITS.workspace_bytes - store.head().size - _total(workspace))
    own = Allowance(left, hosting.too_large(left))
    return min(own, storage.room(workspace.team_id) or own)


@contextmanager
def changing(workspace: Workspace) -> Iterator[Allowance]:
    """Allows one change to a workspace's artifacts at a time. It yields the room that is left, and
    afterwards updates their total size and their replica."""
    placement.fetch(workspace)
    with hosting.exclusive(workspace.folder / "artifacts.lock"):
        _dirty_mark(workspace).touch()
        try:
            yield room_of(workspace)
        finally:
            Workspace.objects.filter(pk=workspace.pk).update(artifact_bytes=_total(workspace))
            placement.mark_changed(workspace, "artifacts/")
        placement.wait_replicated(workspace)
        _dirty_mark(workspace).unlink()


def _dirty_mark(workspace: Workspace) -> Path:
    return workspace.folder / "artifacts.changing"


def wait_replicated(workspace: Workspace) -> None:
    """Call it before showing refs. A push that broke off may have changed them without telling the
    placement."""
    if _dirty_mark(workspace).exists():
        placement.mark_changed(workspace, "artifacts/")
    placement.wait_replicated(workspace)


def _total(workspace: Workspace) -> int:
    return int(workspace.artifacts.aggregate(total=Sum("size", default=0))["total"])


def create(
    actor: Actor,
    workspace: Workspace,
    name: str,
    description: str = "",
    url: str = "",
    branch: str = "",
    *,
    caller: Caller | None = None,
) -> Artifact:
    """With `url`, it imports that repository or its one `branch`. An execution passes `caller`."""
    caller = caller or Caller(workspace.id.hex, "default", actor.name)
    with operation(actor, IMPORT if url else CREATE, workspace, name, caller.execution) as op:
        source = without_password(url)
        op.detail = {"url": source, "branch": branch} if url else {}
        artifact = Artifact(workspace=workspace, name=name, description=description)
        artifact.imported_from, artifact.created_by = source, actor.name
        _check_name_and_count(workspace, name)
        # It is made in a scratch folder, so that a slow server holds no lock, and a crash leaves
        # nothing behind.
        with tempfile.TemporaryDirectory(dir=hosting.scratch_folder()) as scratch:
            hosting.init(folder := Path(scratch, "repository"))
            if url:
                hosting.import_url(folder, url, branch, caller, room_of(workspace))
            artifact.size = hosting.size_of(folder)
            with changing(workspace) as room, transaction.atomic():
                _check_name_and_count(workspace, name)
                room.check(artifact.size)
                op.check_again()
                artifact.save(force_insert=True)
                op.record()
                hosting.move(folder, artifact.folder)
        op.is_recorded = True
    return artifact


def _check_name_and_count(workspace: Workspace, name: str) -> None:
    if workspace.artifacts.filter(name=name).exists():
        raise DeskhandError("EEXIST", f"An artifact named {name} already exists.")
    if workspace.artifacts.count() >= settings.MAX_ARTIFACTS:
        limit = f"{settings.MAX_ARTIFACTS} artifacts (DESKHAND_MAX_ARTIFACTS)"
        raise DeskhandError("EDQUOT", f"A workspace may have {limit}.")


def list_artifacts(actor: Actor, workspace: Workspace, execution: str = "") -> QuerySet[Artifact]:
    with operation(actor, LIST, workspace, execution=execution):
        return workspace.artifacts.all()


def read(actor: Actor, workspace: Workspace, name: str, execution: str = "") -> Artifact:
    with operation(actor, READ, workspace, name, execution):
        return find(workspace, name)


@remote("artifact.delete")
def delete(actor: Actor, workspace: Workspace, name: str, execution: str = "") -> None:
    with operation(actor, DELETE, workspace, name, execution) as op, changing(workspace):
        artifact = find(workspace, name)
        folder = artifact.folder
        with transaction.atomic():
            artifact.delete()
            op.record()
        op.is_recorded = True
        with suppress(DeskhandError), hosting.locked(folder, to_change=True):
            shutil.rmtree(folder)


def described(artifact: Artifact, origin: str, *, with_refs: bool = False) -> dict[str, Any]:
    plain = ("name", "description", "size", "created_by", "created_at", "pushed_at")
    fields = {name: getattr(artifact, name) for name in plain}
    fields |= {"remote": origin + artifact.path, "imported_from": artifact.imported_from or None}
    head, refs = hosting.refs_of(artifact.folder) if with_refs else ("", {})
    return fields | ({"default_branch": head, "refs": refs} if with_refs else {})


def repair_all() -> None:
    """Runs at start-up. A restored backup may have a row whose size is wrong, or whose folder is
    missing. A folder without a row stays, since the database may be the wrong one."""
    shutil.rmtree(hosting.scratch_folder())
    for artifact in Artifact.objects.select_related("workspace"):
        if placement.has_files(artifact.workspace):
            repair(artifact, artifact.folder)


def repair(artifact: Artifact, folder: Path) -> None:
    hosting.init(folder)
    if (size := hosting.size_of(folder)) != artifact.size:
        Artifact.objects.filter(pk=artifact.pk).update(size=size)
        rows = Workspace.objects.filter(pk=artifact.workspace_id)
        rows.update(artifact_bytes=_total(artifact.workspace))
