"""The routes for assets."""

from typing import Any
from uuid import UUID

from sharing.addresses import origin
from sharing.api.fields import AssetReply, NewAsset
from sharing.models import Asset
from sharing.services import assets
from workspaces.api.endpoint import Call, Endpoint, Json, W, route


def render_asset(asset: Asset, at: str) -> dict[str, Any]:
    return AssetReply(assets.described(asset, at)).data


class Assets(Endpoint, path=W + "/assets"):
    @route(assets.LIST, "List assets", lists=AssetReply)
    def get(self, call: Call) -> Json:
        rows, at = assets.list_assets(call.actor, call.workspace), origin(call.request)
        return call.page_of_rows(rows, "id", lambda one: render_asset(one, at))

    @route(assets.PUBLISH, "Publish a file as a link", body=NewAsset, replies={201: AssetReply})
    def post(self, call: Call) -> Json:
        """Anyone who has the link gets the file as it is now, until the link expires."""
        asset = assets.publish(call.actor, call.workspace, **call.body)
        return render_asset(asset, origin(call.request))


class OneAsset(Endpoint, path=W + "/assets/(?P<asset>[0-9a-f]{32})"):
    @route(assets.DELETE, "Withdraw an asset")
    def delete(self, call: Call, asset: str) -> None:
        assets.delete(call.actor, call.workspace, UUID(asset))
