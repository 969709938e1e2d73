"""One request and its reply, through the host and the gateway."""

import asyncio
import time
import zlib
from collections.abc import AsyncIterator, Iterator
from typing import Any

from computerd.gateway import HEADER
from isolates.limits import PIECE_BYTES
from isolates.shell import codec
from isolates.shell.curl.requests import Request
from isolates.shell.errors import Failure
from isolates.shell.link import Files

_WAIT_MS = 20
_HEAD_BYTES = 64 * 1024  # The gateway has the same limit.


class Exchange:
    def __init__(self, files: Files, request: Request, deadline: float | None) -> None:
        self._link, self._deadline = files.link, deadline
        self.sent = request.body.length(files) if request.body else -1
        self.received = self.status = 0
        self.reason = ""
        self.headers: list[list[str]] = []
        self._pieces = request.body.pieces(files, PIECE_BYTES) if request.body else iter(())
        self._wants = self._is_done = False
        self._early = b""
        words = [codec.raw(word).decode("latin-1") for pair in request.headers() for word in pair]
        if sum(map(len, words)) + len(str(request.url)) > _HEAD_BYTES:
            raise Failure(f"(27) The URL and the headers are over {_HEAD_BYTES} bytes", 27)
        reply, _ = self._link.ask("http_begin", request.method, str(request.url), words, self.sent)
        if "code" in reply:
            raise Failure(f"(43) {reply['message']}", 43)
        self._number = reply["value"]

    def close(self) -> None:
        self._link.ask("http_end", self._number)

    def header(self, name: str) -> str:
        return next((value for key, value in self.headers if key.lower() == name), "")

    @property
    def gateway_error(self) -> str:
        """This is the kind of the gateway's own error, or empty if the reply is the server's."""
        return self.header(HEADER.decode().lower())

    @property
    def head(self) -> bytes:
        lines = [f"HTTP/1.1 {self.status} {self.reason}", *map(": ".join, self.headers), "", ""]
        return "\r\n".join(lines).encode("latin-1")

    async def _poll(self) -> bytes:
        await asyncio.sleep(0)  # The rest of a pipeline runs on this loop too.
        if self._deadline and time.monotonic() > self._deadline:
            raise Failure(f"(28) Operation timed out with {self.received} bytes received", 28)
        piece = next(self._pieces, b"") if self._wants else b""
        reply, data = self._link.ask("http_poll", self._number, _WAIT_MS, data=piece)
        if "code" in reply:
            if self.status:
                raise Failure("(18) transfer closed with outstanding read data remaining", 18)
            raise Failure("(52) Empty reply from server", 52)
        update: dict[str, Any] = reply["value"]
        self._wants, self._is_done = update["wants"], "done" in update
        vars(self).update(update.get("head", {}))
        self.received += len(data)
        return data

    async def read_head(self) -> None:
        while not self.status:
            self._early = await self._poll()

    async def body(self, decode: bool = False) -> AsyncIterator[bytes]:
        coding = self.header("content-encoding").lower() if decode else ""
        if coding not in ("", "identity", "gzip", "x-gzip", "deflate"):
            raise Failure("(61) Unrecognized content encoding type", 61)
        inflater = zlib.decompressobj(47) if coding not in ("", "identity") else None
        data = self._early
        while True:
            for piece in _inflated(inflater, data) if inflater else [data] if data else []:
                yield piece
            if self._is_done:
                return
            data = await self._poll()


def _inflated(inflater: Any, data: bytes) -> Iterator[bytes]:
    try:
        while piece := inflater.decompress(data, PIECE_BYTES):
            yield piece
            data = inflater.unconsumed_tail
    except zlib.error as error:
        raise Failure(f"(61) Error while processing content unencoding: {error}", 61) from None
