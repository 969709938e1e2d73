"""The routes that create, configure, fork, delete and bring back workspaces."""

from datetime import timedelta
from functools import partial
from typing import Any

from django.conf import settings
from django.utils import timezone
from rest_framework import serializers

from deskhand import records
from primitives import paths
from workspaces import hooks
from workspaces.access import Actor
from workspaces.api.endpoint import Call, Endpoint, Json, W, route
from workspaces.api.history import RevisionOrSnapshot
from workspaces.api.parsing import LONGEST_SECONDS, Environment, StrictFields, Text
from workspaces.api.replies import render
from workspaces.models import Scope, Workspace, default_egress, validate_name
from workspaces.services import forks, workspaces
from workspaces.store.limits import ANY_DEPTH
from workspaces.stores import figures_of

_UUID = "-".join(f"[0-9a-f]{{{count}}}" for count in (8, 4, 4, 4, 12))
_MOST_LABELS = 64


def known_backend(name: str) -> str:
    found: str = settings.BACKEND_ALIASES.get(name, name)
    if (
        found not in settings.BACKEND_ALIASES.values()
        and found not in hooks.execution.backend_names()
    ):
        known = ", ".join(hooks.execution.backend_names())
        raise serializers.ValidationError(f"There is no backend {name[:100]!r}. Known: {known}.")
    return found


def _local_path(typed: str) -> str:
    raw = paths.raw(typed)
    path = paths.plain((paths.below_mount(raw) or b"") if raw.startswith(b"/") else raw)
    name = path.removeprefix(ANY_DEPTH)
    if not path or b".." in paths.parts(path):
        raise serializers.ValidationError(f"{typed[:100]!r} is not a path below /workspace.")
    if b"*" in name or (name != path and b"/" in name):
        raise serializers.ValidationError(f"{typed[:100]!r}: the only pattern is **/NAME.")
    return paths.text(path)


class ExpiresIn(serializers.IntegerField):
    """The field takes seconds, and turns them into `expires_at`."""

    def __init__(self, **options: Any) -> None:
        usual = {"source": "expires_at", "help_text": "Seconds until it is deleted. null: never."}
        super().__init__(required=False, allow_null=True, **usual | options)

    def run_validation(self, data: Any = serializers.empty) -> Any:
        if (seconds := super().run_validation(data)) is None:
            return None
        if not 0 < seconds <= LONGEST_SECONDS:
            raise serializers.ValidationError(f"Give 1 to {LONGEST_SECONDS} seconds.")
        return timezone.now() + timedelta(seconds=seconds)


class Labels(serializers.DictField):
    child = Text(allow_blank=True, max_length=256)

    def to_internal_value(self, data: Any) -> dict[str, str]:
        labels = super().to_internal_value(data)
        if len(labels) > _MOST_LABELS:
            raise serializers.ValidationError(f"Give at most {_MOST_LABELS} labels.")
        for key in labels:
            Text(max_length=64).run_validation(key)
        return labels


class WorkspaceSettings(StrictFields):
    name = Text(validators=[validate_name])
    backends = serializers.ListField(
        child=Text(), required=False, allow_null=True, help_text="Default: all. [] is files only."
    )
    egress = serializers.DictField(
        child=Text(), required=False, help_text="A policy for each backend, or for `default`."
    )
    env = Environment(required=False)
    labels = Labels(required=False)
    local_paths = serializers.ListField(
        child=Text(max_length=1024),
        required=False,
        max_length=64,
        help_text="Paths, or `**/NAME`, that stay on the container's disk.",
    )
    skills = serializers.BooleanField(
        required=False, help_text="Mounts a guide for agents at /workspace/.agents/skills."
    )
    keep_system = serializers.BooleanField(
        required=False,
        help_text="Whether installed packages, dotfiles and local paths outlast the container. "
        "Default: true. Turning it off discards them.",
    )
    expires_in = ExpiresIn()

    def validate_local_paths(self, typed: list[str]) -> list[str]:
        return list(dict.fromkeys(map(_local_path, typed)))

    def validate_backends(self, names: list[str] | None) -> list[str] | None:
        return names and list(dict.fromkeys(map(known_backend, names)))

    def validate_egress(self, egress: dict[str, str]) -> dict[str, str]:
        return default_egress() | {
            name if name == "default" else known_backend(name): policy
            for name, policy in egress.items()
        }


