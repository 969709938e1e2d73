"""The tool `publish`."""

from sharing.api.assets import render_asset
from sharing.api.fields import NewAsset
from sharing.services import assets
from toolkit.definition import Context, Outcome, tool
from toolkit.tools.writing import OnePath


class _Publish(OnePath, NewAsset):
    pass


@tool(assets.PUBLISH, _Publish, returns="{ url: string; expires_at: string }")
def publish(context: Context, path: bytes, expires_in: int) -> Outcome:
    """Get an expiring link to a copy of a file, to hand to a person. Anyone who has the link can
    open it, with no sign-in."""
    asset = assets.publish(context.actor, context.workspace, path, expires_in)
    data = dict(render_asset(asset, context.origin))
    return Outcome(f"{data['url']}\nIt expires at {data['expires_at']}.", data)
