"""Deskhand and AsyncDeskhand. They have the same methods."""

from contextlib import suppress
from typing import Self, Unpack

import httpx

from deskhand import records, team
from deskhand.errors import Denied, Exists, NotFound
from deskhand.sync_async import Async, M, Resource, Sync, call
from deskhand.transport import AsyncIO, BlockingIO, Transport, verifying
from deskhand.workspace import NewSettings, Workspace

_TIMEOUT_SECONDS = 600.0
_RETRIES = 7  # These take about 15 seconds, which covers a restart of the server.
# Each command that is waited for holds a connection, and a kill must still get through.
_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=4)


class _Client(Resource[M]):
    def __init__(self, transport: Transport) -> None:
        super().__init__(transport)
        self.url, self.token = transport.url, transport.token
        self.workspaces: team.Workspaces[M] = team.Workspaces(transport, "/workspaces")
        self.templates: team.Templates[M] = team.Templates(transport, "/templates")
        self.tokens: team.Tokens[M] = team.Tokens(transport, "/tokens")
        self.policies: team.Policies[M] = team.Policies(transport, "/egress-policies")
        self.secrets: team.Secrets[M] = team.Secrets(transport, "/secrets")
        self.mount_sources: team.MountSources[M] = team.MountSources(transport, "/mount-sources")
        self.audit: team.Audit[M] = team.Audit(transport, "/audit")

    @call
    async def workspace(self, name: str, **settings: Unpack[NewSettings]) -> Workspace[M]:
        """Gets the workspace, or makes it. One that exists keeps its own settings."""
        found = self.workspaces.get(name)
        try:
            await Workspace.info.inner(found)
        except NotFound as missing:
            try:
                with suppress(Exists):  # Another client was quicker.
                    await team.Workspaces.create.inner(self.workspaces, name, **settings)
            except Denied as denied:
                message = f"{missing.message} It cannot be made: {denied.message}"
                raise Denied(denied.details | {"message": message}, denied.status) from None
        return found

    @call
    async def team(self) -> records.Team:
        """Returns the team's limits, and how much of each it uses."""
        return await self._http.get(records.Team, "/team")

    @call
    async def backends(self) -> list[records.Backend]:
        return [backend async for backend in self._http.pages(records.Backend, "/backends")]

    @call
    async def tools(self) -> list[records.Tool]:
        return [tool async for tool in self._http.pages(records.Tool, "/tools")]


class Deskhand(_Client[Sync]):
    """`url` and `token` default to DESKHAND_URL and DESKHAND_TOKEN. `timeout` is the seconds that
    a reply may keep silent. `http` is a client of your own, which you also close."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        timeout: float = _TIMEOUT_SECONDS,
        retries: int = _RETRIES,
        http: httpx.Client | None = None,
    ) -> None:
        used = http or httpx.Client(limits=_LIMITS, verify=verifying())
        self._own = None if http else used
        super().__init__(Transport(BlockingIO(used), url, token, timeout, retries))

    def close(self) -> None:
        if self._own:
            self._own.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncDeskhand(_Client[Async]):
    """This is like Deskhand, with methods to await and iterators for `async for`."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        timeout: float = _TIMEOUT_SECONDS,
        retries: int = _RETRIES,
        http: httpx.AsyncClient | None = None,
    ) -> None:
        used = http or httpx.AsyncClient(limits=_LIMITS, verify=verifying())
        self._own = None if http else used
        super().__init__(Transport(AsyncIO(used), url, token, timeout, retries))

    async def close(self) -> None:
        if self._own:
            await self._own.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
