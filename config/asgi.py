"""The ASGI router.

Django's own ASGI handler spools an upload before any view has checked its token, buffers streamed
replies, and opens a database connection for every request. Under WSGI, a chunked upload reads as
empty. Here views run in a pool of threads, and bodies, streams and long waits stay on the event
loop.
"""

import asyncio
import io
import re
from collections.abc import AsyncIterator, Awaitable, Iterator
from contextlib import aclosing, nullcontext, suppress
from functools import partial
from typing import Any, cast
from urllib.parse import parse_qsl, unquote

from django.conf import settings
from django.contrib.auth import SESSION_KEY
from django.contrib.sessions.backends.db import SessionStore
from django.core.handlers.asgi import ASGIRequest
from django.core.handlers.base import BaseHandler
from django.db import close_old_connections
from django.http import QueryDict, StreamingHttpResponse
from django.http.response import HttpResponseBase
from django.urls import Resolver404, get_resolver, resolve

from primitives.errors import DeskhandError
from sharing import preview_proxy
from sharing.services import previews
from toolkit.e2b import addresses
from toolkit.e2b.api import endpoint as e2b_endpoint
from toolkit.e2b.services import credentials
from workspaces import withdrawal
from workspaces.access import Actor
from workspaces.api import asgi, websocket
from workspaces.api.asgi import Body, Deferred, Handover, Message, Receive, Send, in_thread
from workspaces.api.endpoint import bearer_secret, record_bad_request
from workspaces.api.errors import error_response
from workspaces.api.websocket import Upgrade
from workspaces.services import tokens

_ANONYMOUS_BYTES = 1 << 20
_BATCH_BYTES = 1 << 20
_DRAIN_SECONDS = 1
_SAFE = ("GET", "HEAD")
_IN_A_WORKSPACE = re.compile(r"/(api/v1|teams/[\w.-]+)/workspaces/")


class Router:
    def __init__(self) -> None:
        self._django = BaseHandler()
        self._django.load_middleware()
        get_resolver().url_patterns  # noqa: B018  Otherwise the event loop would import the views.

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        asgi.charge_to_caller(scope)
        if e2b := addresses.address_of(scope):
            asgi.charge_to(e2b.caller)
            scope = addresses.for_port(scope) if e2b.port else addresses.for_views(scope, e2b)
        with withdrawal.watching():
            if label := previews.label_of(scope):
                asgi.charge_to(label.encode())  # Its visitors share threads, as one caller.
                await preview_proxy.serve(partial(previews.visit, label), scope, receive, send)
            elif e2b and e2b.port:
                await preview_proxy.serve(partial(credentials.visit, e2b), scope, receive, send)
            elif scope["type"] == "websocket":
                await self._serve_websocket(scope, receive, websocket.refusing(send))
            else:
                await self._serve(scope, receive, send)

    async def _serve_websocket(self, scope: Message, receive: Receive, send: Send) -> None:
        scope = scope | {"method": "GET", "scheme": scope["scheme"].replace("ws", "http")}
        try:
            if not _is_marked(scope, "takes_websocket"):
                raise DeskhandError("ENOENT", "There is no WebSocket at this address.")
            response = await in_thread(self._view, scope, b"")
            if isinstance(response, Upgrade):
                await response.run(receive, send)
                return
        except Exception as error:
            response = error_response(error)
        with suppress(OSError):
            await asgi.start_response(response, cast(Any, response).content, send)

    async def _serve(self, scope: Message, receive: Receive, send: Send) -> None:
        body = _body(receive)
        disconnect: asyncio.Task[None] | None = None
        try:
            try:
                is_upload = scope["method"] not in _SAFE and _is_marked(scope, "streams_body")
                whole = b"" if is_upload else await _read_whole(scope, body)
                if not is_upload:
                    disconnect = asyncio.create_task(asgi.until_disconnected(receive))
                response = await in_thread(self._view, scope, whole)
                if isinstance(response, Handover) and disconnect:
                    await response.application(scope, _replaying(whole, disconnect), send)
                    return
                if isinstance(response, Deferred):
                    response = await _finish(response, body, disconnect)
                first = await _first_batch(scope, response)
            except Exception as error:
                response = error_response(error)
                first = response.content
            if not disconnect:
                await _drain(scope, body)
            await _send(response, first, send, disconnect)
        finally:
            if disconnect:
                disconnect.cancel()

    def _view(self, scope: Message, body: bytes) -> HttpResponseBase:
        close_old_connections()
        return self._django.get_response(_request(scope, body))


