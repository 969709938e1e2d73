"""Sniffs a tunnel's protocol from the client's first bytes, and leaves them to be read again."""

import asyncio
import re
import ssl
from contextlib import suppress
from typing import NamedTuple

from egress.gateway.wire import Wire

TLS, HTTP, SSH, OTHER = "tls", "http", "ssh", "other"

_MAX_BYTES = 1 << 17
_TLS_SECONDS, _TEXT_SECONDS = 20, 1  # Text may never become a whole line, so its wait is short.
_TEXT = re.compile(rb"[^\x00-\x08\x0e-\x1f]*")
_VERSION = re.compile(rb"\sHTTP/0*1", re.I)  # This is as loose as any server's parser.


class Opening(NamedTuple):
    protocol: str
    server_name: str | None = None


class _Hello:
    """Lets OpenSSL read a ClientHello, however it is cut into records."""

    _context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)

    def __init__(self) -> None:
        self._incoming = ssl.MemoryBIO()
        self._tls = self._context.wrap_bio(self._incoming, ssl.MemoryBIO(), server_side=True)

    @staticmethod
    def on_server_name(tls: ssl.SSLObject | ssl.SSLSocket, name: str | None, _: object) -> int:
        vars(tls)["opening"] = Opening(TLS, name)
        return ssl.ALERT_DESCRIPTION_HANDSHAKE_FAILURE

    def feed(self, data: bytes) -> Opening | None:
        self._incoming.write(data)
        try:
            self._tls.do_handshake()
        except ssl.SSLWantReadError:
            return None
        except ssl.SSLError:
            pass
        found: Opening = vars(self._tls).get("opening", _UNREADABLE)
        return found


_Hello._context.sni_callback = _Hello.on_server_name
_UNREADABLE = Opening(TLS, "")  # The empty name agrees with no host.


async def read(client: Wire) -> Opening | None:
    """Returns None if the client leaves without sending anything."""
    seen = bytearray(more := await client.receive())
    if not more:
        return None
    hello = _Hello() if more[0] == 0x16 else None
    found = None
    with suppress(TimeoutError):
        async with asyncio.timeout(_TLS_SECONDS if hello else _TEXT_SECONDS):
            while more and not (found := _classify(seen, more, hello)) and len(seen) < _MAX_BYTES:
                seen += (more := await client.receive())
    client.unread(bytes(seen))
    return found or (_UNREADABLE if hello else Opening(OTHER))


def _classify(seen: bytearray, more: bytes, hello: _Hello | None) -> Opening | None:
    if hello:
        return hello.feed(more) if seen[1:2] in b"\x03" else Opening(OTHER)
    if seen.startswith(b"SSH-2.0-"):
        return Opening(SSH)
    return _by_first_line(seen)


def _by_first_line(seen: bytearray) -> Opening | None:
    line, end, _ = seen.lstrip().partition(b"\n")
    if end and _VERSION.search(line):
        return Opening(HTTP)
    return None if not end and _TEXT.fullmatch(line) else Opening(OTHER)


async def turns_out_http(client: Wire, server: Wire) -> bool:
    """Relays a slow first line, and returns True instead of relaying a request line's end."""
    seen = bytearray()
    while len(seen) < _MAX_BYTES and (more := await client.receive()):
        seen += more
        if found := _by_first_line(seen):
            client.unread(more)
            return found.protocol == HTTP
        await server.send(more)
    return False
