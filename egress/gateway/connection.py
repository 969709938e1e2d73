"""One connection from a sandbox: requests with whole URLs, or one tunnel."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NoReturn, Protocol

import h11

from computerd.gateway import Caller
from egress import authority, hosts, urls
from egress.decision import Decision, Request
from egress.gateway import dialling, messages, sniffing, socks
from egress.gateway.attempts import Attempt, attempt, record_refusal
from egress.gateway.exchange import Exchange
from egress.gateway.messages import Peer
from egress.gateway.relay import relay
from egress.gateway.wire import TlsWire, Wire, first_readable
from egress.refusals import Refusal

_IDLE_SECONDS = 120
_ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"
_ACCESS_DENIED = b"\x15\x03\x03\x00\x02\x02\x31"  # This is a fatal TLS alert.
_WEB_PORTS = (80, 443)


class Internal(Protocol):
    """Serves the addresses that the gateway answers by itself, under any policy."""

    async def serve(
        self, caller: Caller, client: Peer, request: h11.Request, url: urls.Url
    ) -> bool:
        """Returns False, having done nothing, if the URL is not one of those."""

    def refusal_of(self, caller: Caller, url: urls.Url) -> Refusal | None:
        """Returns a refusal for any other URL that must not even reach the policy."""


class Connection:
    def __init__(
        self, client: Wire, caller: Caller, internal: Internal, over_limit: Refusal | None
    ) -> None:
        """If `over_limit` is given, every request is refused with it."""
        self._client, self._caller, self._over_limit = client, caller, over_limit
        self._internal = internal
        self._upstream: dialling.Upstream | None = None
        self._upstream_origin: urls.Origin | None = None
        # This changes with the protocol that the client speaks: HTTP, SOCKS or TLS.
        self._encode_refusal: Callable[[Refusal], bytes] = Refusal.as_reply

    async def serve(self) -> None:
        is_clean = False
        try:
            with suppress(OSError, h11.ProtocolError):
                with suppress(EOFError):
                    await self._serve()
                is_clean = True
        finally:
            self._client.close(abruptly=not is_clean)
            self._close_upstream()

    async def _serve(self) -> None:
        try:
            async with asyncio.timeout(_IDLE_SECONDS):
                self._client.unread(first := await self._client.receive())
            await (self._socks() if first.startswith(socks.VERSION) else self._requests())
        except Refusal as refusal:
            await self._client.send(self._encode_refusal(refusal))
        await self._client.linger()

    def _close_upstream(self) -> None:
        if self._upstream:
            self._upstream.wire.close()
        self._upstream = None

    async def _reject(self, problem: object) -> NoReturn:
        await record_refusal(self._caller, refusal := Refusal.invalid(problem))
        raise refusal

    async def _socks(self) -> None:
        self._encode_refusal = socks.reply
        try:
            async with asyncio.timeout(_IDLE_SECONDS):
                host, port = await socks.read_target(self._client)
            host = hosts.normalise(host)
        except ValueError as error:
            await self._reject(error)
        await self._tunnel(host, port, socks.reply())

    async def _requests(self, within: urls.Origin | None = None) -> None:
        """Serves HTTP requests in turn. In a tunnel, they may name only its target, `within`."""
        while True:
            self._encode_refusal, client = Refusal.as_reply, Peer(self._client, h11.SERVER)
            try:
                async with asyncio.timeout(_IDLE_SECONDS):
                    request = await messages.read_request(client)
                if request is None:
                    return None
                url = _url(request, within)
            except TimeoutError:
                return None
            except h11.RemoteProtocolError:  # Its text would quote the request.
                await self._reject(f"It is not HTTP/1, or is over {messages.HEAD_BYTES} bytes.")
            except ValueError as error:
                await self._reject(error)
            if request.method == b"CONNECT":
                client.release()
                return await self._tunnel(url.origin.host, url.origin.port, _ESTABLISHED)
            await self._forward(client, request, url, within)
            if not client.is_reusable:
                return None

    async def _forward(
        self, client: Peer, request: h11.Request, url: urls.Url, within: urls.Origin | None
    ) -> None:
        origin = within or url.origin
        is_https = origin.scheme == "https"
        judged = Request(origin.host, origin.port, request.method.decode(), url.path, is_https)
        self._encode_refusal = partial(_http_refusal, client, request)
        if not self._over_limit and await self._internal.serve(self._caller, client, request, url):
            return
        refusal = self._over_limit or self._internal.refusal_of(self._caller, url)
        async with attempt(self._caller, judged, refusal) as current:
            current.require_agreement("URL", url.origin.host, url.origin.port)
            if named := messages.value(request.headers, b"host").decode("latin-1"):
                current.require_agreement("Host header", *_split(named))
            upstream = await self._connect(current, origin)
            if is_https and not isinstance(upstream.wire, TlsWire):
                await dialling.start_tls(upstream, origin.host)
            # The exchange is made last, since an edit may have changed the secrets meanwhile.
            exchange = Exchange(current, client, request, url._replace(origin=origin))
            if not await exchange.run(upstream):
                self._close_upstream()

    async def _connect(self, current: Attempt, origin: urls.Origin) -> dialling.Upstream:
        if self._upstream and self._upstream_origin == origin and self._upstream.wire.is_idle():
            current.check_address(self._upstream.address, self._upstream.own)
        else:
            self._close_upstream()
            self._upstream, self._upstream_origin = await dialling.dial(current), origin
        return self._upstream

    async def _tunnel(self, host: str, port: int, established: bytes) -> None:
        async with attempt(self._caller, Request(host, port), self._over_limit) as current:
            self._close_upstream()
            self._upstream = await dialling.dial(current)
            await current.opened()
            outer = self._client
            await outer.send(established)
            self._encode_refusal = lambda refusal: b""
            before = outer.bytes_in - outer.buffered_bytes, outer.bytes_out
            try:
                with suppress(ConnectionError):  # Many clients end a tunnel with a reset.
                    return await self._carry(current, self._upstream.wire)
            except Refusal as refusal:
                if self._upstream_origin is None:  # Otherwise a request in it has recorded this.
                    raise
                return await self._client.send(self._encode_refusal(refusal))
            finally:
                current.count(outer.bytes_in - before[0], outer.bytes_out - before[1])
        raise ConnectionAbortedError

    async def _carry(self, tunnel: Attempt, server: Wire) -> None:
        """Relays the tunnel's bytes, or serves it as HTTP where its requests must be judged."""
        self._upstream_origin = None
        if not _must_read(tunnel, tunnel.decision):
            await first_readable(self._client, server)
            if self._client.is_idle():  # As in SSH and SMTP, the server speaks first.
                tunnel.may_continue = lambda decision: not _must_read(tunnel, decision)
                return await relay(
                    self._client, server, first=partial(self._inspect_late, tunnel, server)
                )
        async with asyncio.timeout(_IDLE_SECONDS):
            protocol = await self._inspect(tunnel)
        decision, (host, port) = tunnel.decision, tunnel.request[:2]
        if protocol == sniffing.TLS and (decision.is_narrow or decision.secrets):
            tunnel.detail["terminated"] = True
            await self._terminate_tls(host)
        elif protocol != sniffing.HTTP:
            is_tls = protocol == sniffing.TLS
            tunnel.may_continue = lambda new: not (new.is_narrow or (is_tls and new.secrets))
            first = None if is_tls else partial(self._require_no_http, tunnel, server)
            return await relay(self._client, server, first=first)
        scheme = "http" if protocol == sniffing.HTTP else "https"
        self._upstream_origin = urls.Origin(scheme, host, port)
        return await self._requests(self._upstream_origin)

    async def _inspect(self, tunnel: Attempt) -> str:
        """Returns the protocol that the client speaks, and refuses one that may not pass."""
        first = await sniffing.read(self._client)
        if first is None:
            return ""
        tunnel.detail["protocol"] = first.protocol
        if first.server_name is not None:
            self._encode_refusal = lambda refusal: _ACCESS_DENIED
            tunnel.require_agreement("TLS hello", first.server_name)
        if first.protocol == sniffing.OTHER and tunnel.request.port in _WEB_PORTS:
            advice = "On ports 80 and 443 a tunnel carries only TLS, HTTP or SSH."
            raise tunnel.refusal("names must agree", advice)
        if first.protocol in (sniffing.OTHER, sniffing.SSH) and _must_read(tunnel, tunnel.decision):
            advice = "It has rules on methods or paths here, so only HTTP can pass."
            raise tunnel.refusal(tunnel.decision.rule, advice)
        return first.protocol

    async def _inspect_late(self, tunnel: Attempt, server: Wire) -> None:
        if await self._inspect(tunnel) != sniffing.TLS:
            await self._require_no_http(tunnel, server)

    async def _require_no_http(self, tunnel: Attempt, server: Wire) -> None:
        if await sniffing.turns_out_http(self._client, server):
            raise tunnel.refusal("names must agree", "Its HTTP request came too late to be read.")

    async def _terminate_tls(self, host: str) -> None:
        self._client = secured = TlsWire(self._client, authority.serving(host), None)
        self._encode_refusal = lambda refusal: b""
        try:
            async with asyncio.timeout(_IDLE_SECONDS):
                await secured.handshake()
        except (OSError, EOFError) as error:
            message = "The client broke off TLS. It must trust the gateway's CA, and use HTTP/1.1."
            raise Refusal(502, "tls", message) from error


