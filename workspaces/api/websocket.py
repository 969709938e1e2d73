"""WebSockets. A handshake passes a view's gate like any GET, and the view returns an `Upgrade`."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.frames import EXTERNAL_CLOSE_CODES

from primitives.errors import DeskhandError
from workspaces import withdrawal
from workspaces.api.asgi import Message, Placeholder, Receive, Send, V
from workspaces.api.errors import STATUSES
from workspaces.errors import Denied

MESSAGE_BYTES = 4 << 20
_ERROR_CODES = 4000  # An error's close code is this plus its HTTP status.
_REASON_BYTES = 123
_CLOSE_SECONDS = 0.5
_OPEN_SECONDS = 30
_HANDSHAKE = (b"host", b"connection", b"upgrade", b"content-length", b"transfer-encoding")

Headers = Iterable[tuple[bytes, bytes]]


def takes_websocket(view: V) -> V:
    """The router lets a handshake through only to a view with this mark."""
    vars(view)["takes_websocket"] = True
    return view


def is_foreign(origin: str, host: str) -> bool:
    """Browsers let any page open a WebSocket, with the target's cookies. Only `Origin` tells."""
    with suppress(ValueError):
        return urlsplit(origin).netloc.lower() != host.lower()
    return True


def require(request: HttpRequest) -> None:
    if getattr(request, "scope", {}).get("type") != "websocket":
        raise DeskhandError("EINVAL", "This route is a WebSocket.")
    origin = request.headers.get("Origin")
    is_public = bool(settings.PUBLIC_URL) and origin == settings.PUBLIC_URL
    if origin is not None and not is_public and is_foreign(origin, request.get_host()):
        raise Denied("EACCES", "A page of another origin may not open this WebSocket.")


def refusing(send: Send) -> Send:
    """Lets an HTTP response answer a handshake."""

    def sending(message: Message) -> Awaitable[None]:
        is_http = message["type"].startswith("http.")
        more = {"type": f"websocket.{message['type']}", "body": message.get("body", b"")}
        return send(message | more if is_http else message)

    return sending


class WebSocket:
    """Sending raises OSError once the client has gone."""

    def __init__(self, receive: Receive, send: Send) -> None:
        self.is_open = False
        self.close_code = 1000  # It is the client's, once that has closed.
        self._receive, self._send = receive, send

    async def accept(self, subprotocol: str | None = None) -> None:
        await self._send({"type": "websocket.accept", "subprotocol": subprotocol})
        self.is_open = True

    async def __aiter__(self) -> AsyncIterator[Any]:
        """Yields text as str, and binary messages as bytes."""
        while (message := await self._receive())["type"] != "websocket.disconnect":
            if message["type"] == "websocket.receive":
                yield message["bytes"] if message.get("text") is None else message["text"]
        self.is_open, self.close_code = False, message["code"]

    async def send(self, data: str | bytes) -> None:
        kind = "text" if isinstance(data, str) else "bytes"
        await self._send({"type": "websocket.send", kind: data})

    async def close(self, code: int = 1000, reason: str = "") -> None:
        if self.is_open:
            self.is_open = False
            short = reason.encode(errors="replace")[:_REASON_BYTES].decode(errors="ignore")
            with suppress(OSError, RuntimeError):
                await self._send({"type": "websocket.close", "code": code, "reason": short})


class Upgrade(Placeholder):
    """The view has let the handshake in. `serve` accepts it, and the socket closes at its end."""

    def __init__(self, serve: Callable[[WebSocket], Awaitable[None]]) -> None:
        super().__init__()
        self._serve = serve

    async def run(self, receive: Receive, send: Send) -> None:
        """Raises only while the handshake can still be refused."""
        peer = WebSocket(receive, send)
        withdrawal.begin_stream()
        try:
            async with withdrawal.interruptible():
                await self._serve(peer)
                await peer.close()
        except DeskhandError as error:
            if not peer.is_open:
                raise
            with suppress(TimeoutError):  # A client that has stopped reading is just dropped.
                async with asyncio.timeout(_CLOSE_SECONDS):
                    code = _ERROR_CODES + STATUSES.get(error.code, 500)
                    await peer.close(code, f"{error.code}: {error.message}")
        except OSError:
            await peer.close(1011)


async def race(*work: Awaitable[Any]) -> None:
    """Returns or raises as the first of them does, and cancels the others."""
    tasks = list(map(asyncio.ensure_future, work))
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    done.pop().result()


class Refused(Exception):
    """The other server has answered a handshake with an ordinary response."""

    def __init__(self, response: HttpResponse) -> None:
        self.response = response


class _Connect(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        """The other server may be untrusted, and must not send this one elsewhere."""
        return exc


async def relay(
    peer: WebSocket, url: str, scope: Message, headers: Headers, **options: Any
) -> None:
    """Opens the same WebSocket to another server, and passes messages both ways."""
    passed = [
        (name.decode("latin-1"), value.decode("latin-1"))
        for name, value in headers
        if name not in _HANDSHAKE and not name.startswith(b"sec-websocket-")
    ]
    options |= {"additional_headers": passed, "subprotocols": scope["subprotocols"] or None}
    options |= {"proxy": None, "compression": None, "user_agent_header": None, "max_queue": 1}
    options |= {"max_size": MESSAGE_BYTES, "ping_interval": None, "close_timeout": _CLOSE_SECONDS}
    try:
        other = await _Connect(url, open_timeout=_OPEN_SECONDS, **options)
    except InvalidStatus as error:
        reply = error.response
        kind = next(iter(reply.headers.get_all("Content-Type")), "text/plain")
        status = reply.status_code if 400 <= reply.status_code < 600 else 502
        raise Refused(HttpResponse(bytes(reply.body), kind, status)) from None
    except (OSError, ValueError, WebSocketException) as error:
        message = f"The server behind it did not open the WebSocket: {type(error).__name__}."
        raise DeskhandError("ECONNREFUSED", message) from error

    async def inwards() -> None:
        async for message in peer:
            await other.send(message)
        await other.close(_sendable(peer.close_code, 1000))

    async def outwards() -> None:
        async for message in other:
            await peer.send(message)

    try:
        await peer.accept(other.subprotocol)
        with suppress(ConnectionClosed):
            await race(inwards(), outwards())
        if other.close_code == 1005:  # It closed in good order, and gave no code.
            await peer.close()
        await peer.close(_sendable(other.close_code, 1011), other.close_reason or "")
    finally:
        other.transport.abort()


def _sendable(code: int | None, otherwise: int) -> int:
    return code if code and (code in EXTERNAL_CLOSE_CODES or 3000 <= code < 5000) else otherwise
