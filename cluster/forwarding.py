"""Any node takes any request, and passes it to the home of its workspace."""

import asyncio
import logging
import re
import string
import time
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import quote, urlsplit

import httpcore
from django.conf import settings

from cluster import node_auth, request_routing
from cluster.peer_health import PING, WATCH_SECONDS, PeerHealth
from cluster.request_routing import Place
from primitives.errors import DeskhandError
from workspaces.api.asgi import (
    Application,
    Message,
    Receive,
    Send,
    in_thread,
    next_message,
    work_for_caller,
)
from workspaces.api.errors import error_response

log = logging.getLogger(__name__)


_LINK = node_auth.HEADER.lower().encode()
_OF_ONE_HOP = {b"connection", b"keep-alive", b"te", b"trailer", b"upgrade", b"expect", _LINK}
_MISDIRECTED = 421
_KEPT_BYTES = 1 << 20
_PAUSE_SECONDS = 0.05


class _NotTaken(Exception):
    """The other node has done nothing."""


class _Unreachable(Exception):
    """Nothing was sent."""


class _Body:
    """Keeps what it has read, while that is little, for another try."""

    def __init__(self, receive: Receive) -> None:
        self._receive = receive
        self._kept: list[Message] = []
        self._size = 0
        self.has_ended = asyncio.Event()

    @property
    def can_repeat(self) -> bool:
        return self._size <= _KEPT_BYTES

    def again(self) -> Receive:
        waiting = self._kept[::-1]

        async def receive() -> Message:
            return waiting.pop() if waiting else await self._receive()

        return receive

    async def pieces(self) -> AsyncIterator[bytes]:
        for message in list(self._kept):
            yield message["body"]
        while not self.has_ended.is_set():
            message = await next_message(self._receive)
            self._size += len(message["body"])
            self._kept = [*self._kept, message] if self.can_repeat else []
            if not message["more_body"]:
                self.has_ended.set()
            yield message["body"]

    async def until_client_leaves(self) -> None:
        await self.has_ended.wait()
        while (await self._receive())["type"] != "http.disconnect":
            pass


def _target(scope: Message) -> bytes:
    raw = scope["raw_path"] + (scope["query_string"] and b"?" + scope["query_string"])
    return quote(raw, safe=string.punctuation).encode()


def _subject(node_id: Any, scope: Message) -> list[Any]:
    return [node_id.hex, scope["method"], _target(scope).decode()]


async def _send_status(status: int, send: Send) -> None:
    await send({"type": "http.response.start", "status": status, "headers": []})
    await send({"type": "http.response.body"})


async def _send_error(error: Exception, send: Send) -> None:
    response = error_response(error)
    response["Content-Length"] = len(response.content)
    headers = [(name.encode(), value.encode()) for name, value in response.items()]
    await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
    await send({"type": "http.response.body", "body": response.content})


