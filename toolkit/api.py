"""The routes that list and call tools."""

from django.http import HttpResponse, JsonResponse
from drf_spectacular.types import OpenApiTypes
from rest_framework import serializers

from deskhand import records
from toolkit import catalog
from workspaces.api.asgi import Body, Deferred
from workspaces.api.endpoint import Call, Endpoint, Json, W, route
from workspaces.api.paging import PageQuery
from workspaces.api.parsing import parse_json
from workspaces.models import Workspace


class ToolsQuery(PageQuery):
    code_mode = serializers.BooleanField(default=False, help_text="List `code` in their place.")


class Tools(Endpoint, path="tools"):
    @route(catalog.LIST, "List tools", lists=records.Tool)
    def get(self, call: Call) -> Json:
        """It lists the tools that the token's scopes allow."""
        only = call.actor.workspace_id
        workspace = Workspace.objects.filter(pk=only, deleted_at=None).first() if only else None
        found = catalog.describe(catalog.TOOLS, call.actor, workspace)
        return call.page_of_list(found)


class WorkspaceTools(Endpoint, path=W + "/tools"):
    @route(
        catalog.LIST,
        "List tools, described for this workspace",
        query=ToolsQuery,
        lists=records.Tool,
        operation_id="tool_list_for_workspace",
    )
    def get(self, call: Call) -> Json:
        tools = (catalog.CODE,) if call.query["code_mode"] else catalog.TOOLS
        found = catalog.describe(tools, call.actor, call.workspace)
        return call.page_of_list(found)


class OneTool(Endpoint, path=W + "/tools/(?P<tool>[^/]+)"):
    @route(
        catalog.CALL,
        "Call a tool",
        replies={200: records.ToolResult},
        request={"application/json": OpenApiTypes.OBJECT},
    )
    def post(self, call: Call, tool: str) -> HttpResponse:
        """The body is its arguments. Each tool also needs the scopes of what it does."""
        context = catalog.context_of(call.request, call.actor, call.workspace)
        tools, arguments = (*catalog.TOOLS, catalog.CODE), parse_json(call.request.body)

        async def finish(_: Body) -> HttpResponse:
            return JsonResponse(await catalog.call_async(tools, context, tool, arguments))

        return Deferred(finish)
