"""Any node takes any request, and passes it to the home of its workspace."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import closing
from typing import Any
from urllib.parse import urlsplit

import httpcore
from django.conf import settings

from cluster import node_auth, node_tls, request_routing
from cluster.models import Node
from cluster.peer_health import PING, WATCH_SECONDS, PeerHealth
from cluster.request_routing import Destination, Route
from primitives.errors import DeskhandError
from toolkit.e2b.addresses import Address
from workspaces.api import asgi, websocket
from workspaces.api.asgi import Application, Message, Receive, Send, in_thread
from workspaces.api.errors import error_response

log = logging.getLogger(__name__)


_SIGNATURE = node_auth.FORWARDED.lower().encode()
_NOT_SENT_ON = asgi.HOP_BY_HOP | {_SIGNATURE, b"host"}
_NOT_SENT_BACK = asgi.NOT_SENT_BACK | {_SIGNATURE}
_MISDIRECTED = 421
_KEPT_BYTES = 1 << 20
_PAUSE_SECONDS = 0.05


class _Misdirected(Exception):
    """The other node cannot serve the workspace now, and has done nothing."""


class _Unreachable(DeskhandError):
    def __init__(self, node: Node) -> None:
        message = f"The node {node} cannot be reached at its DESKHAND_NODE_URL. Nothing was done."
        super().__init__("EUNAVAILABLE", message)


class _Request:
    """Tracks one request and its reply. A small body is kept, so that it can be sent again."""

    def __init__(self, scope: Message, receive: Receive, send: Send) -> None:
        self.scope, self.receive, self._send = scope, receive, send
        self.has_reply = False
        self._kept: list[Message] = []
        self._size = 0
        self._has_ended = asyncio.Event()

    async def send(self, message: Message) -> None:
        self.has_reply = True
        await self._send(message)

    @property
    def can_repeat(self) -> bool:
        return self._size <= _KEPT_BYTES

    def replay(self) -> Receive:
        waiting = self._kept[::-1]

        async def receive() -> Message:
            return waiting.pop() if waiting else await self.receive()

        return receive

    async def pieces(self) -> AsyncIterator[bytes]:
        for message in list(self._kept):
            yield message["body"]
        while not self._has_ended.is_set():
            message = await asgi.next_message(self.receive)
            self._size += len(message["body"])
            self._kept = [*self._kept, message] if self.can_repeat else []
            if not message["more_body"]:
                self._has_ended.set()
            yield message["body"]

    async def until_disconnected(self) -> None:
        await self._has_ended.wait()
        await asgi.until_disconnected(self.receive)


def _subject(node_id: Any, scope: Message) -> list[Any]:
    return [node_id.hex, scope.get("method", "WEBSOCKET"), asgi.target(scope).decode()]


def _signed_headers(destination: Destination, scope: Message) -> list[tuple[bytes, bytes]]:
    assert destination.node
    claims = {
        "client": scope["client"],
        "scheme": scope["scheme"],
        "host": dict(scope["headers"]).get(b"host", b"").decode("latin-1"),
        "epoch": destination.epoch,
    }
    signature = node_auth.sign(_subject(destination.node.id, scope), claims).encode()
    headers = [(n, v) for n, v in scope["headers"] if n not in _NOT_SENT_ON]
    return [*headers, (_SIGNATURE, signature)]


def _as_sent(scope: Message, signature: bytes) -> tuple[Message, int | None]:
    """Returns a forwarded request as its client sent it, and the epoch that it is meant for."""
    claims = node_auth.verify(_subject(settings.NODE_ID, scope), signature.decode("latin-1"))
    headers = [(n, v) for n, v in scope["headers"] if n not in (_SIGNATURE, b"host")]
    headers.insert(0, (b"host", claims["host"].encode("latin-1")))
    sent = {"client": claims["client"], "scheme": claims["scheme"], "headers": headers}
    return scope | sent, claims["epoch"]


async def _send_status(status: int, send: Send) -> None:
    await send({"type": "http.response.start", "status": status, "headers": []})
    await send({"type": "http.response.body"})


async def _relay_websocket(destination: Destination, request: _Request) -> None:
    """The home checks the handshake, and closes the socket when access is withdrawn."""
    node, scope = destination.node, request.scope
    assert node
    url = node.url.replace("http", "ws", 1) + asgi.target(scope).decode()
    peer = websocket.WebSocket(request.receive, request.send)
    tls = node_tls.verifying() if url.startswith("wss:") else None
    try:
        await websocket.relay(peer, url, scope, _signed_headers(destination, scope), ssl=tls)
    except websocket.Refused as refused:
        if refused.response.status_code == _MISDIRECTED:
            raise _Misdirected from None
        await asgi.start_response(refused.response, refused.response.content, request.send)
    except DeskhandError:
        raise _Unreachable(node) from None
    except OSError:  # The client has gone.
        return


class Forwarder:
    def __init__(self, application: Application) -> None:
        self._application = application
        self._pool = httpcore.AsyncConnectionPool(
            node_tls.verifying(),
            max_connections=None,
            max_keepalive_connections=64,
            keepalive_expiry=30,
        )
        self._peer_health = PeerHealth(self._pool)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        route, signature = request_routing.route_of(scope), dict(scope["headers"]).get(_SIGNATURE)
        send = websocket.refusing(send) if scope["type"] == "websocket" else send
        if not (route or signature):
            if scope["path"] == PING:
                return await _send_status(204, send)
            return await self._application(scope, receive, send)
        if isinstance(route, Address):
            asgi.charge_to(route.caller)
        else:
            asgi.charge_to_caller(scope)
        request = _Request(scope, receive, send)
        try:
            if signature:
                return await self._serve_forwarded(request, signature)
            assert route
            return await self._serve(route, request)
        except Exception as error:
            if not request.has_reply:
                response = error_response(error)
                return await asgi.start_response(response, response.content, send)
            if not isinstance(error, DeskhandError):
                raise
            # A reply that is left unfinished breaks the connection, so nobody takes it for whole.
            return None

    async def _serve_forwarded(self, request: _Request, signature: bytes) -> None:
        """Never forwards the request again. It may have sat in this node's socket while the node
        was frozen, and must not then overtake the client's later writes."""
        scope, epoch = _as_sent(request.scope, signature)
        if route := request_routing.route_of(scope):
            headers = dict(scope["headers"])
            destination = await in_thread(request_routing.find, route, headers, may_assign=False)
            with closing(destination):
                if not destination.must_wait and destination.epoch == epoch:
                    return await self._application(scope, request.receive, request.send)
        return await _send_status(_MISDIRECTED, request.send)

    async def _serve(self, route: Route, request: _Request) -> None:
        """Waits out a failover, so that a client sees only a delay."""
        headers = dict(request.scope["headers"])
        deadline = time.monotonic() + 2 * settings.LEASE_SECONDS + 5
        problem = DeskhandError("EUNAVAILABLE", "The workspace is moving. Nothing was done.")
        while time.monotonic() < deadline and request.can_repeat:
            try:
                destination = await in_thread(request_routing.find, route, headers, may_assign=True)
            except DeskhandError as error:
                problem = error
            else:
                if not (destination.node or destination.must_wait):
                    with closing(destination):
                        await self._application(request.scope, request.replay(), request.send)
                    return
                try:
                    if destination.node and await self._forward(destination, request):
                        return
                except _Unreachable as error:
                    problem = error
            await asyncio.sleep(_PAUSE_SECONDS)
        raise problem

    async def _forward(self, destination: Destination, request: _Request) -> bool:
        """Returns False if the request got no reply and is safe to try again."""
        since = time.monotonic()
        is_websocket = request.scope["type"] == "websocket"
        passing = _relay_websocket if is_websocket else self._relay
        relay = asyncio.create_task(passing(destination, request))
        disconnect = asyncio.create_task(request.until_disconnected())
        try:
            while True:
                done, _ = await asyncio.wait(
                    (relay, disconnect), timeout=WATCH_SECONDS, return_when="FIRST_COMPLETED"
                )
                if done or await self._peer_health.should_give_up(destination, since):
                    break
            if relay.done():
                relay.result()
            if relay.done() or disconnect.done():
                return True
        except _Misdirected:
            return False
        except (httpcore.NetworkError, httpcore.RemoteProtocolError) as error:
            log.info("The link to the node %s broke: %r", destination.node, error)
        finally:
            relay.cancel()
            disconnect.cancel()
            await asyncio.wait((relay, disconnect))
        if request.scope.get("method", "GET") in ("GET", "HEAD") and not request.has_reply:
            return False
        message = f"The node {destination.node} stopped answering. A change may have taken effect."
        raise DeskhandError("EUNAVAILABLE", message)

    async def _relay(self, destination: Destination, request: _Request) -> None:
        node, scope, send = destination.node, request.scope, request.send
        assert node
        headers = _signed_headers(destination, scope)
        if not dict(headers).keys() & {b"content-length", b"transfer-encoding"}:
            headers.append((b"content-length", b"0"))
        peer = urlsplit(node.url)
        url = httpcore.URL(
            scheme=peer.scheme, host=peer.hostname or "", port=peer.port, target=asgi.target(scope)
        )
        options = {"timeout": {"connect": 3}}
        try:
            async with self._pool.stream(
                scope["method"], url, headers=headers, content=request.pieces(), extensions=options
            ) as reply:
                if reply.status == _MISDIRECTED:
                    raise _Misdirected
                kept = [(n, v) for n, v in reply.headers if n.lower() not in _NOT_SENT_BACK]
                await send({"type": "http.response.start", "status": reply.status, "headers": kept})
                async for piece in reply.aiter_stream():
                    await send({"type": "http.response.body", "body": piece, "more_body": True})
        except (httpcore.ConnectError, httpcore.ConnectTimeout):
            raise _Unreachable(node) from None
        except httpcore.LocalProtocolError:
            raise DeskhandError("EINVAL", "The request is not valid HTTP.") from None
        await send({"type": "http.response.body"})