class Forwarder:
    def __init__(self, application: Application) -> None:
        self._application = application
        self._pool = httpcore.AsyncConnectionPool(
            max_connections=None, max_keepalive_connections=64, keepalive_expiry=30
        )
        self._peer_health = PeerHealth(self._pool)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope.get("path") == PING:
            return await _send_status(204, send)
        if scope["type"] != "http" or not (route := request_routing.route_of(scope)):
            return await self._application(scope, receive, send)
        work_for_caller(scope)
        has_begun = False

        async def sending(message: Message) -> None:
            nonlocal has_begun
            has_begun = True
            await send(message)

        try:
            if header := dict(scope["headers"]).get(_LINK):
                return await self._serve_forwarded(header, route, scope, receive, sending)
            return await self._serve(route, scope, _Body(receive), sending)
        except Exception as error:
            if not has_begun:
                return await _send_error(error, send)
            if not isinstance(error, DeskhandError):
                raise
            # A reply that is left unfinished breaks the connection, so nobody takes it for whole.
            return None

    async def _here(self, place: Place, scope: Message, receive: Receive, send: Send) -> None:
        try:
            await self._application(scope, receive, send)
        finally:
            place.leave()

    async def _serve_forwarded(
        self, header: bytes, route: re.Match[str], scope: Message, receive: Receive, send: Send
    ) -> None:
        """It is never sent on. Its sender may have given up long ago, while this node was frozen,
        and it must not then overtake what the client did next."""
        facts = node_auth.opened(_subject(settings.NODE_ID, scope), header.decode("latin-1"))
        headers = [(n, v) for n, v in scope["headers"] if n not in (_LINK, b"host")]
        scope = scope | {"client": facts["client"], "scheme": facts["scheme"]}
        scope["headers"] = [(b"host", facts["host"].encode("latin-1")), *headers]
        place = await in_thread(request_routing.find, route, dict(headers), may_place=False)
        if not place.is_closed and (place.workspace and place.workspace.epoch) == facts["epoch"]:
            return await self._here(place, scope, receive, send)
        place.leave()
        return await _send_status(_MISDIRECTED, send)

    async def _serve(self, route: re.Match[str], scope: Message, body: _Body, send: Send) -> None:
        """Waits out a failover, so that a client sees only a delay."""
        deadline = time.monotonic() + 2 * settings.LEASE_SECONDS + 5
        problem = DeskhandError("EUNAVAILABLE", "The workspace is moving. Nothing was done.")
        while time.monotonic() < deadline and body.can_repeat:
            try:
                place = await in_thread(
                    request_routing.find, route, dict(scope["headers"]), may_place=True
                )
            except DeskhandError as error:
                problem = error
            else:
                if not (place.node or place.is_closed):
                    return await self._here(place, scope, body.again(), send)
                try:
                    if place.node and await self._forward(place, scope, body, send):
                        return None
                except _Unreachable:
                    message = f"The node {place.node} cannot be reached at its DESKHAND_NODE_URL."
                    problem = DeskhandError("EUNAVAILABLE", f"{message} Nothing was done.")
            await asyncio.sleep(_PAUSE_SECONDS)
        raise problem

    async def _forward(self, place: Place, scope: Message, body: _Body, send: Send) -> bool:
        """False if it may be tried again."""
        has_begun, since = asyncio.Event(), time.monotonic()
        relay = asyncio.create_task(self._relay(place, scope, body, send, has_begun))
        leaving = asyncio.create_task(body.until_client_leaves())
        try:
            while not (
                await asyncio.wait(
                    (relay, leaving), timeout=WATCH_SECONDS, return_when="FIRST_COMPLETED"
                )
            )[0]:
                if await self._peer_health.is_hopeless(place, since) and not relay.done():
                    break
            if relay.done():
                relay.result()
            if relay.done() or leaving.done():
                return True
        except _NotTaken:
            return False
        except (httpcore.NetworkError, httpcore.RemoteProtocolError) as error:
            log.info("The link to the node %s broke: %r", place.node, error)
        finally:
            relay.cancel()
            leaving.cancel()
            await asyncio.wait((relay, leaving))
        if scope["method"] in ("GET", "HEAD") and not has_begun.is_set():
            return False
        message = f"The node {place.node} stopped answering. A change may have taken effect."
        raise DeskhandError("EUNAVAILABLE", message)

    async def _relay(
        self, place: Place, scope: Message, body: _Body, send: Send, has_begun: asyncio.Event
    ) -> None:
        assert place.node
        sent = dict(scope["headers"])
        facts = {
            "client": scope["client"],
            "scheme": scope["scheme"],
            "host": sent.get(b"host", b"").decode("latin-1"),
            "epoch": place.workspace and place.workspace.epoch,
        }
        headers = [(n, v) for n, v in scope["headers"] if n not in _OF_ONE_HOP and n != b"host"]
        headers.append((_LINK, node_auth.seal(_subject(place.node.id, scope), facts).encode()))
        if not sent.keys() & {b"content-length", b"transfer-encoding"}:
            headers.append((b"content-length", b"0"))
        node = urlsplit(place.node.url)
        url = httpcore.URL(
            scheme=node.scheme, host=node.hostname or "", port=node.port, target=_target(scope)
        )
        options = {"timeout": {"connect": 3}}
        try:
            async with self._pool.stream(
                scope["method"], url, headers=headers, content=body.pieces(), extensions=options
            ) as reply:
                if reply.status == _MISDIRECTED:
                    raise _NotTaken
                dropped = _OF_ONE_HOP | {b"date", b"transfer-encoding"}
                kept = [
                    (name, value) for name, value in reply.headers if name.lower() not in dropped
                ]
                has_begun.set()
                await send({"type": "http.response.start", "status": reply.status, "headers": kept})
                async for piece in reply.aiter_stream():
                    await send({"type": "http.response.body", "body": piece, "more_body": True})
        except (httpcore.ConnectError, httpcore.ConnectTimeout):
            raise _Unreachable from None
        except httpcore.LocalProtocolError:
            raise DeskhandError("EINVAL", "The request is not valid HTTP.") from None
        await send({"type": "http.response.body"})
