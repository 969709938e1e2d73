"""The routes for previews."""

from typing import Any
from uuid import UUID

from deskhand import records
from sharing.addresses import origin
from sharing.api.fields import NewPreview
from sharing.models import Preview
from sharing.services import previews
from workspaces.api.endpoint import Call, Endpoint, Json, W, route
from workspaces.api.parsing import Text
from workspaces.api.replies import render


class PreviewFields(NewPreview):
    backend = Text(default=None, allow_null=True, help_text="Default: the one that `auto` uses.")


def render_preview(preview: Preview, at: str) -> dict[str, Any]:
    return render(records.Preview, previews.described(preview, at))


class Previews(Endpoint, path=W + "/previews"):
    @route(previews.LIST, "List previews", lists=records.Preview)
    def get(self, call: Call) -> Json:
        found, at = previews.list_previews(call.actor, call.workspace), origin(call.request)
        return call.page_of_list(found, lambda one: render_preview(one, at))

    @route(previews.CREATE, "Open a preview", body=PreviewFields, replies={201: records.Preview})
    def post(self, call: Call) -> Json:
        """Anyone who has the link reaches the port, by HTTP and WebSocket, until it expires."""
        preview = previews.create(call.actor, call.workspace, **call.body)
        return render_preview(preview, origin(call.request))


class OnePreview(Endpoint, path=W + "/previews/(?P<preview>[0-9a-f]{32})"):
    @route(previews.DELETE, "Revoke a preview")
    def delete(self, call: Call, preview: str) -> None:
        previews.delete(call.actor, call.workspace, UUID(preview))
