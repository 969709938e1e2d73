"""The few things that the blocking client and the asynchronous one do differently."""

import time
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Iterable
from typing import Any, Protocol, TypeVar

import httpx

from deskhand.errors import error

T = TypeVar("T")
Pieces = Iterable[bytes] | AsyncIterable[bytes]


class Wire(Protocol):
    @property
    def client(self) -> httpx.Client | httpx.AsyncClient: ...
    def content(self, pieces: Pieces) -> Pieces: ...
    async def send(self, request: httpx.Request) -> httpx.Response: ...
    def body(self, response: httpx.Response) -> AsyncGenerator[bytes, None]: ...
    async def sleep(self, seconds: float) -> None: ...
    async def on_disk(self, work: Callable[..., T], *arguments: Any) -> T: ...


class BlockingWire:
    def __init__(self, client: httpx.Client) -> None:
        self.client = client

    def content(self, pieces: Pieces) -> Pieces:
        if not isinstance(pieces, Iterable):
            raise error("EINVAL", "Only AsyncDeskhand takes an asynchronous iterable.")
        return pieces

    async def send(self, request: httpx.Request) -> httpx.Response:
        return self.client.send(request, stream=True, follow_redirects=False)

    async def body(self, response: httpx.Response) -> AsyncGenerator[bytes, None]:
        try:
            for piece in response.iter_bytes():
                yield piece
        finally:
            response.close()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def on_disk(self, work: Callable[..., T], *arguments: Any) -> T:
        return work(*arguments)


class AsyncWire:
    def __init__(self, client: httpx.AsyncClient) -> None:
        import anyio

        self.client, self._anyio = client, anyio

    def content(self, pieces: Pieces) -> Pieces:
        return pieces if isinstance(pieces, AsyncIterable) else self._from_thread(pieces)

    async def _from_thread(self, pieces: Iterable[bytes]) -> AsyncGenerator[bytes, None]:
        remaining = iter(pieces)
        while (piece := await self.on_disk(lambda: next(remaining, None))) is not None:
            yield piece

    async def send(self, request: httpx.Request) -> httpx.Response:
        return await self.client.send(request, stream=True, follow_redirects=False)

    async def body(self, response: httpx.Response) -> AsyncGenerator[bytes, None]:
        try:
            async for piece in response.aiter_bytes():
                yield piece
        finally:
            await response.aclose()

    async def sleep(self, seconds: float) -> None:
        await self._anyio.sleep(seconds)

    async def on_disk(self, work: Callable[..., T], *arguments: Any) -> T:
        return await self._anyio.to_thread.run_sync(work, *arguments)
