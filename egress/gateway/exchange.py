"""Passes one allowed request on, and its reply back. The client follows redirects itself."""

import asyncio
from contextlib import suppress
from typing import Any

import h11

from computerd.gateway import HEADER
from egress.gateway import dialling, messages
from egress.gateway.attempts import Attempt
from egress.gateway.injection import Injection
from egress.gateway.messages import Headers, Peer
from egress.gateway.relay import alongside, relay
from egress.refusals import Refusal
from egress.urls import Url

# With these a server acts on another method, path or host than the one that was judged.
_OVERRIDES = (
    *(b"x-http-method", b"x-http-method-override", b"x-method-override"),
    *(b"x-original-url", b"x-rewrite-url", b"x-forwarded-host", b"forwarded"),
)
_UPGRADE = [(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")]
_HALF_CLOSED_SECONDS = 2


class Exchange:
    def __init__(self, attempt: Attempt, client: Peer, request: h11.Request, url: Url) -> None:
        self._attempt, self._client, self._request, self._url = attempt, client, request, url
        self._decision = attempt.decision
        self._injection = Injection(attempt.workspace.team_id, self._decision.secrets)
        self._is_switched = False
        if messages.value(request.headers, b"upgrade"):  # It must not outlast a secret's removal.
            attempt.may_continue = lambda decision: decision.secrets == self._decision.secrets

    async def run(self, upstream: dialling.Upstream) -> bool:
        """Returns whether the upstream connection can take another request."""
        self._upstream, self._server = upstream, Peer(upstream.wire, h11.CLIENT)
        if self._injection.names:
            self._attempt.detail["secrets"] = self._injection.names
        with suppress(OSError):  # Reading the reply will report the failure.
            await self._server.send(self._outgoing())
        await alongside(self._download(), self._upload())
        self._server.release()
        self._client.release()
        if self._is_switched:
            await relay(self._client.wire, upstream.wire, self._attempt.count)
        upstream.is_used = True
        return self._server.is_reusable

    def _outgoing(self) -> h11.Request:
        request, origin = self._request, self._url.origin
        is_watched = self._decision.is_narrow or self._decision.secrets
        headers = messages.end_to_end(request)
        headers = messages.without(headers, b"host", *(_OVERRIDES if is_watched else ()))
        headers = [(b"Host", origin.authority.encode()), *self._injection.added_to(headers)]
        if messages.value(request.headers, b"transfer-encoding"):
            headers.append((b"Transfer-Encoding", b"chunked"))
        # Only WebSocket may upgrade. After an upgrade to HTTP/2, requests would pass unseen.
        if messages.value(request.headers, b"upgrade").lower() == b"websocket":
            headers += _UPGRADE
        target = self._decision.path + self._url.query
        if self._upstream.is_proxy:
            target, headers = f"{origin}{target}", headers + dialling.proxy_credentials()
        return h11.Request(method=request.method, target=target, headers=headers)

    async def _upload(self) -> None:
        """Sends the request's body, and then raises if the client leaves before the reply ends."""
        while True:
            event = await self._client.next()
            is_data = isinstance(event, h11.Data)
            try:
                await self._server.send(event if is_data else h11.EndOfMessage())
            except (OSError, h11.LocalProtocolError):
                return  # A server may answer without reading all.
            if not is_data:
                break
            self._attempt.count(len(event.data), 0)
        if data := await self._client.wire.receive():
            self._client.wire.unread(data)
            while not self._client.wire.has_finished():
                await asyncio.sleep(_HALF_CLOSED_SECONDS)
        await asyncio.sleep(_HALF_CLOSED_SECONDS)
        raise ConnectionAbortedError

    async def _next(self) -> Any:
        try:
            return await self._server.next()
        except (OSError, h11.RemoteProtocolError) as error:
            has_begun = self._client.http.our_state is not h11.SEND_RESPONSE
            # If a kept connection had just been closed, closing too makes the client try again.
            if has_begun or self._upstream.is_used:
                # HTTP/1.0 may have no other sign that a reply is not whole than a reset.
                is_framed = self._request.http_version != b"1.0"
                raise (EOFError if is_framed else ConnectionAbortedError) from error
            message = f"{self._url.origin} did not answer in HTTP."
            raise Refusal(502, "error", message) from error

    def _head(self, reply: h11.Response | h11.InformationalResponse, added: Headers) -> bytes:
        hide = self._injection.hide
        headers = messages.without(messages.end_to_end(reply), HEADER)
        event = type(reply)(
            status_code=reply.status_code,
            reason=hide(reply.reason),
            headers=[(hide(name), hide(text)) for name, text in headers] + added,
        )
        return self._client.http.send(event) or b""

    async def _download(self) -> None:
        client, attempt = self._client, self._attempt
        while isinstance(reply := await self._next(), h11.InformationalResponse):
            self._is_switched = reply.status_code == 101
            if self._request.http_version != b"1.0":
                await client.wire.send(self._head(reply, _UPGRADE if self._is_switched else []))
            if self._is_switched:
                break
        attempt.detail["status"] = reply.status_code
        if self._is_switched:
            return
        is_empty = self._request.method == b"HEAD" or reply.status_code in (204, 304)
        stated = messages.value(messages.end_to_end(reply), b"content-length")
        length = 0 if is_empty else int(stated) if stated else None
        pending, is_last = self._head(reply, []), False
        while True:
            # The event precedes the last byte, so that an execution cannot end before its events.
            if is_last or attempt.received == length:
                await attempt.record()
            await client.wire.send(pending)
            if is_last:
                return
            event = await self._next()
            is_last = not isinstance(event, h11.Data)
            data = b"" if is_last else bytes(event.data)
            attempt.count(0, len(data))
            data = self._injection.feed(data, is_last or attempt.received == length)
            pending = client.http.send(h11.Data(data=data)) if data else b""
            pending += client.http.send(h11.EndOfMessage()) if is_last else b""
