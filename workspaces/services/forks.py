"""A new workspace from a revision of another."""

from contextlib import closing
from datetime import datetime

from workspaces import hooks
from workspaces.access import Action, Actor, operation
from workspaces.models import Scope, Workspace
from workspaces.quotas import storage
from workspaces.services import policy_assignment, workspaces
from workspaces.services.history import revision_named
from workspaces.store import Author, Store, lineage
from workspaces.store.fork import fork as copy_tree
from workspaces.stores import open_store

FORK = Action("workspace.fork", (Scope.MANAGE,), team_wide=True)

_INHERITED = ("backends", "egress", "env", "labels", "keep_system", "template", "is_user_home")


def fork(
    actor: Actor,
    source: Workspace,
    name: str,
    revision: int | None = None,
    snapshot: str | None = None,
    expires_at: datetime | None = None,
) -> Workspace:
    with operation(actor, FORK, source, name) as op, open_store(source) as store:
        tree = store.tree(revision_named(store, revision, snapshot))
        fields = {field: getattr(source, field) for field in _INHERITED}
        # At an old revision, a path may have been stored that is local now.
        fields["local_paths"] = [p for p in source.local_paths if not workspaces.is_stored(tree, p)]
        made = Workspace(team_id=source.team_id, name=name, expires_at=expires_at, **fields)
        made.size, made.parent = tree.revision.size, source
        storage.check_room(made.team_id, made.size)  # It fails early, before the long copy.
        policy_assignment.check_new_backends(actor, made, [])
        origin = {"source": source.name, "source_id": str(source.id), "at_revision": tree.number}
        author = Author(actor.name, FORK.name, detail=origin)
        unsaved = hooks.execution.save_system_files(source)

        def make_store() -> None:
            copy_tree(tree, made.store_path, author)
            with closing(Store(made.store_path)) as copy:
                lineage.keep(copy, source.id.hex, 1)

        def add_rows() -> None:
            hooks.mounts.inherit(source, tree, made)
            hooks.execution.inherit_system_files(source, made, unsaved)

        workspaces.add(actor, made, make_store, fields, add_rows)
        op.detail = {"at_revision": tree.number, "fork_id": str(made.id)}
    return made