class NewWorkspace(WorkspaceSettings):
    template = Text(required=False, help_text="It starts with that one's files and system files.")


def figures(workspace: Workspace) -> dict[str, int | None]:
    found = figures_of(workspace)
    return {n: getattr(found, n, None) for n in ("revision", "size", "entries", "stored_bytes")}


def render_workspace(actor: Actor, workspace: Workspace) -> dict[str, Any]:
    may_see_env = actor.has(Scope.EXEC) or actor.has(Scope.MANAGE)
    parent = workspace.parent if workspace.parent_id else None
    fields = {
        "parent": parent.name if parent and not parent.deleted_at and actor.sees(parent) else None,
        "backends": hooks.execution.backend_names(workspace),
        "env": dict.fromkeys(workspace.sealed_env)
        | (workspace.readable_env if may_see_env else {}),
    }
    return render(records.WorkspaceInfo, vars(workspace) | fields | figures(workspace))


class Workspaces(Endpoint, path="workspaces"):
    @route(workspaces.LIST, "List workspaces", lists=records.WorkspaceInfo)
    def get(self, call: Call) -> Json:
        rows = workspaces.list_workspaces(call.actor).select_related("parent")
        return call.page_of_rows(rows, "name", lambda w: render_workspace(call.actor, w))

    @route(
        workspaces.CREATE,
        "Create a workspace",
        body=NewWorkspace,
        replies={201: records.WorkspaceInfo},
    )
    def post(self, call: Call) -> Json:
        workspace = workspaces.create(call.actor, **call.body)
        return render_workspace(call.actor, workspace)


class OneWorkspace(Endpoint, path=W):
    @route(workspaces.READ, "Show a workspace", replies={200: records.WorkspaceInfo})
    def get(self, call: Call) -> Json:
        return render_workspace(call.actor, workspaces.read(call.actor, call.workspace))

    @route(
        workspaces.UPDATE,
        "Configure a workspace",
        body=WorkspaceSettings,
        replies={200: records.WorkspaceInfo},
    )
    def patch(self, call: Call) -> Json:
        """Each field that is sent replaces the old value whole."""
        workspace = workspaces.update(call.actor, call.workspace, **call.body)
        return render_workspace(call.actor, workspace)

    @route(workspaces.DELETE, "Delete a workspace")
    def delete(self, call: Call) -> None:
        """Cancels its executions, stops its container and frees its name."""
        workspaces.delete(call.actor, call.workspace)


class ForkFields(RevisionOrSnapshot):
    name = Text(validators=[validate_name])
    expires_in = ExpiresIn()


class Fork(Endpoint, path=W + "/fork"):
    @route(forks.FORK, "Fork a workspace", body=ForkFields, replies={201: records.WorkspaceInfo})
    def post(self, call: Call) -> Json:
        """Its revision 1 is the chosen tree, by default the newest."""
        made = forks.fork(call.actor, call.workspace, **call.body)
        return render_workspace(call.actor, made)


class DeletedWorkspaces(Endpoint, path="deleted-workspaces"):
    @route(workspaces.LIST_DELETED, "List deleted workspaces", lists=records.DeletedWorkspace)
    def get(self, call: Call) -> Json:
        rows = workspaces.list_deleted(call.actor)
        return call.page_of_rows(rows, "id", partial(render, records.DeletedWorkspace))


class NewName(StrictFields):
    name = Text(validators=[validate_name], default=None, help_text="Default: its old one.")


class Undelete(Endpoint, path=f"deleted-workspaces/(?P<deleted>{_UUID})/restore"):
    @route(
        workspaces.UNDELETE,
        "Bring a workspace back",
        body=NewName,
        replies={200: records.WorkspaceInfo},
    )
    def post(self, call: Call, deleted: str) -> Json:
        workspace = workspaces.undelete(call.actor, deleted, **call.body)
        return render_workspace(call.actor, workspace)
