"""Creating, configuring and deleting workspaces."""

from collections.abc import Callable, Sequence
from contextlib import closing
from datetime import datetime
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from primitives import paths
from primitives.errors import DeskhandError
from workspaces import hooks, unfinished
from workspaces.access import Action, Actor, Operation, operation
from workspaces.errors import name_taken, unique_name
from workspaces.merging import merged
from workspaces.models import DeletedWorkspace, Scope, Workspace
from workspaces.placement import placement, remote
from workspaces.quotas import storage
from workspaces.services import policy_assignment
from workspaces.services.revisions import audit_revisions
from workspaces.store import Author, RevisionTree, Store
from workspaces.store.limits import ANY_DEPTH
from workspaces.stores import open_store

CREATE = Action("workspace.create", (Scope.MANAGE,), team_wide=True)
LIST = Action("workspace.list", (Scope.READ, Scope.MANAGE), either=True)
READ = Action("workspace.read", (Scope.READ, Scope.MANAGE), either=True, needs_files=False)
UPDATE = Action("workspace.update", (Scope.MANAGE,), atomic=True)
DELETE = Action("workspace.delete", (Scope.MANAGE,), atomic=True, needs_files=False)
LIST_DELETED = Action("workspace.list_deleted", (Scope.ADMIN,), team_wide=True)
UNDELETE = Action("workspace.undelete", (Scope.ADMIN,), team_wide=True, atomic=True)
FROM_TEMPLATE = "template.use"  # This operation makes such a workspace's revision 1.


def create(actor: Actor, **fields: Any) -> Workspace:
    with operation(actor, CREATE, target=fields["name"]) as op:
        workspace = Workspace(team_id=actor.team_id, **fields)
        policy_assignment.check_assignment(actor, {}, workspace.egress)
        author, path = op.author(b""), workspace.store_path
        if workspace.template:
            _add_from_template(actor, workspace, fields)
        else:
            add(actor, workspace, lambda: Store.create(path, author).close(), fields)
        op.is_recorded = True
    return workspace


def _add_from_template(actor: Actor, workspace: Workspace, fields: dict[str, Any]) -> None:
    template = hooks.execution.template(workspace.team_id, workspace.template)
    workspace.size = template.size
    workspace.local_paths = list(dict.fromkeys(template.local_paths + workspace.local_paths))
    storage.check_room(workspace.team_id, workspace.size)  # It fails early, before the long copy.

    def make_store() -> None:
        author = Author(actor.name, FROM_TEMPLATE, detail={"template": workspace.template})
        template.make_store(workspace.store_path, author)
        for path in workspace.local_paths:
            with closing(Store(workspace.store_path)) as store:
                if is_stored(store.tree(), path):
                    raise DeskhandError("EEXIST", f"local_paths: The template has stored {path}.")

    add(actor, workspace, make_store, fields, lambda: template.add_system_files(workspace))


def add(
    actor: Actor,
    workspace: Workspace,
    make_store: Callable[[], None],
    fields: Any,
    add_rows: Callable[[], None] | None = None,
) -> None:
    """Makes the store before it saves the row, so that a crash never leaves a row without files."""
    living = Workspace.objects.filter(team_id=workspace.team_id, deleted_at=None)
    if living.filter(name=workspace.name).exists():  # It fails before a fork's long copy.
        raise name_taken("workspace", workspace.name)
    with unfinished.marked(workspace):
        make_store()
        placement.adopt(workspace)
        with unique_name("workspace", workspace.name):
            storage.take_room(workspace.team_id, workspace.size)
            workspace.save(force_insert=True)
            Operation(actor, CREATE, workspace, workspace.name, detail=_audited(fields)).record()
            if add_rows:
                add_rows()
            if fields.get("skills"):
                hooks.mounts.follow_skills(actor.name, workspace)
    with open_store(workspace) as store:
        audit_revisions(workspace, store)


def list_workspaces(actor: Actor) -> QuerySet[Workspace]:
    with operation(actor, LIST):
        found = Workspace.objects.filter(team_id=actor.team_id, deleted_at=None)
        found = placement.with_figures(found)
        return found.filter(pk=actor.workspace_id) if actor.workspace_id else found


def read(actor: Actor, workspace: Workspace) -> Workspace:
    with operation(actor, READ, workspace):
        return workspace


