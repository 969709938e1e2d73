"""Passes a connection to the gateway.

Only the server's own processes can reach its socket, and they say whose connection it is. So
nothing that a sandbox sends has a part in that.
"""

import json
import socket
from collections.abc import Sequence
from contextlib import suppress
from http import HTTPStatus
from typing import NamedTuple

HEADER = b"Deskhand-Egress"  # The gateway's own replies have it, and no server's does.
BACKGROUND = "container"  # This actor does what no one execution is known to have done.
REVIEW = b"review"
MESSAGE_BYTES = 1 << 17
_WAIT_SECONDS = 5


class Caller(NamedTuple):
    workspace: str
    backend: str
    actor: str = BACKGROUND
    execution: str = ""  # It is empty unless it is certain.
    denial_files: Sequence[str] = ()  # Each running execution has one.
    may_write: bool = False  # It may write to the workspace's own artifacts.
    is_dry_run: bool = False  # The connection may belong to a dry run.


def reply(status: int, kind: str, message: str, has_body: bool = True) -> bytes:
    """The status line has the message too, since clients show no more of a failed CONNECT."""
    body = f"{message}\n".encode(errors="replace")
    line = "".join(c if " " <= c <= "~" else "?" for c in message[:600])
    head = (
        f"HTTP/1.1 {status} {HTTPStatus(status).phrase}: {line}\r\n{HEADER.decode()}: {kind}\r\n"
        f"Content-Type: text/plain; charset=utf-8\r\nContent-Length: {len(body)}\r\n"
        "Connection: close\r\n\r\n"
    )
    return head.encode() + body * has_body


def _send(address: str, message: bytes, peer: socket.socket) -> None:
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        sender.settimeout(_WAIT_SECONDS)
        sender.connect(address)
        socket.send_fds(sender, [message], [peer.fileno()])


def hand_over(address: str, caller: Caller, peer: socket.socket) -> bool:
    """If the gateway does not take it, the client is told so. The caller closes its own copy."""
    try:
        _send(address, json.dumps(caller).encode(), peer)
    except OSError:
        with suppress(OSError):
            message = "The gateway is not running, so there is no network. Try again soon."
            peer.send(reply(503, "error", message), socket.MSG_DONTWAIT)
            peer.shutdown(socket.SHUT_WR)
        return False
    return True


def review(address: str) -> None:
    """Returns once the gateway has ended what its policies no longer allow."""
    ours, theirs = socket.socketpair()
    with ours, suppress(OSError):  # A gateway that is down carries nothing.
        with theirs:
            _send(address, REVIEW, theirs)
        ours.settimeout(_WAIT_SECONDS)
        ours.recv(1)
