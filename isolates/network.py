"""An isolate's HTTP requests, which the worker sends to the gateway as whole URLs.

The isolate then needs neither sockets nor TLS, and gets the verdicts that a container gets. No call
waits for long, so requests overlap, and a kill or a timeout needs no thread to be stopped.
"""

import itertools
import select
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import h11

from isolates.calls import Reply, call
from isolates.limits import PIECE_BYTES
from primitives.errors import DeskhandError

MAX_CONCURRENT = 64
_MAX_IDLE = 8
_MAX_WAIT_MS = 25
_HEAD_BYTES = 1 << 18
_PRINTABLE = "".join(map(chr, range(33, 127)))


class _Request:
    def __init__(self, origin: str, head: h11.Request, length: int) -> None:
        self.origin, self.head, self.length = origin, head, length

    def start(self, peer: socket.socket, is_reused: bool) -> None:
        self.peer, self.is_reused = peer, is_reused
        self.http = h11.Connection(h11.CLIENT, _HEAD_BYTES)
        self.unsent = memoryview(self.http.send(self.head))
        self.body_left = self.length
        self.add_body(b"")

    def add_body(self, data: bytes) -> None:
        self.body_left -= len(data)
        if data:
            self.unsent = memoryview(self.http.send(h11.Data(data=data)))
        if not self.body_left:
            self.http.send(h11.EndOfMessage())

    def advance(self, wait_ms: int) -> Reply:
        """Sends and receives what it can. In the reply, `wants` asks for more of the body."""
        poller = select.poll()
        poller.register(self.peer, select.POLLIN | (select.POLLOUT if self.unsent else 0))
        poller.poll(0 if self.body_left and not self.unsent else wait_ms)
        try:
            while self.unsent:
                self.unsent = self.unsent[self.peer.send(self.unsent) :]
        except BlockingIOError:
            pass
        except OSError:  # The gateway has stopped reading, and its reply says why.
            self.unsent, self.body_left = memoryview(b""), 0
        update: dict[str, Any] = {"wants": bool(self.body_left and not self.unsent)}
        body = bytearray()
        with suppress(BlockingIOError):
            while "done" not in update:
                try:
                    event = self.http.next_event()
                except h11.RemoteProtocolError:
                    if body or "head" in update:  # Deliver what did arrive. h11 will raise again.
                        break
                    raise
                if event is h11.NEED_DATA:
                    if len(body) >= PIECE_BYTES // 2:
                        break
                    self.http.receive_data(self._receive())
                    self.is_reused &= self.http.trailing_data[0] == b""
                elif isinstance(event, h11.Response):
                    update["head"] = _head_as_json(event)
                elif isinstance(event, h11.Data):
                    body += event.data
                elif not isinstance(event, h11.InformationalResponse):
                    update["done"] = True
        return Reply(update, bytes(body))

    def _receive(self) -> bytes:
        try:
            return self.peer.recv(PIECE_BYTES // 2)
        except ConnectionError:
            return b""


def _head_as_json(head: h11.Response) -> dict[str, Any]:
    headers = [[part.decode("latin-1") for part in pair] for pair in head.headers.raw_items()]
    return {"status": head.status_code, "reason": head.reason.decode("latin-1"), "headers": headers}


class Network:
    def __init__(
        self, to_gateway: Callable[[socket.socket], object], push_refusal: str = ""
    ) -> None:
        """`to_gateway` gives the gateway the far end of a new connection. `push_refusal` says why
        git may not push, if it may not."""
        self._push_refusal = push_refusal
        self._to_gateway = to_gateway
        self._numbers = itertools.count(1)
        self._open: dict[int, _Request] = {}
        self._idle: list[_Request] = []

    def close(self) -> None:
        for request in (*self._open.values(), *self._idle):
            request.peer.close()

    def _connect(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        with theirs:
            self._to_gateway(theirs)
        ours.setblocking(False)
        return ours

    def _find(self, number: int) -> _Request:
        if number not in self._open:
            raise ConnectionError("a request that is not open")
        return self._open[number]

    @call
    def may_push(self) -> None:
        if self._push_refusal:
            raise DeskhandError("EACCES", self._push_refusal)

    @call
    def http_begin(self, method: str, url: str, headers: list[str], length: int) -> int:
        """`headers` alternates names and values, in Latin-1. `length` is -1 without a body."""
        if len(self._open) >= MAX_CONCURRENT:
            raise DeskhandError("EMFILE", f"At most {MAX_CONCURRENT} requests may be open at once.")
        try:
            head = _head(method, url, headers, length)
        except (h11.LocalProtocolError, ValueError) as error:
            raise DeskhandError("EINVAL", f"The request is not valid: {str(error)[:200]}") from None
        request = _Request("/".join(url.split("/", 3)[:3]), head, max(length, 0))
        # A kept connection may have closed unseen, so it takes only what can be sent twice.
        is_safe = length < 0 and method in ("GET", "HEAD")
        kept = next((one for one in self._idle if is_safe and one.origin == request.origin), None)
        if kept:
            self._idle.remove(kept)
        request.start(kept.peer if kept else self._connect(), bool(kept))
        self._open[number := next(self._numbers)] = request
        return number

    @call
    def http_poll(self, number: int, wait_ms: int, data: bytes) -> Reply:
        """Sends `data`, if the last reply asked for some, and returns what has arrived."""
        request = self._find(number)
        if data:
            if request.unsent or len(data) > request.body_left:
                raise ConnectionError("a body that was not asked for")
            request.add_body(data)
        try:
            return request.advance(min(max(wait_ms, 0), _MAX_WAIT_MS))
        except h11.RemoteProtocolError:
            request.peer.close()
            if not request.is_reused:
                raise DeskhandError("ECONNRESET", "The connection broke off.") from None
        request.start(self._connect(), False)
        return Reply({"wants": False}, b"")

    @call
    def http_end(self, number: int) -> None:
        request = self._find(number)
        del self._open[number]
        if request.http.our_state is request.http.their_state is h11.DONE and not request.unsent:
            self._idle.append(request)
        else:
            request.peer.close()
        if len(self._idle) > _MAX_IDLE:
            self._idle.pop(0).peer.close()


def _head(method: str, url: str, words: list[str], length: int) -> h11.Request:
    raw = [word.encode("latin-1") for word in words]
    given = zip(raw[::2], raw[1::2], strict=True)
    framing = (b"content-length", b"transfer-encoding", b"connection", b"upgrade")
    headers = [(name, value) for name, value in given if name.lower() not in framing]
    if not any(name.lower() == b"host" for name, _ in headers):
        headers.insert(0, (b"Host", b""))  # The gateway takes it from the URL.
    if length >= 0:
        headers.append((b"Content-Length", b"%d" % length))
    if method.upper() == "CONNECT":
        raise ValueError("an isolate has no tunnels")
    target = quote(url, _PRINTABLE, errors="surrogateescape")
    return h11.Request(method=method, target=target, headers=headers)