def update(
    actor: Actor,
    workspace: Workspace,
    *,
    assign: dict[str, str] | None = None,
    merge: bool = False,
    **fields: Any,
) -> Workspace:
    """`assign` changes single entries of `egress`. An empty policy drops its entry. With `merge`,
    only what differs from `workspace`, as the caller read it, is changed."""
    base = {name: setting(workspace, name) for name in fields}
    changes_local_paths = fields.get("local_paths", workspace.local_paths) != workspace.local_paths
    if changes_local_paths and not transaction.get_connection().in_atomic_block:
        # The container stops first, so that the check below sees the work it had not committed.
        Operation(actor, UPDATE, workspace).check()
        check_local_paths(workspace, fields["local_paths"])
        hooks.execution.stop_everything(workspace)
    with operation(actor, UPDATE, workspace) as op:
        # The row is read again under a lock, since another request may have narrowed its network.
        workspace.refresh_from_db(from_queryset=Workspace.objects.select_for_update())
        if merge:
            fields = {n: merged(base[n], v, setting(workspace, n)) for n, v in fields.items()}
        if assign:
            fields["egress"] = {k: v for k, v in (workspace.egress | assign).items() if v}
        before = {name: setting(workspace, name) for name in fields}
        op.detail = {"before": _audited(before), "after": _audited(fields)}
        if "egress" in fields:
            policy_assignment.check_assignment(actor, workspace.egress, fields["egress"])
        check_local_paths(workspace, fields.get("local_paths", ()))
        had = hooks.execution.backend_names(workspace)
        with unique_name("workspace", fields.get("name", workspace.name)):
            Workspace.objects.filter(pk=workspace.pk).update(**_columns(workspace, fields, merge))
        workspace.refresh_from_db()
        policy_assignment.check_new_backends(actor, workspace, had)
        if "skills" in fields:
            hooks.mounts.follow_skills(actor.name, workspace)
        if fields.keys() & {"backends", "egress", "local_paths", "keep_system"}:
            _stop_withdrawn_on_commit(workspace)
    return workspace


def setting(workspace: Workspace, name: str) -> Any:
    """Gives a field as a form shows it."""
    return getattr(workspace, "readable_env" if name == "env" else name)


def _columns(workspace: Workspace, fields: dict[str, Any], merge: bool) -> dict[str, Any]:
    if "env" not in fields:
        return fields
    sealed = workspace.seal(fields["env"])
    if merge:  # A form does not show what is sealed under another key, so nobody removed that.
        shown = workspace.readable_env
        sealed = {n: v for n, v in workspace.sealed_env.items() if n not in shown} | sealed
    return {name: fields[name] for name in fields.keys() - {"env"}} | {"sealed_env": sealed}


def is_stored(tree: RevisionTree, local_path: str) -> bool:
    path = paths.raw(local_path)
    if path.startswith(ANY_DEPTH):
        return tree.has_name(path.removeprefix(ANY_DEPTH))
    return tree.get(path) is not None


def check_local_paths(workspace: Workspace, wanted: Sequence[str]) -> None:
    """Refuses to make a stored path local, which would either hide files or delete them."""
    for path in sorted({*wanted} - {*workspace.local_paths}):
        if workspace.limits.mounts.holding(paths.raw(path)):
            raise DeskhandError("EEXIST", f"local_paths: {path} is in a mount.")
        with open_store(workspace) as store:
            if is_stored(store.tree(), path):
                message = f"local_paths: The workspace has stored {path}. Delete that first."
                raise DeskhandError("EEXIST", message)


def delete(actor: Actor, workspace: Workspace) -> None:
    """Frees the name at once. The files stay until `housekeeping` erases them."""
    with operation(actor, DELETE, workspace):
        workspace.deleted_at = timezone.now()
        workspace.save(update_fields=["deleted_at"])
        _stop_withdrawn_on_commit(workspace)


def delete_expired() -> None:
    for workspace in Workspace.objects.filter(expires_at__lte=timezone.now(), deleted_at=None):
        with transaction.atomic():
            # Its expiry may have been extended just now.
            same = Workspace.objects.filter(pk=workspace.pk, expires_at=workspace.expires_at)
            if same.filter(deleted_at=None).select_for_update().exists():
                delete(Actor("system", workspace.team_id), workspace)


def list_deleted(actor: Actor) -> QuerySet[DeletedWorkspace]:
    with operation(actor, LIST_DELETED):
        return DeletedWorkspace.objects.filter(team_id=actor.team_id)


def undelete(actor: Actor, workspace_id: str, name: str | None = None) -> Workspace:
    with operation(actor, UNDELETE, target=workspace_id) as op:
        rows = DeletedWorkspace.objects.filter(team_id=actor.team_id, pk=workspace_id)
        if (workspace := rows.select_for_update().first()) is None:
            raise DeskhandError("ENOENT", f"There is no workspace {workspace_id} to bring back.")
        workspace.name = name or workspace.name
        workspace.deleted_at = workspace.expires_at = None
        workspace.egress = policy_assignment.without_missing(actor.team_id, workspace.egress)
        policy_assignment.check_assignment(actor, {}, workspace.egress)
        storage.take_room(actor.team_id, workspace.size + workspace.reserved_bytes)
        with unique_name("workspace", workspace.name):
            workspace.save()
        hooks.sharing.withdraw_all(workspace)  # Its old links and tokens must stay invalid.
        hooks.toolkit.forget_sandbox(workspace)
        op.workspace, op.detail = workspace, {"egress": workspace.egress}
    return workspace


@remote("workspace.stop_withdrawn")
def _stop_withdrawn(workspace: Workspace) -> None:
    hooks.egress.enforce()
    hooks.execution.stop_withdrawn(workspace)


def _stop_withdrawn_on_commit(workspace: Workspace) -> None:
    # This must follow the commit: stopping a container waits for workers, which need the database.
    transaction.on_commit(lambda: placement.call_if_at_home(workspace, _stop_withdrawn))


def _audited(fields: dict[str, Any]) -> dict[str, Any]:
    shown = {name: value for name, value in fields.items() if name != "id"}
    shown |= {name: value.isoformat() for name, value in shown.items() if type(value) is datetime}
    return shown | ({"env": sorted(fields["env"])} if "env" in fields else {})
