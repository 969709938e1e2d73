"""What a client's first bytes in a tunnel say that it speaks. They stay on the wire."""

import asyncio
import re
import ssl
from contextlib import suppress
from typing import NamedTuple

from egress.gateway.wire import Wire

TLS, HTTP, SSH, OTHER = "tls", "http", "ssh", "other"

_MOST_BYTES = 1 << 17
_REST_SECONDS = {True: 20, False: 1}  # For TLS, and for text that may never be a whole line.
_TEXT = re.compile(rb"[^\x00-\x08\x0e-\x1f]*")
_VERSION = re.compile(rb"\sHTTP/0*1", re.I)  # As loosely as any server reads it.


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
    def heard(tls: ssl.SSLObject | ssl.SSLSocket, name: str | None, _: object) -> int:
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


_Hello._context.sni_callback = _Hello.heard
_UNREADABLE = Opening(TLS, "")  # A name that agrees with no host.


async def read(client: Wire) -> Opening | None:
    """None if the client leaves without a word."""
    seen = bytearray(more := await client.receive())
    if not more:
        return None
    hello = _Hello() if more[0] == 0x16 else None
    found = None
    with suppress(TimeoutError):
        async with asyncio.timeout(_REST_SECONDS[bool(hello)]):
            while more and not (found := _classify(seen, more, hello)) and len(seen) < _MOST_BYTES:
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
    """Passes on a first line that is slow to come, but never the end of a request line."""
    seen = bytearray()
    while len(seen) < _MOST_BYTES and (more := await client.receive()):
        seen += more
        if found := _by_first_line(seen):
            client.unread(more)
            return found.protocol == HTTP
        await server.send(more)
    return False
