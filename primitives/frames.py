"""Messages on a stream socket: two lengths, a JSON object, then raw bytes."""

from __future__ import annotations

import json
import socket
import struct
from typing import Any

_LENGTHS = struct.Struct("!II")
_FD = struct.Struct("i")


def encode(header: dict[str, Any], payload: bytes = b"") -> bytes:
    text = json.dumps(header).encode()
    return _LENGTHS.pack(len(text), len(payload)) + text + payload


def send(
    peer: socket.socket, header: dict[str, Any], payload: bytes = b"", fd: int | None = None
) -> None:
    """The peer gets a copy of `fd` with the message."""
    data = encode(header, payload)
    if fd is not None:
        data = data[peer.sendmsg([data], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, _FD.pack(fd))]) :]
    if data:
        peer.sendall(data)


def receive(
    peer: socket.socket, limit: int = 1 << 30, fds: list[int] | None = None
) -> tuple[dict[str, Any], bytes]:
    """Raises ConnectionError at the end of the stream, and for anything malformed. A descriptor
    that comes with the message is added to `fds`, or else dropped."""
    start = b""
    if fds is not None:
        room = socket.CMSG_LEN(_FD.size)
        start, rights, *_ = peer.recvmsg(_LENGTHS.size, room, socket.MSG_CMSG_CLOEXEC)
        fds += [fd for *_, data in rights for (fd,) in _FD.iter_unpack(data)]
    header_size, payload_size = _LENGTHS.unpack(start + exactly(peer, _LENGTHS.size - len(start)))
    if header_size + payload_size > limit:
        raise ConnectionError("a message is too large")
    try:
        header = json.loads(exactly(peer, header_size))
    except (ValueError, RecursionError) as error:
        raise ConnectionError("a message is not JSON") from error
    if not isinstance(header, dict):
        raise ConnectionError("a message is not an object")
    return header, exactly(peer, payload_size)


def exactly(peer: socket.socket, size: int) -> bytes:
    pieces = []
    while size:
        piece = peer.recv(min(size, 1 << 20))
        if not piece:
            raise ConnectionError("the other side is gone")
        pieces.append(piece)
        size -= len(piece)
    return b"".join(pieces)
