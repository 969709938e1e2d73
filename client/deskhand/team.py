"""What belongs to the token's team."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, TypedDict, Unpack

from deskhand import records
from deskhand.resources import Listed
from deskhand.sync_async import M, Resource, call, iterator
from deskhand.transport import FOREVER, R, given, segment
from deskhand.workspace import NewSettings, Workspace


class Named(Listed[R, M]):
    """Each record also has a route of its own, by its name."""

    @call
    async def get(self, name: str) -> R:
        return await self._http.get(self._record, f"{self._route}/{segment(name)}")

    @call
    async def delete(self, name: str) -> None:
        await self._http.delete(f"{self._route}/{segment(name)}")


class Workspaces(Resource[M]):
    @call
    async def create(self, name: str, **settings: Unpack[NewSettings]) -> Workspace[M]:
        await self._http.post(records.WorkspaceInfo, self._route, name=name, **settings)
        return Workspace(self._http, name)

    def get(self, name: str) -> Workspace[M]:
        """Sends no request, so it works with any scopes."""
        return Workspace(self._http, name)

    @iterator
    def list(self, limit: int | None = None) -> AsyncGenerator[records.WorkspaceInfo, None]:
        return self._http.pages(records.WorkspaceInfo, self._route, limit=limit)

    @iterator
    def deleted(self) -> AsyncGenerator[records.DeletedWorkspace, None]:
        return self._http.pages(records.DeletedWorkspace, "/deleted-workspaces")

    @call
    async def bring_back(self, id: str, name: str | None = None) -> Workspace[M]:
        route = f"/deleted-workspaces/{segment(id)}/restore"
        info = await self._http.post(records.WorkspaceInfo, route, name=name)
        return Workspace(self._http, info.name)


class Templates(Named[records.Template, M]):
    _record = records.Template

    @call
    async def save(
        self, name: str, workspace: str, *, replace: bool = False, log_of: str | None = None
    ) -> records.Template:
        """Saves a workspace's files and system files. `log_of` is the execution that built them."""
        fields = given(name=name, workspace=workspace, replace=replace, log_of=log_of)
        reply = await self._http.fetch("POST", self._route, body=fields, timeout=FOREVER)
        return records.Template(reply)

    @call
    async def log(self, name: str) -> str:
        pieces = self._http.download(f"{self._route}/{segment(name)}/log")
        return b"".join([piece async for piece in pieces]).decode()


class TokenFields(TypedDict, total=False):
    scopes: Sequence[str]
    workspace: str
    policies: Sequence[str]
    expires_in: int
    expires_at: datetime


class Tokens(Listed[records.Token, M]):
    _record = records.Token

    @call
    async def create(self, name: str, **fields: Unpack[TokenFields]) -> records.NewToken:
        return await self._http.post(records.NewToken, self._route, name=name, **fields)

    @call
    async def revoke(self, id: int, *, keep_running: bool = False) -> None:
        """Also ends its commands and background jobs, unless they are to `keep_running`."""
        await self._http.delete(f"{self._route}/{segment(id)}", keep_running=keep_running or None)


class PolicyFields(TypedDict, total=False):
    mode: Literal["none", "all", "custom", "direct"]
    rules: Sequence[Mapping[str, Any]]
    include: Sequence[str]
    allow_networks: Sequence[str]
    secrets: Sequence[str]
    report_only: bool


class Policies(Named[records.Policy, M]):
    _record = records.Policy

    @call
    async def create(self, name: str, **fields: Unpack[PolicyFields]) -> records.Policy:
        return await self._http.post(records.Policy, self._route, name=name, **fields)

    @call
    async def update(self, name: str, **fields: Unpack[PolicyFields]) -> records.Policy:
        route = f"{self._route}/{segment(name)}"
        return records.Policy(await self._http.fetch("PATCH", route, body=fields))

    @call
    async def test(self, name: str, url: str, method: str = "GET") -> records.Verdict:
        """Returns what the policy would say to a request, without sending one."""
        route = f"{self._route}/{segment(name)}/test"
        return await self._http.post(records.Verdict, route, url=url, method=method)


class SecretFields(TypedDict, total=False):
    value: str
    hosts: Sequence[str]
    header: str
    format: str
    env: str | None


class Secrets(Named[records.Secret, M]):
    _record = records.Secret

    @call
    async def create(self, name: str, **fields: Unpack[SecretFields]) -> records.Secret:
        return await self._http.post(records.Secret, self._route, name=name, **fields)

    @call
    async def update(self, name: str, **fields: Unpack[SecretFields]) -> records.Secret:
        route = f"{self._route}/{segment(name)}"
        return records.Secret(await self._http.fetch("PATCH", route, body=fields))


class MountSources(Named[records.MountSource, M]):
    _record = records.MountSource

    @call
    async def create(
        self, name: str, kind: str, location: str, *, ref: str | None = None, writable: bool = False
    ) -> records.MountSource:
        fields = {"kind": kind, "location": location, "ref": ref, "writable": writable}
        return await self._http.post(records.MountSource, self._route, name=name, **fields)


class Filters(TypedDict, total=False):
    workspace: str | None
    action: str | None
    actor: str | None
    outcome: str | None
    execution: str | None
    since: datetime | str | None
    until: datetime | str | None
    text: str | None
    review: str | None
    seq: int | None
    hide_reads: bool


class Audit(Resource[M]):
    @iterator
    def list(
        self, limit: int | None = None, **filters: Unpack[Filters]
    ) -> AsyncGenerator[records.Event, None]:
        """Yields events, newest first."""
        return self._http.pages(records.Event, self._route, limit=limit, **filters)

    @iterator
    def export(
        self, format: Literal["jsonl", "csv"] = "jsonl", **filters: Unpack[Filters]
    ) -> AsyncGenerator[bytes, None]:
        return self._http.download(f"{self._route}/export", format=format, **filters)

    @call
    async def verify(self) -> records.Verification:
        return await self._http.get(records.Verification, f"{self._route}/verify")
