"""MCP over streamable HTTP, at /mcp/{workspace} and /mcp/{workspace}/code.

Each request passes the API's gate in a Django view, and then gets an SDK server of its own. No
session is stored, so a revoked token stops at once and a restart breaks no client. The session id
that a client is given only tells whose call a cancellation means.
"""

import asyncio
import secrets
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Iterator, MutableMapping
from contextlib import contextmanager
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.http.request import split_domain_port, validate_host
from django.views.decorators.csrf import csrf_exempt

from deskhand.errors import error
from primitives.errors import DeskhandError
from toolkit import catalog
from toolkit.definition import Context, Tool
from workspaces import withdrawal
from workspaces.access import find_workspace, gate
from workspaces.api.asgi import Handover, in_thread
from workspaces.api.endpoint import actor_of_token
from workspaces.api.errors import error_response
from workspaces.api.parsing import parse_json
from workspaces.errors import Denied, suppress_codes
from workspaces.quotas import rate

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
CallId = tuple[object, ...]

_SESSION = "Mcp-Session-Id"
_CANCELLED = "notifications/cancelled"
_CANCELLATION_BYTES = 1 << 16
_LONGEST_ID = 200

# A cancellation comes in another request than the call that it ends. All of a workspace's
# requests reach one process, in a cluster too, so memory is enough to match them.
_running: dict[CallId, list[asyncio.Event]] = {}
_cancelled_early: deque[CallId] = deque(maxlen=1000)  # A cancellation can overtake its call.


def _is_foreign(origin: str) -> bool:
    """MCP requires this check, against pages that rebind their own name."""
    try:
        host, _ = split_domain_port(urlsplit(origin).netloc)
    except ValueError:
        return True
    return not validate_host(host, settings.ALLOWED_HOSTS)


def _message(request: HttpRequest) -> Message:
    with suppress_codes("EINVAL"):
        return dict(parse_json(request.body))
    return {}  # The SDK answers it in JSON-RPC's own way.


def _call_id(request: HttpRequest, context: Context, number: object) -> CallId:
    """Every client counts its requests from the start, so the session tells them apart."""
    session = request.headers.get(_SESSION, "")[:_LONGEST_ID]
    return context.actor.token_id, context.workspace.id, session, repr(number)[:_LONGEST_ID]


@contextmanager
def _cancellable(call: CallId) -> Iterator[asyncio.Event]:
    """The event is set when the client gives the call up."""
    is_cancelled = asyncio.Event()
    if call in _cancelled_early:
        _cancelled_early.remove(call)
        is_cancelled.set()
    _running.setdefault(call, []).append(is_cancelled)
    try:
        yield is_cancelled
    finally:
        _running[call].remove(is_cancelled)
        if not _running[call]:
            del _running[call]


def _cancel(request: HttpRequest, call: CallId) -> None:
    match _running.get(call, []):
        case [only]:  # Among several, it might end another client's command.
            only.set()
        case [] if request.headers.get(_SESSION):  # Only within a session is an id never reused.
            _cancelled_early.append(call)


def _admit(request: HttpRequest, name: str) -> tuple[Context, Message]:
    actor = actor_of_token(request)
    is_small = len(request.body) <= _CANCELLATION_BYTES
    message = _message(request) if is_small else {}
    # Like a kill, a cancellation ends something that may be running away.
    if message.get("method") != _CANCELLED:
        rate.admit(actor)
    workspace = find_workspace(actor, catalog.CALL, name)
    with gate(actor, catalog.CALL, workspace):
        if "Origin" in request.headers and _is_foreign(request.headers["Origin"]):
            raise Denied("EACCES", "Its Origin is not in DESKHAND_ALLOWED_HOSTS.")
        context = catalog.context_of(request, actor, workspace)
        return context, message if is_small else _message(request)


async def _call(tools: tuple[Tool, ...], context: Context, name: str, arguments: Any) -> Any:
    try:
        async with withdrawal.interruptible():
            return await catalog.call_async(tools, context, name, arguments)
    except DeskhandError as refusal:
        raise error(refusal.code, refusal.message, **refusal.as_json()) from None


@csrf_exempt
def endpoint(request: HttpRequest, workspace: str, code: str = "") -> HttpResponse:
    try:
        context, message = _admit(request, workspace)
    except Exception as failure:
        return error_response(failure)
    # The SDK takes most of a second to load, and many installations never need it.
    from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

    from deskhand import mcp

    tools = (catalog.CODE,) if code else catalog.TOOLS
    describe = partial(in_thread, catalog.describe, tools, context.actor, context.workspace)
    server = mcp.server(workspace, describe, partial(_call, tools, context))
    manager = StreamableHTTPSessionManager(
        server, stateless=True, max_request_body_size=settings.MAX_JSON_BYTES
    )

    method, params = message.get("method"), message.get("params")
    own_id = _call_id(request, context, message.get("id"))

    async def handle(scope: Message, receive: Receive, send: Send) -> None:
        async with manager.run():
            await manager.handle_request(scope, receive, send)

    async def serve(scope: Message, receive: Receive, send: Send) -> None:
        if method == "tools/call":
            with _cancellable(own_id) as is_cancelled:
                await _until(is_cancelled, partial(handle, scope, receive), send)
            return
        if method == _CANCELLED and isinstance(params, dict):
            _cancel(request, _call_id(request, context, params.get("requestId")))
        await handle(scope, receive, _with_session(send) if method == "initialize" else send)

    return Handover(serve)


def _with_session(send: Send) -> Send:
    header = _SESSION.lower().encode(), secrets.token_hex(16).encode()

    async def sending(message: Message) -> None:
        if message["type"] == "http.response.start":
            message = {**message, "headers": [*message["headers"], header]}
        await send(message)

    return sending


async def _until(
    is_cancelled: asyncio.Event, answer: Callable[[Send], Coroutine[Any, Any, None]], send: Send
) -> None:
    """A call that is cancelled gets no answer, as MCP asks. Its stream just ends."""
    last: Message = {}

    async def sending(message: Message) -> None:
        nonlocal last
        await send(message)
        last = message

    if not is_cancelled.is_set():
        async with asyncio.TaskGroup() as tasks:
            both = tasks.create_task(answer(sending)), tasks.create_task(is_cancelled.wait())
            await asyncio.wait(both, return_when=asyncio.FIRST_COMPLETED)
            for task in both:
                task.cancel()
    if is_cancelled.is_set():
        if not last:
            headers = [(b"content-type", b"text/event-stream")]
            await sending({"type": "http.response.start", "status": 200, "headers": headers})
        if last.get("more_body", "status" in last):
            await send({"type": "http.response.body"})
