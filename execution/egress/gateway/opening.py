"""What a client's first bytes in a tunnel say that it speaks. They stay on the wire."""

import asyncio
import re
import ssl
from contextlib import suppress
from typing import NamedTuple

from execution.egress.gateway.wire import Wire

TLS, HTTP, SSH, OTHER = "tls", "http", "ssh", "other"

_MOST_BYTES = 1 << 17
_REST_SECONDS = {True: 20, False: 1}  # For TLS, and for text that may never be a whole line.
_REQUEST_LINE = re.compile(rb"[\r\n]*[^\n]* HTTP/1\.[01]\r?\n")
_MAY_BECOME_ONE = re.compile(rb"[\r\n]*([A-Za-z_-]+( [^\n]*)?)?")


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
    if _REQUEST_LINE.match(seen):
        return Opening(HTTP)
    return None if _MAY_BECOME_ONE.fullmatch(seen) else Opening(OTHER)
