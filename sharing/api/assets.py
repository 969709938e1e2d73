"""The routes for assets."""

from typing import Any
from uuid import UUID

from deskhand import records
from sharing.addresses import origin
from sharing.api.fields import NewAsset
from sharing.models import Asset
from sharing.services import assets
from workspaces.api.endpoint import Call, Endpoint, Json, W, route
from workspaces.api.replies import render


def render_asset(asset: Asset, at: str) -> dict[str, Any]:
    return render(records.Asset, assets.described(asset, at))


class Assets(Endpoint, path=W + "/assets"):
    @route(assets.LIST, "List assets", lists=records.Asset)
    def get(self, call: Call) -> Json:
        rows, at = assets.list_assets(call.actor, call.workspace), origin(call.request)
        return call.page_of_rows(rows, "id", lambda one: render_asset(one, at))

    @route(assets.PUBLISH, "Publish a file as a link", body=NewAsset, replies={201: records.Asset})
    def post(self, call: Call) -> Json:
        """Anyone who has the link gets the file as it is now, until the link expires."""
        asset = assets.publish(call.actor, call.workspace, **call.body)
        return render_asset(asset, origin(call.request))


class OneAsset(Endpoint, path=W + "/assets/(?P<asset>[0-9a-f]{32})"):
    @route(assets.DELETE, "Withdraw an asset")
    def delete(self, call: Call, asset: str) -> None:
        assets.delete(call.actor, call.workspace, UUID(asset))