def _path(scope: Message) -> tuple[str, str]:
    """Returns the decoded path and the error handler that it used. Under a workspace, that keeps
    the bytes that are not UTF-8, which Django would replace."""
    errors = "surrogateescape" if _IN_A_WORKSPACE.match(scope["path"]) else "replace"
    path = unquote(scope["raw_path"].decode("utf-8", errors), errors=errors)
    return path.rstrip("/") if path.startswith("/api/") else path, errors


def _is_marked(scope: Message, mark: str) -> bool:
    """Says whether the request's view has the decorator of this name."""
    try:
        view = resolve(_path(scope)[0]).func
    except Resolver404:
        return False
    handler = getattr(getattr(view, "view_class", None), scope["method"].lower(), view)
    return getattr(handler, mark, False)


def _request(scope: Message, body: bytes) -> ASGIRequest:
    path, errors = _path(scope)
    try:
        request = ASGIRequest(scope | {"path": path, "query_string": b""}, io.BytesIO(body))
    except (ValueError, LookupError) as error:
        raise DeskhandError("EINVAL", "The Content-Type header is not valid.") from error
    query = scope["query_string"].decode("utf-8", errors)
    request.META["QUERY_STRING"] = scope["query_string"].decode("latin-1")
    request.GET = cast(Any, QueryDict(mutable=True))
    for name, value in parse_qsl(query, keep_blank_values=True, errors=errors):
        cast(QueryDict, request.GET).appendlist(name, value)
    return request


async def _body(receive: Receive) -> Body:
    while True:
        async with withdrawal.interruptible():
            message = await asgi.next_message(receive)
        yield message["body"]
        if not message["more_body"]:
            return


def _authenticate(scope: Message) -> Actor | None:
    """Raises unless the request has a token, or is for a page and has a session."""
    client = (scope["client"] or [""])[0]
    if e2b := scope.get("e2b"):
        return e2b_endpoint.authenticate(e2b, client, "key" if e2b.api_key else "access")[0]
    if not scope["path"].startswith(("/api/", "/mcp/")):
        session = _request(scope, b"").COOKIES.get(settings.SESSION_COOKIE_NAME)
        if SESSION_KEY in SessionStore(session):
            return None
    header = dict(scope["headers"]).get(b"authorization", b"").decode("latin-1")
    return tokens.authenticate(bearer_secret(header), client)


async def _read_whole(scope: Message, body: Body) -> bytes:
    declared = int(dict(scope["headers"]).get(b"content-length", 0))
    whole = bytearray()
    actor, is_known = None, False
    async for piece in body:
        whole += piece
        size = max(len(whole), declared)
        if size <= min(_ANONYMOUS_BYTES, settings.MAX_JSON_BYTES):
            continue
        if not is_known:
            actor, is_known = await in_thread(_authenticate, scope), True
        if size > settings.MAX_JSON_BYTES:
            limit = f"{settings.MAX_JSON_BYTES} bytes (DESKHAND_MAX_JSON_BYTES)"
            error = DeskhandError("E2BIG", f"A request's body may be at most {limit}.")
            if actor:
                await in_thread(record_bad_request, actor, scope["path"], error)
            raise error
    return bytes(whole)


