"""A workspace's container: its state, processes, ports and own files, and previews of its ports."""

import os
from collections.abc import AsyncGenerator

from deskhand import records
from deskhand.files import Content, Name, octal, sendable
from deskhand.resources import Listed
from deskhand.sockets import Tunnel
from deskhand.sync_async import M, Resource, call, iterator
from deskhand.transport import segment


class Container(Resource[M]):
    @call
    async def state(self, backend: str | None = None) -> records.ContainerState:
        route = f"{self._route}/container"
        return await self._http.get(records.ContainerState, route, backend=backend)

    @call
    async def stop(self, backend: str | None = None) -> None:
        """Ends its processes, and keeps its system files."""
        await self._http.fetch("POST", f"{self._route}/container/stop", {"backend": backend})

    @call
    async def reset(self, backend: str | None = None) -> None:
        """Stops it and discards its system files, back to the template or the image."""
        await self._http.delete(f"{self._route}/container", backend=backend)

    @call
    async def sync(self, backend: str | None = None) -> records.Committed:
        route = f"{self._route}/container/sync"
        return records.Committed(await self._http.fetch("POST", route, {"backend": backend}))

    @iterator
    def processes(self, backend: str | None = None) -> AsyncGenerator[records.Process, None]:
        return self._http.pages(records.Process, f"{self._route}/processes", backend=backend)

    @call
    async def kill(self, pid: int, backend: str | None = None) -> None:
        await self._http.delete(f"{self._route}/processes/{segment(pid)}", backend=backend)

    @iterator
    def ports(self, backend: str | None = None) -> AsyncGenerator[records.Port, None]:
        return self._http.pages(records.Port, f"{self._route}/ports", backend=backend)

    @call
    async def connect(self, port: int, backend: str | None = None) -> Tunnel[M]:
        tunnel: Tunnel[M] = Tunnel(self._http, f"{self._route}/ports/{segment(port)}/tunnel")
        return await tunnel._open(backend=backend)

    def _url(self, path: Name) -> str:
        steps = [step for step in os.fspath(path).split("/") if step]
        return f"{self._route}/container/files/{'/'.join(map(segment, steps or ['.']))}"

    @iterator
    def stream(self, path: Name, backend: str | None = None) -> AsyncGenerator[bytes, None]:
        """Yields any file of the container in pieces. The path starts at its root."""
        return self._http.download(self._url(path), backend=backend)

    @call
    async def read(self, path: Name, backend: str | None = None) -> bytes:
        return b"".join([piece async for piece in Container.stream.inner(self, path, backend)])

    @call
    async def write(
        self, path: Name, content: Content, backend: str | None = None, *, mode: int | None = None
    ) -> records.ContainerFile:
        query = {"backend": backend, "mode": octal(mode)}
        reply = await self._http.fetch("PUT", self._url(path), query, content=sendable(content))
        return records.ContainerFile(reply)

    @call
    async def delete(
        self, path: Name, backend: str | None = None, *, recursive: bool = False
    ) -> None:
        await self._http.delete(self._url(path), backend=backend, recursive=recursive)


class Previews(Listed[records.Preview, M]):
    _record = records.Preview

    @call
    async def create(
        self, port: int, expires_in: int | None = None, backend: str | None = None
    ) -> records.Preview:
        fields = {"port": port, "expires_in": expires_in, "backend": backend}
        return await self._http.post(records.Preview, self._route, **fields)

    @call
    async def delete(self, id: str) -> None:
        await self._http.delete(f"{self._route}/{segment(id)}")
