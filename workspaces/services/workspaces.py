"""Creating, configuring and deleting workspaces."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from django.conf import settings
from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from django.utils import timezone

from workspaces import policy_names
from workspaces.access import Action, Actor, operation
from workspaces.models import Scope, Workspace
from workspaces.store import DeskhandError, Store

CREATE = Action("workspace.create", (Scope.MANAGE,), team_wide=True)
LIST = Action("workspace.list", (Scope.READ, Scope.MANAGE), either=True)
READ = Action("workspace.read", (Scope.READ, Scope.MANAGE), either=True)
UPDATE = Action("workspace.update", (Scope.MANAGE,), atomic=True)
DELETE = Action("workspace.delete", (Scope.MANAGE,), atomic=True)

# Called after a workspace is changed or deleted. Apps above this one stop what may no longer run.
on_withdrawn: list[Callable[[Workspace], None]] = []


def create(actor: Actor, **fields: Any) -> Workspace:
    with operation(actor, CREATE, target=fields["name"]) as op:
        workspace = Workspace(team_id=actor.team_id, **fields)
        policy_names.check_assignment(actor, {}, workspace.egress)
        # The file first: a crash may then leave a stray folder, but never a row without files.
        Store.create(workspace.store_path, op.author(b""), settings.LIMITS).close()
        try:
            with _unique_name(workspace.name):
                workspace.save(force_insert=True)
                op.workspace, op.detail, op.is_recorded = workspace, _audited(fields), True
                op.record()
        except BaseException:
            shutil.rmtree(workspace.folder, ignore_errors=True)
            raise
    return workspace


def list_workspaces(actor: Actor) -> QuerySet[Workspace]:
    with operation(actor, LIST):
        found = Workspace.objects.filter(team_id=actor.team_id, deleted_at=None)
        return found.filter(pk=actor.workspace_id) if actor.workspace_id else found


def read(actor: Actor, workspace: Workspace) -> Workspace:
    with operation(actor, READ, workspace):
        return workspace


def update(actor: Actor, workspace: Workspace, **fields: Any) -> Workspace:
    with operation(actor, UPDATE, workspace) as op:
        # Read again, under a lock: another request may have narrowed its network meanwhile.
        workspace.refresh_from_db(from_queryset=Workspace.objects.select_for_update())
        before = {name: getattr(workspace, name) for name in fields}
        op.detail = {"before": _audited(before), "after": _audited(fields)}
        if "egress" in fields:
            policy_names.check_assignment(actor, workspace.egress, fields["egress"])
        had = workspace.offered_backends
        with _unique_name(fields.get("name", workspace.name)):
            Workspace.objects.filter(pk=workspace.pk).update(**fields)
        workspace.refresh_from_db()
        policy_names.check_new_backends(actor, workspace, had)
        if "backends" in fields or "egress" in fields:
            _withdraw(workspace)
    return workspace


def delete(actor: Actor, workspace: Workspace) -> None:
    """Frees the name at once. The files stay until `housekeeping` purges them."""
    with operation(actor, DELETE, workspace):
        workspace.deleted_at = timezone.now()
        workspace.save(update_fields=["deleted_at"])
        _withdraw(workspace)


def _withdraw(workspace: Workspace) -> None:
    # After the commit: stopping a container waits for workers, which need the database.
    transaction.on_commit(lambda: [hook(workspace) for hook in on_withdrawn])


def _audited(fields: dict[str, Any]) -> dict[str, Any]:
    shown = {name: value for name, value in fields.items() if name != "id"}
    return shown | ({"env": sorted(fields["env"])} if "env" in fields else {})


@contextmanager
def _unique_name(name: str) -> Iterator[None]:
    try:
        with transaction.atomic():
            yield
    except IntegrityError as error:
        raise DeskhandError("EEXIST", f"A workspace named {name} already exists.") from error
