"""Connects to a server. Its name is resolved once, and only a judged address is dialled."""

import asyncio
import base64
import os
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import Any
from urllib.parse import unquote_to_bytes
from weakref import WeakValueDictionary

import aiohappyeyeballs
import h11
import psutil
from django.conf import settings

from egress import authority, hosts
from egress.addresses import Address
from egress.gateway.attempts import Attempt
from egress.gateway.messages import Headers, Peer
from egress.gateway.wire import TlsWire, Wire
from egress.refusals import Refusal

_CONNECT_SECONDS = 20
_NEXT_ADDRESS_SECONDS = 0.25
_LOOKUPS_PER_WORKSPACE = 8
_resolvers = ThreadPoolExecutor(256)
_lookup_slots: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()


@dataclass
class Upstream:
    wire: Wire
    address: Address | None = None
    own: frozenset[Address] = field(default_factory=frozenset)
    is_proxy: bool = False  # A proxy is sent whole URLs.
    is_used: bool = False


def _own_addresses() -> frozenset[Address]:
    found = (one for interface in psutil.net_if_addrs().values() for one in interface)
    families = (socket.AF_INET, socket.AF_INET6)
    return frozenset(_address(one.address) for one in found if one.family in families)


def _address(text: str) -> Address:
    return ip_address(text.partition("%")[0])


async def _resolve(host: str, port: int, workspace: str) -> tuple[list[Any], frozenset[Address]]:
    def look_up() -> tuple[list[Any], frozenset[Address]]:
        try:
            found = socket.getaddrinfo(host.encode(), port, type=socket.SOCK_STREAM)
        except socket.gaierror as error:
            message = f"The gateway could not resolve {host}: {error.strerror}."
            raise Refusal(502, "unresolved", message) from error
        return found, _own_addresses()

    def release(ended: asyncio.Future[Any]) -> None:
        ended.exception()  # Whoever asked may have given up.
        slots.release()

    if hosts.is_address(host):
        return look_up()
    # A look-up cannot be cancelled, so slow ones of one workspace could take every thread.
    slots = _lookup_slots.setdefault(workspace, asyncio.Semaphore(_LOOKUPS_PER_WORKSPACE))
    await slots.acquire()
    running = asyncio.get_running_loop().run_in_executor(_resolvers, look_up)
    running.add_done_callback(release)
    return await asyncio.shield(running)


async def _connect(candidates: list[Any]) -> Wire:
    return Wire(
        await aiohappyeyeballs.start_connection(
            candidates, happy_eyeballs_delay=_NEXT_ADDRESS_SECONDS
        )
    )


async def dial(attempt: Attempt) -> Upstream:
    host_port = hosts.join(*attempt.request[:2])
    try:
        async with asyncio.timeout(_CONNECT_SECONDS):
            return await _dial(attempt)
    except TimeoutError as error:
        message = f"The gateway could not reach {host_port} in {_CONNECT_SECONDS} seconds."
        raise Refusal(504, "unreachable", message) from error
    except OSError as error:
        problem = os.strerror(error.errno) if error.errno else "no address answered"
        message = f"The gateway could not reach {host_port}: {problem}."
        raise Refusal(502, "unreachable", message) from error


async def _dial(attempt: Attempt) -> Upstream:
    request, proxy = attempt.request, settings.EGRESS_PROXY
    host = hosts.meant(request.host)
    if proxy and settings.EGRESS_UNSAFE_PROXY_RESOLVES and not hosts.is_address(host):
        if request.method and not request.is_https:
            return Upstream(await _connect_to_proxy(), is_proxy=True)
        return Upstream(await _through_proxy(host, request.port))
    found, own = await _resolve(host, request.port, attempt.caller.workspace)
    permitted, refusals = [], []
    for candidate in found:
        try:
            attempt.check_address(_address(candidate[4][0]), own)
            permitted.append(candidate)
        except Refusal as refusal:
            refusals.append(refusal)
    if not permitted:
        raise refusals[0]
    attempt.check_address(address := _address(permitted[0][4][0]), own)
    if proxy and not any(address in network for network in attempt.policy.allow_networks):
        return Upstream(await _through_proxy(str(address), request.port), address, own)
    wire = await _connect(permitted)
    try:
        attempt.check_address(address := _address(wire.socket.getpeername()[0]), own)
    except BaseException:
        wire.close()
        raise
    return Upstream(wire, address, own)


def proxy_credentials() -> Headers:
    proxy = settings.EGRESS_PROXY
    if not proxy or proxy.username is None:
        return []
    login = b":".join(unquote_to_bytes(part or "") for part in (proxy.username, proxy.password))
    return [(b"Proxy-Authorization", b"Basic " + base64.b64encode(login))]


async def _connect_to_proxy() -> Wire:
    proxy = settings.EGRESS_PROXY
    assert proxy
    try:
        return await _connect((await _resolve(str(proxy.hostname), proxy.port or 80, ""))[0])
    except (OSError, Refusal) as error:
        message = "The gateway could not reach its upstream proxy (DESKHAND_EGRESS_PROXY)."
        raise Refusal(502, "unreachable", message) from error


async def _through_proxy(host: str, port: int) -> Wire:
    proxy, host_port = Peer(await _connect_to_proxy(), h11.CLIENT), hosts.join(host, port).encode()
    try:
        headers = [(b"Host", host_port), *proxy_credentials()]
        await proxy.send(h11.Request(method=b"CONNECT", target=host_port, headers=headers))
        await proxy.send(h11.EndOfMessage())
        try:
            status = (await proxy.next()).status_code
        except h11.ProtocolError:
            status = 0
        if not 200 <= status < 300:
            problem = f"answered {status}" if status else "did not answer in HTTP"
            raise Refusal(502, "unreachable", f"The gateway's upstream proxy {problem}.")
    except BaseException:
        proxy.wire.close()
        raise
    proxy.release()
    return proxy.wire


async def start_tls(upstream: Upstream, host: str) -> None:
    upstream.wire = wire = TlsWire(upstream.wire, authority.verifying(), host)
    try:
        async with asyncio.timeout(_CONNECT_SECONDS):
            await wire.handshake()
    except ssl.SSLCertVerificationError as error:
        problem = error.verify_message.rstrip(".")
        message = f"The gateway could not verify the certificate of {host}: {problem}."
        raise Refusal(502, "certificate", message) from error
    except (OSError, EOFError) as error:
        problem = getattr(error, "reason", None) or "it did not answer"
        raise Refusal(502, "tls", f"The gateway's TLS with {host} failed: {problem}.") from error
