"""SOCKS5 (RFC 1928), with CONNECT as its only command."""

from ipaddress import ip_address

from egress.gateway.wire import Wire
from egress.refusals import Refusal

VERSION = b"\5"
_NO_LOGIN, _PASSWORD, _NEITHER = 0, 2, 255
_CONNECT = 1
_ADDRESS_BYTES = {1: 4, 4: 16}
_NAME = 3
_CODES = {"denied": 2, "denied-request": 2, "unresolved": 4, "unreachable": 5, "invalid": 7}


async def _read(client: Wire, count: int) -> bytes:
    data = b""
    while len(data) < count:
        if not (more := await client.receive()):
            raise ConnectionAbortedError
        data += more
    client.unread(data[count:])
    return data[:count]


async def _length_prefixed(client: Wire) -> bytes:
    return await _read(client, (await _read(client, 1))[0])


async def read_target(client: Wire) -> tuple[str, int]:
    """Returns the host and the port. Raises ValueError for an unsupported login or command."""
    await _read(client, 1)
    offered = await _length_prefixed(client)
    method = next((one for one in (_NO_LOGIN, _PASSWORD) if one in offered), _NEITHER)
    await client.send(VERSION + bytes([method]))
    if method == _NEITHER:
        raise ValueError("SOCKS5 needs no login here.")
    if method == _PASSWORD:  # The login is ignored: the socket says who is calling.
        await _read(client, 1)
        await _length_prefixed(client)
        await _length_prefixed(client)
        await client.send(b"\1\0")
    _, command, _, kind = await _read(client, 4)
    if command != _CONNECT or kind not in (_NAME, *_ADDRESS_BYTES):
        raise ValueError("SOCKS5 is offered for outgoing TCP only.")
    if kind == _NAME:
        host = (await _length_prefixed(client)).decode(errors="replace")
    else:
        host = str(ip_address(await _read(client, _ADDRESS_BYTES[kind])))
    if not (port := int.from_bytes(await _read(client, 2))):
        raise ValueError("There is no port 0.")
    return host, port


def reply(refusal: Refusal | None = None) -> bytes:
    return VERSION + bytes([_CODES.get(refusal.kind, 1) if refusal else 0, 0, 1]) + bytes(6)
