"""Byte streams on the event loop. Nothing is read ahead, so a slow reader slows its sender."""

import asyncio
import select
import socket
import ssl
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")

_READ_BYTES = 1 << 18
_STALL_SECONDS = 600
_LINGER_SECONDS = 2


class Wire:
    """Wraps a socket. `receive` may be cancelled without losing a byte."""

    def __init__(self, peer: socket.socket) -> None:
        peer.setblocking(False)
        with suppress(OSError):  # An isolate's socket is not TCP.
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        self.socket = peer
        self.bytes_in = self.bytes_out = 0
        self._buffer = b""

    @property
    def buffered_bytes(self) -> int:
        return len(self._buffer)

    def unread(self, data: bytes) -> None:
        self._buffer = data + self._buffer

    async def receive(self, limit: int | None = None) -> bytes:
        """Returns no bytes at the end of the stream."""
        data = self._buffer or await self._receive()
        self._buffer = data[limit:] if limit else b""
        return data[:limit]

    async def _receive(self) -> bytes:
        await asyncio.sleep(0)  # A fast stream must not keep the loop to itself.
        while True:
            try:
                data = self.socket.recv(_READ_BYTES)
            except BlockingIOError:
                await first_readable(self)
            else:
                self.bytes_in += len(data)
                return data

    async def send(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            try:
                count = self.socket.send(rest)
            except BlockingIOError:
                await self._writable()
            else:
                self.bytes_out += count
                rest = rest[count:]

    async def _writable(self) -> None:
        loop, ready = asyncio.get_running_loop(), asyncio.Event()
        loop.add_writer(self.socket.fileno(), ready.set)
        try:
            async with asyncio.timeout(_STALL_SECONDS):
                await ready.wait()
        finally:
            loop.remove_writer(self.socket.fileno())

    def is_idle(self) -> bool:
        """Says whether there is nothing to read. Between requests, input means a close."""
        poller = select.poll()
        poller.register(self.socket, select.POLLIN)
        return not self._buffer and not poller.poll(0)

    def has_finished(self) -> bool:
        """Says whether the peer has stopped sending, even if some of its bytes are unread."""
        poller = select.poll()
        poller.register(self.socket, getattr(select, "POLLRDHUP", 0))
        return bool(poller.poll(0))

    async def finish(self) -> None:
        """Tells the peer that nothing more will be sent."""
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_WR)

    async def linger(self) -> None:
        """Drains the input, since closing with some unread would reset and lose the last reply."""
        with suppress(OSError):
            async with asyncio.timeout(_LINGER_SECONDS):
                await self.finish()
                while await self.receive():
                    pass

    def close(self, *, abruptly: bool = False) -> None:
        if abruptly:  # A reset keeps the peer from taking a part for the whole.
            with suppress(OSError):
                self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.socket.close()


async def first_readable(*wires: Wire) -> None:
    if any(wire.buffered_bytes for wire in wires):
        return
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    for wire in wires:
        loop.add_reader(wire.socket.fileno(), ready.set)
    try:
        await ready.wait()
    finally:
        for wire in wires:
            loop.remove_reader(wire.socket.fileno())


class TlsWire(Wire):
    """Runs TLS over memory buffers, since a tunnel's first bytes are read before it is known
    whether to terminate its TLS. With a `server_name` it is the client, and verifies the server."""

    def __init__(self, below: Wire, context: ssl.SSLContext, server_name: str | None) -> None:
        super().__init__(below.socket)
        self._below = below
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, not server_name, server_name)
        self._sending = asyncio.Lock()

    async def handshake(self) -> None:
        await self._drive(self._tls.do_handshake)
        await self._flush()

    async def _drive(self, step: Callable[[], T]) -> T:
        while True:
            try:
                return step()
            except ssl.SSLWantReadError:
                if not self._sending.locked():  # Its holder may be waiting for this read.
                    await self._flush()
            if not (data := await self._below.receive()):
                raise EOFError
            self._incoming.write(data)

    async def _flush(self) -> None:
        async with self._sending:
            while self._outgoing.pending:
                await self._below.send(self._outgoing.read())

    async def _receive(self) -> bytes:
        try:
            pieces = [await self._drive(lambda: self._tls.read(_READ_BYTES))]
            with suppress(ssl.SSLWantReadError):
                while pieces[-1] and self._incoming.pending:
                    pieces.append(self._tls.read(_READ_BYTES))
        except (EOFError, ssl.SSLZeroReturnError):  # Many peers close without a TLS alert.
            return b""
        return b"".join(pieces)

    async def send(self, data: bytes) -> None:
        if data:
            self._tls.write(data)
            await self._flush()

    def is_idle(self) -> bool:
        return not self._buffer and self._below.is_idle()

    async def finish(self) -> None:
        with suppress(OSError):
            with suppress(ssl.SSLWantReadError):
                self._tls.unwrap()
            await self._flush()
        await self._below.finish()
