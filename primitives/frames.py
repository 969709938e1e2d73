"""Messages on a stream socket: two lengths, a JSON object, then raw bytes."""

from __future__ import annotations

import json
import socket
import struct
from typing import Any

_LENGTHS = struct.Struct("!II")


def encode(header: dict[str, Any], payload: bytes = b"") -> bytes:
    text = json.dumps(header).encode()
    return _LENGTHS.pack(len(text), len(payload)) + text + payload


def receive(peer: socket.socket, limit: int = 1 << 30) -> tuple[dict[str, Any], bytes]:
    """Raises ConnectionError at the end of the stream, and for anything malformed."""
    header_size, payload_size = _LENGTHS.unpack(_exactly(peer, _LENGTHS.size))
    if header_size + payload_size > limit:
        raise ConnectionError("a message is too large")
    try:
        header = json.loads(_exactly(peer, header_size))
    except (ValueError, RecursionError) as error:
        raise ConnectionError("a message is not JSON") from error
    if not isinstance(header, dict):
        raise ConnectionError("a message is not an object")
    return header, _exactly(peer, payload_size)


def _exactly(peer: socket.socket, size: int) -> bytes:
    pieces = []
    while size:
        piece = peer.recv(min(size, 1 << 20))
        if not piece:
            raise ConnectionError("the other side is gone")
        pieces.append(piece)
        size -= len(piece)
    return b"".join(pieces)
