"""WebSockets: an attachment to an execution, and a tunnel to a port."""

import base64
import json
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from deskhand.errors import Unavailable, Unreachable, error
from deskhand.records import Summary
from deskhand.sync_async import M, Resource, call, iterator
from deskhand.transport import Transport

_PIECE_BYTES = 1 << 18
_ERROR_CODES = 4000


class _Socket(Resource[M]):
    _socket: Any = None

    async def _io(self, method: str, *arguments: Any) -> Any:
        """Returns None once the server has closed the socket in good order."""
        from websockets.exceptions import ConnectionClosed

        try:
            return await self._http.io.result(getattr(self._socket, method)(*arguments))
        except ConnectionClosed as closed:
            code, reason = (closed.rcvd.code, closed.rcvd.reason) if closed.rcvd else (0, "")
            if code >= _ERROR_CODES:
                name, _, message = reason.partition(": ")
                raise error(name, message, code - _ERROR_CODES) from None
            if code == 1000 and method == "recv":
                return None
            raise error("ECONNRESET", f"The connection to {self._http.url} broke.") from closed

    async def _send(self, data: bytes) -> None:
        for start in range(0, len(data), _PIECE_BYTES):
            await self._io("send", data[start : start + _PIECE_BYTES])

    @call
    async def close(self) -> None:
        await self._io("close")


class Tunnel(_Socket[M]):
    """A tunnel is one TCP connection to a port in the container."""

    async def _open(self, **query: Any) -> "Tunnel[M]":
        self._socket = await self._http.connect(self._route, query)
        return self

    @call
    async def send(self, data: bytes) -> None:
        await self._send(data)

    @call
    async def end(self) -> None:
        """Says that nothing more will be sent. Answers still arrive."""
        await self._io("send", b"")

    @call
    async def receive(self) -> bytes:
        """Returns no bytes when the other side has sent all."""
        return bytes(await self._io("recv") or b"")


class Event(NamedTuple):
    """`live` follows the scrollback, and `gap` stands for output that the log has dropped."""

    type: Literal["stdout", "stderr", "resize", "gap", "live", "exit"]
    data: bytes = b""
    size: tuple[int, int] | None = None
    execution: Summary | None = None  # `exit` has it.


class Attachment(_Socket[M]):
    """One thread or task may read `events` while another sends."""

    def __init__(self, transport: Transport, route: str, tail: int | None) -> None:
        super().__init__(transport, route)
        self.may_type = self.is_terminal = self._is_binary = False
        self._query: dict[str, int | None] = {"tail": tail}
        self._size: str | None = None

    async def _open(self) -> "Attachment[M]":
        self._socket = await self._http.connect(self._route, self._query)
        hello = json.loads(await self._io("recv"))
        self.may_type, self.is_terminal = hello["may_type"], hello["tty"]
        self._is_binary = hello["encoding"] == "base64"
        if self._size:
            await self._io("send", self._size)
        return self

    @iterator
    async def events(self) -> AsyncGenerator[Event, None]:
        """Yields each event up to the exit once, also across dropped connections."""
        failures = 0
        while True:
            try:
                if failures:
                    await self._open()
                while text := await self._io("recv"):
                    message, failures = json.loads(text), 0
                    if "position" in message:
                        self._query = {"after": message["position"]}
                    yield self._event(message)
                return
            except Unavailable as problem:
                await self._http.back_off(problem, failures)
                failures += 1

    def _event(self, message: dict[str, Any]) -> Event:
        text = message.get("data", "")
        data = base64.b64decode(text) if self._is_binary else text.encode()
        size = (message["cols"], message["rows"]) if "cols" in message else None
        summary = Summary(message["execution"]) if "execution" in message else None
        return Event(message["type"], data, size, summary)

    @call
    async def send(self, data: bytes | str) -> None:
        """What is sent as the connection drops may be lost. `Execution.send` confirms."""
        await self._send(data.encode() if isinstance(data, str) else data)

    @call
    async def end_input(self) -> None:
        await self._io("send", json.dumps({"type": "close"}))

    @call
    async def resize(self, cols: int, rows: int) -> None:
        self._size = json.dumps({"type": "resize", "cols": cols, "rows": rows})
        with suppress(Unreachable):  # The next connection sends it.
            await self._io("send", self._size)