def _must_read(tunnel: Attempt, decision: Decision) -> bool:
    return decision.is_narrow and not tunnel.policy.report_only


def _http_refusal(client: Peer, request: h11.Request, refusal: Refusal) -> bytes:
    if client.http.our_state is not h11.SEND_RESPONSE:
        raise ConnectionAbortedError  # Half of a reply has gone.
    return refusal.as_reply(has_body=request.method != b"HEAD")


def _split(authority: str) -> tuple[str, int | None]:
    try:
        return hosts.split(authority)
    except ValueError:
        return authority, None


def _url(request: h11.Request, within: urls.Origin | None) -> urls.Url:
    target = request.target.decode()
    if all(messages.value(request.headers, n) for n in (b"transfer-encoding", b"content-length")):
        raise ValueError("It has both Content-Length and Transfer-Encoding.")
    if request.method.upper() == b"CONNECT":
        host, port = hosts.split(target.rpartition("@")[2].partition("?")[0])
        if within or not port or request.method != b"CONNECT" or {"@", "?"} & {*target}:
            raise ValueError("CONNECT takes host:port, and cannot be used inside a tunnel.")
        return urls.Url(urls.Origin("https", hosts.normalise(host), port), "", "")
    return urls.parse(f"{within}{target}" if within and target.startswith("/") else target)
