"""W/fork and /deleted-workspaces: workspaces that come from other workspaces."""

from typing import Any

from django.http import HttpResponse, JsonResponse
from rest_framework import serializers

from workspaces.api.endpoint import Call, Endpoint, route
from workspaces.api.history import RevisionOrSnapshot
from workspaces.api.paging import PageQuery, page_of, page_of_rows
from workspaces.api.parsing import Fields, StrictFields, Text
from workspaces.api.workspaces import ExpiresIn, WorkspaceReply, render_workspace
from workspaces.models import Workspace, validate_name
from workspaces.services import forks, workspaces


class ForkFields(RevisionOrSnapshot):
    name = Text(validators=[validate_name])
    expires_in = ExpiresIn()


class Fork(Endpoint):
    @route(forks.FORK, "Fork a workspace", body=ForkFields, replies={201: WorkspaceReply})
    def post(self, call: Call) -> HttpResponse:
        """Its revision 1 is the chosen tree, by default the newest."""
        made = forks.fork(call.actor, call.workspace, **call.body)
        return JsonResponse(render_workspace(call.actor, made), status=201)


class DeletedReply(Fields):
    id = serializers.UUIDField()
    name = serializers.CharField()
    deleted_at = serializers.DateTimeField()
    erased_at = serializers.DateTimeField(help_text="It can be brought back until then.")


def _render(workspace: Workspace) -> dict[str, Any]:
    return DeletedReply(workspace).data


class DeletedWorkspaces(Endpoint):
    @route(
        workspaces.LIST_DELETED,
        "List deleted workspaces",
        query=PageQuery,
        replies={200: page_of(DeletedReply)},
    )
    def get(self, call: Call) -> HttpResponse:
        rows = workspaces.list_deleted(call.actor)
        return page_of_rows(call.request, call.query, rows, "id", _render)


class NewName(StrictFields):
    name = Text(validators=[validate_name], default=None, help_text="Default: its old one.")


class Undelete(Endpoint):
    @route(
        workspaces.UNDELETE, "Bring a workspace back", body=NewName, replies={200: WorkspaceReply}
    )
    def post(self, call: Call, deleted: str) -> HttpResponse:
        workspace = workspaces.undelete(call.actor, deleted, **call.body)
        return JsonResponse(render_workspace(call.actor, workspace))
