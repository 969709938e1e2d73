"""Makes, finds again and deletes the workspaces of sessions."""

import uuid
from contextlib import suppress

import httpx
from agents.sandbox import Manifest
from agents.sandbox.session import (
    BaseSandboxClient,
    Dependencies,
    Instrumentation,
    SandboxSession,
    SandboxSessionState,
)
from agents.sandbox.snapshot import LocalSnapshotSpec, SnapshotBase, SnapshotSpec, resolve_snapshot
from agents.sandbox.snapshot_defaults import default_local_snapshot_base_dir

from deskhand.adapters.openai_agents.session import DeskhandSandboxSession
from deskhand.adapters.openai_agents.state import (
    DeskhandSandboxClientOptions,
    DeskhandSandboxSessionState,
    check_manifest,
)
from deskhand.client import AsyncDeskhand
from deskhand.errors import Denied, Exists, NotFound
from deskhand.records import WorkspaceInfo
from deskhand.transport import verifying

_UNNAMED_SECONDS = 30 * 24 * 3600  # The SDK keeps its own snapshots for as long.
_SETTINGS = {"backends", "egress", "labels", "local_paths"}
# The SDK never closes a client, and may use one from several event loops. So nothing stays open.
_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=0)


def _lifetime(options: DeskhandSandboxClientOptions) -> int | None:
    return options.expires_in or (None if options.workspace else _UNNAMED_SECONDS)


def _ours(state: SandboxSessionState) -> DeskhandSandboxSessionState:
    if not isinstance(state, DeskhandSandboxSessionState):
        raise TypeError(f"This is the state of a {state.type!r} sandbox, and not of Deskhand's.")
    return state


async def _found_or_made(
    api: AsyncDeskhand, name: str, options: DeskhandSandboxClientOptions
) -> tuple[WorkspaceInfo, bool]:
    workspace, is_new = api.workspaces.get(name), False
    with suppress(NotFound):
        return await workspace.info(), False
    with suppress(Exists):  # Another client was quicker.
        settings = options.model_dump(include=_SETTINGS, exclude_none=True)
        del settings["type"]
        await api.workspaces.create(name, **settings | {"expires_in": _lifetime(options)})
        is_new = True
    return await workspace.info(), is_new


class DeskhandSandboxClient(BaseSandboxClient[DeskhandSandboxClientOptions | None]):
    """`workspace` is for runs whose options name none. Without either, each session gets a new one.
    `url` and `token` default to DESKHAND_URL and DESKHAND_TOKEN. `http` is a client of your own."""

    backend_id = "deskhand"
    supports_default_options = True

    def __init__(
        self,
        workspace: str | None = None,
        *,
        url: str | None = None,
        token: str | None = None,
        http: httpx.AsyncClient | None = None,
        instrumentation: Instrumentation | None = None,
        dependencies: Dependencies | None = None,
    ) -> None:
        self._workspace, self._url, self._token, self._http = workspace, url, token, http
        self._instrumentation, self._dependencies = instrumentation, dependencies

    def _connect(self) -> AsyncDeskhand:
        http = self._http or httpx.AsyncClient(limits=_LIMITS, verify=verifying())
        return AsyncDeskhand(self._url, self._token, http=http)

    def _session(
        self, api: AsyncDeskhand, state: DeskhandSandboxSessionState, info: WorkspaceInfo
    ) -> SandboxSession:
        inner = DeskhandSandboxSession(state, api.workspaces.get(info.name), info.local_paths)
        return self._wrap_session(inner, instrumentation=self._instrumentation)

    async def create(
        self,
        *,
        snapshot: SnapshotSpec | SnapshotBase | None = None,
        manifest: Manifest | None = None,
        options: DeskhandSandboxClientOptions | None = None,
    ) -> SandboxSession:
        check_manifest(manifest := manifest or Manifest())
        options = options or DeskhandSandboxClientOptions()
        options = options.model_copy(update={"workspace": options.workspace or self._workspace})
        folder = snapshot.base_path if isinstance(snapshot, LocalSnapshotSpec) else None
        if folder and folder == default_local_snapshot_base_dir() and not options.delete_workspace:
            snapshot = None  # The runner's default would download the workspace after every run.
        api, id = self._connect(), uuid.uuid4()
        info, is_new = await _found_or_made(api, options.workspace or f"agent-{id.hex}", options)
        state = DeskhandSandboxSessionState(
            session_id=id,
            snapshot=resolve_snapshot(snapshot, str(id)),
            manifest=manifest,
            options=options,
            workspace=info.name,
            workspace_id=info.id,
            is_new=is_new,
        )
        return self._session(api, state, info)

    async def resume(self, state: SandboxSessionState) -> SandboxSession:
        """Resumes in the workspace as it is. Only one that has gone comes from a snapshot."""
        state = _ours(state)
        state.assert_path_grants_rebound()
        check_manifest(state.manifest)
        api = self._connect()
        workspace = api.workspaces.get(state.workspace)
        try:
            info = await workspace.info()
        except NotFound:
            if not await self._is_restorable(state):
                raise
            info, state.is_new = await _found_or_made(api, state.workspace, state.options)
            if state.is_new:
                state.workspace_id, state.workspace_root_ready = info.id, False
            return self._session(api, state, info)
        state.is_new &= info.id == state.workspace_id
        if state.is_new and info.expires_at and (seconds := _lifetime(state.options)):
            with suppress(Denied):  # A token without `manage` may still work in it.
                await workspace.update(expires_in=seconds)
        return self._session(api, state, info)

    async def _is_restorable(self, state: SandboxSessionState) -> bool:
        dependencies = self._resolve_dependencies() or Dependencies()
        try:
            return await state.snapshot.restorable(dependencies=dependencies)
        finally:
            await dependencies.aclose()

    async def delete(self, session: SandboxSession) -> SandboxSession:
        """The runner calls this after every run, so it keeps the workspace unless told not to."""
        state = _ours(session.state)
        if state.options.delete_workspace:
            workspace = self._connect().workspaces.get(state.workspace)
            with suppress(NotFound):
                if (await workspace.info()).id == state.workspace_id:
                    await workspace.delete()
        return session

    def deserialize_session_state(self, payload: dict[str, object]) -> SandboxSessionState:
        return self._deserialize_session_state_payload(payload, DeskhandSandboxSessionState)
