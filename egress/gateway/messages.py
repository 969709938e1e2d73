"""HTTP/1.1 messages on a connection. h11 parses and frames them."""

import asyncio
import re
from collections.abc import Iterable
from typing import Any

import h11
from h11 import _readers

from egress.gateway.wire import Wire

Headers = list[tuple[bytes, bytes]]

HEAD_BYTES = 64 * 1024
_HEAD_PIECE_BYTES = 8192
_HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer "
    b"transfer-encoding upgrade".split()
)
_NOT_ASCII = re.compile(rb"[\x80-\xff]")


def _patch_pattern(name: str, slow: bytes, linear: bytes) -> None:
    """Two of h11's patterns take quadratic time on a run of spaces, and would block the loop."""
    pattern = getattr(_readers, name).pattern
    if pattern.count(slow) != 1:
        raise ImportError(f"This version of h11 has another {name}.")
    setattr(_readers, name, re.compile(pattern.replace(slow, linear)))


_patch_pattern("header_field_re", rb":[ \t]*", rb":[ \t]*+")
_patch_pattern("chunk_header_re", rb";.*", rb";[^\r\n]*+")


class Peer:
    def __init__(self, wire: Wire, our_role: Any) -> None:
        self.wire = wire
        self.http = h11.Connection(our_role, HEAD_BYTES)

    @property
    def _read_limit(self) -> int | None:
        """h11 limits a head only while it is incomplete."""
        return None if self.http.their_state is h11.SEND_BODY else _HEAD_PIECE_BYTES

    async def next(self) -> Any:
        await asyncio.sleep(0)  # One read may hold thousands of chunks.
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self.wire.receive(self._read_limit))
        return event

    async def send(self, event: h11.Event) -> None:
        await self.wire.send(self.http.send(event) or b"")

    def release(self) -> None:
        """Gives back to the wire the bytes that were read beyond this exchange."""
        self.wire.unread(self.http.trailing_data[0])

    @property
    def is_reusable(self) -> bool:
        return self.http.our_state is h11.DONE and self.http.their_state is h11.DONE


async def read_request(client: Peer) -> h11.Request | None:
    """Returns None if the client has left."""
    data = bytearray()
    while len(data) < HEAD_BYTES and (more := await client.wire.receive(_HEAD_PIECE_BYTES)):
        data += more if data else more.lstrip(b"\r\n")
        if data and (b"\n" in more or not data[:1].isalpha()):
            break
    if not data:
        return None
    # curl sends a query as it was typed.
    line, end, rest = bytes(data).partition(b"\n")
    client.http.receive_data(_NOT_ASCII.sub(lambda c: b"%%%02X" % c[0][0], line) + end + rest)
    request: h11.Request = await client.next()
    return request


def value(headers: Iterable[tuple[bytes, bytes]], name: bytes) -> bytes:
    return b", ".join(text for key, text in headers if key.lower() == name)


def without(headers: Headers, *names: bytes) -> Headers:
    """Drops the named headers, also if spelt with _ for -, which some servers treat alike."""
    unwanted = {name.lower().replace(b"_", b"-") for name in names}
    return [(n, text) for n, text in headers if n.lower().replace(b"_", b"-") not in unwanted]


def end_to_end(message: h11.Request | h11.Response | h11.InformationalResponse) -> Headers:
    headers = message.headers.raw_items()
    named = {name.strip() for name in value(headers, b"connection").lower().split(b",")}
    framing = {b"content-length"}
    dropped = named | framing if value(headers, b"transfer-encoding") else named - framing
    return without(headers, *_HOP_BY_HOP, *dropped)
