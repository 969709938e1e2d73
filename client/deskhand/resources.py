"""A workspace's snapshots, artifacts, assets and mounts."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Generic, Literal

from deskhand import records
from deskhand.errors import error
from deskhand.sync_async import M, Resource, call, iterator
from deskhand.transport import R, segment


class Listed(Resource[M], Generic[R, M]):
    """The route lists records of one kind."""

    _record: type[R]

    @iterator
    def list(self) -> AsyncGenerator[R, None]:
        return self._http.pages(self._record, self._route)


class Snapshots(Listed[records.Snapshot, M]):
    _record = records.Snapshot

    @call
    async def create(self, name: str, revision: int | None = None) -> records.Snapshot:
        return await self._http.post(records.Snapshot, self._route, name=name, revision=revision)

    @call
    async def get(self, name: str) -> records.Snapshot:
        async with aclosing(self._http.pages(records.Snapshot, self._route)) as snapshots:
            async for one in snapshots:
                if one.name == name:
                    return one
        raise error("ENOENT", f"There is no snapshot named {name}.")

    @call
    async def delete(self, name: str) -> None:
        await self._http.delete(f"{self._route}/{segment(name)}")


class Artifacts(Listed[records.ArtifactSummary, M]):
    _record = records.ArtifactSummary

    @call
    async def create(
        self,
        name: str,
        description: str | None = None,
        *,
        url: str | None = None,
        branch: str | None = None,
    ) -> records.NewArtifact:
        """Makes an artifact that is empty, or imported from `url`."""
        fields = {"name": name, "description": description, "url": url, "branch": branch}
        return await self._http.post(records.NewArtifact, self._route, **fields)

    @call
    async def get(self, name: str) -> records.Artifact:
        return await self._http.get(records.Artifact, f"{self._route}/{segment(name)}")

    @call
    async def delete(self, name: str) -> None:
        await self._http.delete(f"{self._route}/{segment(name)}")

    @call
    async def create_token(
        self, name: str, scope: Literal["read", "write"] = "read", *, expires_in: int | None = None
    ) -> records.NewArtifactToken:
        route, fields = f"{self._route}/{segment(name)}/tokens", {"expires_in": expires_in}
        return await self._http.post(records.NewArtifactToken, route, scope=scope, **fields)

    @iterator
    def tokens(self, name: str) -> AsyncGenerator[records.ArtifactToken, None]:
        return self._http.pages(records.ArtifactToken, f"{self._route}/{segment(name)}/tokens")

    @call
    async def revoke_token(self, name: str, id: int) -> None:
        await self._http.delete(f"{self._route}/{segment(name)}/tokens/{segment(id)}")


class Assets(Listed[records.Asset, M]):
    _record = records.Asset

    @call
    async def publish(self, path: str, *, expires_in: int | None = None) -> records.Asset:
        return await self._http.post(records.Asset, self._route, path=path, expires_in=expires_in)

    @call
    async def delete(self, id: str) -> None:
        await self._http.delete(f"{self._route}/{segment(id)}")


class Mounts(Listed[records.Mount, M]):
    _record = records.Mount

    @call
    async def create(self, path: str, source: str, mode: str | None = None) -> records.ChangedMount:
        fields = {"path": path, "source": source, "mode": mode}
        return await self._http.post(records.ChangedMount, self._route, **fields)

    @call
    async def get(self, id: int) -> records.Mount:
        return await self._http.get(records.Mount, f"{self._route}/{segment(id)}")

    @call
    async def refresh(self, id: int) -> records.ChangedMount:
        return await self._http.post(records.ChangedMount, f"{self._route}/{segment(id)}/refresh")

    @call
    async def delete(self, id: int, *, force: bool = False) -> None:
        await self._http.delete(f"{self._route}/{segment(id)}", force=force)
