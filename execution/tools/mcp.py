"""/mcp/{workspace} and /mcp/{workspace}/code: MCP over streamable HTTP.

It keeps no sessions. Each request is authenticated by itself, so a revoked token stops at once,
and a restart of the server breaks no client.
"""

from functools import partial
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.http.request import split_domain_port, validate_host
from django.views.decorators.csrf import csrf_exempt

from deskhand.errors import error
from execution.tools import catalog, serving
from execution.tools.definition import Context, Tool
from workspaces.access import Operation, find_workspace
from workspaces.api.deferred import Handover, in_thread
from workspaces.api.endpoint import bearer_secret
from workspaces.api.errors import error_response
from workspaces.fairness import rate
from workspaces.services import tokens
from workspaces.store import DeskhandError


def _is_foreign(origin: str) -> bool:
    """MCP requires this check, against pages that rebind their own name."""
    try:
        return not validate_host(
            split_domain_port(urlsplit(origin).netloc)[0], settings.ALLOWED_HOSTS
        )
    except ValueError:
        return True


def _admit(request: HttpRequest, name: str) -> Context:
    secret = bearer_secret(request.headers.get("Authorization", ""))
    actor = tokens.authenticate(secret, request.META.get("REMOTE_ADDR", ""))
    rate.admit(actor)
    op = Operation(actor, catalog.CALL, workspace := find_workspace(actor, catalog.CALL, name))
    op.check()
    if "Origin" in request.headers and _is_foreign(request.headers["Origin"]):
        raise op.deny(DeskhandError("EACCES", "Its Origin is not in DESKHAND_ALLOWED_HOSTS."))
    return serving.context_of(request, actor, workspace)


async def _call(tools: tuple[Tool, ...], context: Context, name: str, arguments: Any) -> Any:
    try:
        return await serving.call(tools, context, name, arguments)
    except DeskhandError as refusal:
        raise error(refusal.code, refusal.message, **refusal.as_json()) from None


@csrf_exempt
def endpoint(request: HttpRequest, workspace: str, code: str = "") -> HttpResponse:
    try:
        context = _admit(request, workspace)
    except Exception as failure:
        return error_response(failure)
    # Here, since they take most of a second to load, and many installations never need them.
    from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

    from deskhand import mcp

    tools = (catalog.CODE,) if code else catalog.TOOLS
    describe = partial(in_thread, catalog.describe, tools, context.actor, context.workspace)
    server = mcp.server(workspace, describe, partial(_call, tools, context))
    manager = StreamableHTTPSessionManager(
        server, stateless=True, max_request_body_size=settings.MAX_JSON_BYTES
    )

    async def serve(*connection: Any) -> None:
        async with manager.run():
            await manager.handle_request(*connection)

    return Handover(serve)
