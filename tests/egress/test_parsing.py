"""The gateway has one thread for all. With quadratic patterns, these would outlast the timeout."""

import asyncio
import socket

import h11
import pytest

from egress.gateway import messages, sniffing
from egress.gateway.wire import Wire

_POST = b"POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n"
_RUN = 2_000_000


@pytest.mark.parametrize(
    "rest",
    [b"A:" + b" " * _RUN + b"\0\r\n\r\n", b"\r\n1;" + b" " * _RUN + b"\n\r\n"],
    ids=["header", "chunk"],
)
def test_a_run_of_spaces_is_refused(rest):
    http = messages.Peer(None, h11.SERVER).http
    http.receive_data(_POST + rest)
    with pytest.raises(h11.RemoteProtocolError, match="illegal"):
        [http.next_event() for _ in range(2)]


@pytest.mark.parametrize(
    ("sent", "protocol"),
    [
        (b"\r" * _RUN, "other"),
        (b"\r\n get\t/ http/1.2 \r\n", "http"),
        (b"GET key\r\nX HTTP/1.1\r\n", "other"),
        (b"SSH-2.0-x\r\n", "ssh"),
        (b"\x16\x00", "other"),
        (b"\x16\x03\x01\x00\x04\x01\x00\x00\x00", "tls"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_an_opening_is_named_and_left_unread(sent, protocol):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        (wire := Wire(ours)).unread(sent)

        assert asyncio.run(sniffing.read(wire)).protocol == protocol
        assert asyncio.run(wire.receive()) == sent
