"""The tools `publish` and `preview`."""

from sharing.api.assets import render_asset
from sharing.api.fields import NewAsset, NewPreview
from sharing.api.previews import render_preview
from sharing.services import assets, previews
from toolkit.arguments import Arguments
from toolkit.definition import Context, Outcome, tool
from workspaces.api.parsing import WorkspacePath


class _Publish(Arguments, NewAsset):
    path = WorkspacePath(help_text="Relative to /workspace, or absolute.")


class _Preview(Arguments, NewPreview):
    pass


@tool(assets.PUBLISH, _Publish, returns="{ url: string; expires_at: string }")
def publish(context: Context, path: bytes, expires_in: int) -> Outcome:
    """Get an expiring link to a copy of a file, to hand to a person. Anyone who has the link can
    open it, with no sign-in."""
    asset = assets.publish(context.actor, context.workspace, path, expires_in)
    data = dict(render_asset(asset, context.origin))
    return Outcome(f"{data['url']}\nIt expires at {data['expires_at']}.", data)


@tool(
    previews.CREATE, _Preview, needs_container=True, returns="{ url: string; expires_at: string }"
)
def preview(context: Context, port: int, expires_in: int) -> Outcome:
    """Get an expiring link to a web server in the container, to hand to a person. Anyone who has
    the link can use that server, with no sign-in. From a command, use localhost instead."""
    made = previews.create(context.actor, context.workspace, port, expires_in)
    data = render_preview(made, context.origin)
    return Outcome(f"{data['url']}\nIt expires at {data['expires_at']}.", data)
