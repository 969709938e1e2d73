"""Passes a preview's requests to the server in the container, and its answers back.

No view or middleware of Deskhand's runs on a preview's origin. That server is untrusted, and each
request gets a connection of its own to it.
"""

import asyncio
import re
import socket
from collections.abc import Callable
from contextlib import closing, suppress

import h11
from django.http import HttpResponse
from django.template.loader import render_to_string

from computerd import client
from primitives.errors import DeskhandError
from workspaces import withdrawal
from workspaces.api import asgi, websocket
from workspaces.api.asgi import Message, Receive, Send, in_thread
from workspaces.api.errors import STATUSES
from workspaces.errors import as_deskhand_error

Headers = list[tuple[bytes, bytes]]

_READ_BYTES = 1 << 18
# Each of these could reach beyond the preview's own origin.
_FAR_REACHING = {b"clear-site-data", b"strict-transport-security", b"alt-svc"}
_ADDED = [
    (b"referrer-policy", b"same-origin"),  # The address is the secret.
    (b"origin-agent-cluster", b"?1"),  # Without it, `document.domain` could join two previews.
    (b"x-robots-tag", b"noindex"),
]
_COOKIE_DOMAIN = re.compile(rb";\s*domain\s*=[^;]*", re.IGNORECASE)
_OWN_TOKEN = re.compile(rb"\s*bearer\s+dh_", re.IGNORECASE)


async def serve(
    visit: Callable[[str], client.Connection], scope: Message, receive: Receive, send: Send
) -> None:
    """`visit` takes the visitor's address, and lets the visitor in."""
    is_websocket, has_replied = scope["type"] == "websocket", False

    async def sending(message: Message) -> None:
        nonlocal has_replied
        has_replied = True
        await send(message)

    reply = websocket.refusing(sending) if is_websocket else sending
    try:
        with closing(await in_thread(visit, (scope["client"] or [""])[0])) as inside:
            if is_websocket:
                await _relay_websocket(inside.socket, scope, receive, reply)
            else:
                async with withdrawal.interruptible():
                    await _relay_http(inside.socket, scope, receive, reply)
    except Exception as failure:
        # A reply that is left unfinished breaks the connection, so nobody takes it for whole.
        error = as_deskhand_error(failure)
        if not has_replied:
            page = _page(error)
            with suppress(OSError):
                await asgi.start_response(page, page.content, reply)


def _page(error: DeskhandError) -> HttpResponse:
    is_down = error.code == "ECONNREFUSED"
    text = render_to_string("sharing/no_preview.html", {"error": error, "is_down": is_down})
    response = HttpResponse(text, status=STATUSES.get(error.code, 500))
    response["Cache-Control"] = "no-store"
    response["Content-Security-Policy"] = "default-src 'none'; style-src 'unsafe-inline'"
    return response


def _inward_headers(scope: Message) -> Headers:
    """`Host` stays, so that the server's own links and redirects lead back here."""
    return [
        (name, value)
        for name, value in scope["headers"]
        if name not in asgi.HOP_BY_HOP
        and not (name == b"authorization" and _OWN_TOKEN.match(value))
    ]


def _outward_headers(response: h11.Response) -> Headers:
    names = {name for name, _ in response.headers}
    dropped = asgi.NOT_SENT_BACK | _FAR_REACHING | {name for name, _ in _ADDED}
    dropped |= {b"content-length"} if b"transfer-encoding" in names else set()
    return _ADDED + [
        (name, _COOKIE_DOMAIN.sub(b"", value) if name == b"set-cookie" else value)
        for name, value in response.headers
        if name not in dropped
    ]


def _body_size(method: str, response: h11.Response) -> int:
    """Returns 0 unless a length alone says where the body ends."""
    headers = dict(response.headers)
    is_plain = method != "HEAD" and response.status_code not in (204, 304)
    return int(headers.get(b"content-length", 0)) * (
        is_plain and b"transfer-encoding" not in headers
    )


async def _copy(inside: socket.socket, data: bytes, left: int, send: Send) -> None:
    """h11 would copy each byte three more times, which is most of a large download's cost."""
    while True:
        await send({"type": "http.response.body", "body": data, "more_body": True})
        if not (left := left - len(data)):
            return
        if not (data := await asyncio.get_running_loop().sock_recv(inside, min(left, _READ_BYTES))):
            raise ConnectionError


async def _relay_websocket(
    inside: socket.socket, scope: Message, receive: Receive, send: Send
) -> None:
    sent = {name: value.decode("latin-1") for name, value in scope["headers"]}
    if b"origin" in sent and websocket.is_foreign(sent[b"origin"], sent[b"host"]):
        raise DeskhandError("EACCES", "A page of another origin may not open this WebSocket.")
    url = f"ws://{sent[b'host']}{asgi.target(scope).decode()}"

    async def relay(peer: websocket.WebSocket) -> None:
        await websocket.relay(peer, url, scope, _inward_headers(scope), sock=inside)

    try:
        await websocket.Upgrade(relay).run(receive, send)
    except websocket.Refused as refused:
        await asgi.start_response(refused.response, refused.response.content, send)


async def _relay_http(inside: socket.socket, scope: Message, receive: Receive, send: Send) -> None:
    loop, http = asyncio.get_running_loop(), h11.Connection(h11.CLIENT)

    async def write(event: h11.Event) -> None:
        with suppress(ConnectionError):  # The server may have answered without reading it all.
            await loop.sock_sendall(inside, http.send(event) or b"")

    async def inwards() -> None:
        headers = [*_inward_headers(scope), (b"connection", b"close")]
        await write(h11.Request(method=scope["method"], target=asgi.target(scope), headers=headers))
        has_more = True
        while has_more:
            message = await asgi.next_message(receive)
            has_more = message["more_body"]
            if message["body"]:
                await write(h11.Data(message["body"]))
        await write(h11.EndOfMessage())
        await asgi.until_disconnected(receive)

    async def outwards() -> None:
        while not isinstance(event := http.next_event(), h11.EndOfMessage):
            if event is h11.NEED_DATA:
                http.receive_data(await loop.sock_recv(inside, _READ_BYTES))
            elif isinstance(event, h11.Data):
                await send({"type": "http.response.body", "body": event.data, "more_body": True})
            elif isinstance(event, h11.Response) and event.status_code < 600:
                start = {"status": event.status_code, "headers": _outward_headers(event)}
                await send({"type": "http.response.start", **start})
                if size := _body_size(scope["method"], event):
                    await _copy(inside, http.trailing_data[0][:size], size, send)
                    break
            elif not isinstance(event, h11.InformationalResponse):
                raise ConnectionError
        await send({"type": "http.response.body"})

    try:
        await websocket.race(inwards(), outwards())
    except h11.LocalProtocolError:
        raise DeskhandError("EINVAL", "The request is not valid HTTP.") from None
    except (h11.RemoteProtocolError, OSError):
        message = "The server in the container closed the connection, or did not answer in HTTP."
        raise DeskhandError("ECONNREFUSED", message) from None