async def _drain(scope: Message, body: Body) -> None:
    """Reads a little more of a refused upload whose connection closes with the reply. Unread data
    would reset that connection, and the client could lose the reply."""
    headers = dict(scope["headers"])
    if headers.get(b"connection", b"").lower() == b"close" and b"expect" not in headers:
        with suppress(TimeoutError, DeskhandError):
            async with asyncio.timeout(_DRAIN_SECONDS):
                async for _ in body:
                    pass


def _replaying(body: bytes, disconnect: asyncio.Task[None]) -> Receive:
    waiting = [{"type": "http.request", "body": body}]

    async def receive() -> Message:
        if waiting:
            return waiting.pop()
        await asyncio.wait((disconnect,))
        return {"type": "http.disconnect"}

    return receive


async def _unless_disconnected(disconnect: asyncio.Task[None] | None, work: Awaitable[Any]) -> Any:
    """Awaits the work, and cancels it if the client disconnects first."""
    if disconnect is None:
        return await work
    task = asyncio.ensure_future(work)
    await asyncio.wait((task, disconnect), return_when=asyncio.FIRST_COMPLETED)
    if task.done():
        return task.result()
    task.cancel()
    await asyncio.wait((task,))
    raise DeskhandError("ECONNABORTED", "The request was cut off.")


async def _finish(
    deferred: Deferred, body: Body, disconnect: asyncio.Task[None] | None
) -> HttpResponseBase:
    async def finish() -> HttpResponseBase:
        # An upload is interrupted only between the pieces of its body, where it can clear up.
        async with withdrawal.interruptible() if disconnect else nullcontext():
            return await deferred.finish(body)

    response: HttpResponseBase = await _unless_disconnected(disconnect, finish())
    for name, value in deferred.items():  # The middleware has put its headers here.
        response.setdefault(name, value)
    return response


def _batch(pieces: Iterator[bytes]) -> bytes:
    batch = bytearray()
    for piece in pieces:
        batch += piece
        if len(batch) >= _BATCH_BYTES:
            break
    return bytes(batch)


async def _first_batch(scope: Message, response: HttpResponseBase) -> bytes:
    """Reads the body's start before the headers go out, so an early failure gets its own status."""
    if not isinstance(response, StreamingHttpResponse):
        return cast(bytes, cast(Any, response).content)
    if scope["method"] == "HEAD":
        response.streaming_content = []
    if response.is_async:
        return b""
    return await in_thread(_batch, cast(Iterator[bytes], response.streaming_content))


async def _remaining_batches(response: StreamingHttpResponse, first: bytes) -> AsyncIterator[bytes]:
    if response.is_async:
        async for piece in cast(AsyncIterator[bytes], response.streaming_content):
            yield piece
        return
    while len(first) >= _BATCH_BYTES:
        first = await in_thread(_batch, cast(Iterator[bytes], response.streaming_content))
        yield first


async def _send(
    response: HttpResponseBase, first: bytes, send: Send, disconnect: asyncio.Task[None] | None
) -> None:
    await asgi.start_response(response, first, send)
    if not isinstance(response, StreamingHttpResponse):
        return

    async def stream() -> None:
        async with aclosing(cast(Any, _remaining_batches(response, first))) as pieces:
            async for piece in pieces:
                # A thread cannot be interrupted, so a download is ended only while it sends.
                async with nullcontext() if response.is_async else withdrawal.interruptible():
                    await send({"type": "http.response.body", "body": piece, "more_body": True})
                if disconnect and disconnect.done():
                    return
        await send({"type": "http.response.body"})

    async def events() -> None:
        async with withdrawal.interruptible():
            await stream()

    watch = withdrawal.begin_stream()
    try:
        await (_unless_disconnected(disconnect, events()) if response.is_async else stream())
    except DeskhandError as error:
        if error is watch.error:
            # Events end in good order, and their client learns why when it connects again. A
            # download is left unfinished, which breaks the connection.
            if response.is_async:
                await send({"type": "http.response.body"})
        elif error.code != "ECONNABORTED":
            raise  # This breaks the connection, so the client does not take the body for whole.
    finally:
        await in_thread(response.close)
