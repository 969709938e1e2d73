"""One workspace: running code in it, and its history."""

import base64
import math
import uuid
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing, suppress
from typing import Any, Literal, TypedDict, Unpack

from deskhand import records
from deskhand.container import Container, Previews
from deskhand.errors import DeskhandError, Unreachable
from deskhand.executions import Execution, OnConflict, diff_query
from deskhand.files import Files
from deskhand.records import Committed, Difference, Result, WorkspaceInfo
from deskhand.resources import Artifacts, Assets, Mounts, Snapshots
from deskhand.sync_async import Async, M, Resource, call, iterator
from deskhand.transport import FOREVER, Transport, given, segment

Commit = Literal["always", "on_success", "never"]
State = int | str  # It is a revision's number, or a snapshot's name.

_FIRST_WAIT_MS = 20_000  # This is less than a proxy's timeout. Then the events take over.


class Settings(TypedDict, total=False):
    backends: Sequence[str] | None
    egress: Mapping[str, str]
    env: Mapping[str, str]
    labels: Mapping[str, str]
    local_paths: Sequence[str]
    skills: bool
    keep_system: bool
    expires_in: int | None


class NewSettings(Settings, total=False):
    template: str


class NamedState(TypedDict, total=False):
    revision: int | None
    snapshot: str | None


class Options(TypedDict, total=False):
    backend: str | None
    cwd: str | None
    env: Mapping[str, str] | None
    stdin: str | bytes | None
    input: Any
    timeout: float | None  # It is in seconds.
    commit: Commit | None
    binary: bool  # This keeps output that is not UTF-8.
    id: str | None
    background: bool
    interactive: bool
    tty: tuple[int, int] | None  # It has columns and rows.
    session: str | None
    kernel: Literal["python"] | None


def _require_known(keywords: Mapping[str, Any], known: frozenset[str]) -> None:
    if unknown := sorted(keywords.keys() - known):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")


def _request(source: str, options: Options) -> dict[str, Any]:
    """A request always has an id, by which the server knows a repeat and runs nothing."""
    _require_known(options, Options.__optional_keys__)
    fields = {"source": source, "id": uuid.uuid4().hex} | given(**options)
    if "timeout" in fields:
        fields["timeout_ms"] = math.ceil(float(fields.pop("timeout")) * 1000)
    if "tty" in fields:
        fields["tty"] = dict(zip(("cols", "rows"), fields["tty"], strict=True))
    stdin: Any = fields.get("stdin", "")
    if fields.pop("binary", False) or not isinstance(stdin, str):
        data = stdin.encode(errors="surrogateescape") if isinstance(stdin, str) else stdin
        fields |= {"encoding": "base64", "stdin": base64.b64encode(data).decode()}
    return fields


class Workspace(Resource[M]):
    def __init__(self, transport: Transport, name: str) -> None:
        super().__init__(transport, f"/workspaces/{segment(name)}")
        self.name = name
        self.files: Files[M] = Files(transport, self._route)
        self.snapshots: Snapshots[M] = Snapshots(transport, f"{self._route}/snapshots")
        self.container: Container[M] = Container(transport, self._route)
        self.previews: Previews[M] = Previews(transport, f"{self._route}/previews")
        self.artifacts: Artifacts[M] = Artifacts(transport, f"{self._route}/artifacts")
        self.assets: Assets[M] = Assets(transport, f"{self._route}/assets")
        self.mounts: Mounts[M] = Mounts(transport, f"{self._route}/mounts")

    def __repr__(self) -> str:
        return f"Workspace({self.name!r})"

    @call
    async def info(self) -> WorkspaceInfo:
        return await self._http.get(WorkspaceInfo, self._route)

    @call
    async def update(self, **settings: Unpack[Settings]) -> WorkspaceInfo:
        """Each setting replaces the old value whole."""
        return WorkspaceInfo(await self._http.fetch("PATCH", self._route, body=settings))

    @call
    async def rename(self, name: str) -> "Workspace[M]":
        """This object keeps the old name."""
        await self._http.fetch("PATCH", self._route, body={"name": name})
        return Workspace(self._http, name)

    @call
    async def delete(self) -> None:
        await self._http.delete(self._route)

    async def _submit(self, request: dict[str, Any]) -> Result:
        route = f"{self._route}/exec"
        return Result(await self._http.fetch("POST", route, body=request, is_repeatable=True))

    @call
    async def exec(self, source: str, **options: Unpack[Options]) -> Result:
        """Runs a command at most once, and waits. If the wait is interrupted, it is killed.
        With `background`, it does not wait."""
        request = _request(source, options) | {"wait_ms": _FIRST_WAIT_MS}
        execution = self.execution(request["id"])
        try:
            result = await self._submit(request)
            is_due = result.is_final or result.background
            return result if is_due else await Execution.wait.inner(execution)
        except Unreachable as problem:
            problem.details["execution"] = execution.id  # It may be running.
            raise
        except (Exception, GeneratorExit):
            raise
        except BaseException:  # This is Ctrl-C or a cancelled task.
            with suppress(DeskhandError):
                reply = await self._http.open("POST", f"{execution._route}/kill", timeout=10)
                async for _ in self._http.body(reply):
                    pass
            raise

    @call
    async def start(self, source: str, **options: Unpack[Options]) -> Execution[M]:
        return self.execution((await self._submit(_request(source, options) | {"wait": False})).id)

    def execution(self, id: str) -> Execution[M]:
        """Sends no request."""
        return Execution(self._http, self._route, id)

    @iterator
    def executions(self, limit: int | None = None) -> AsyncGenerator[records.Summary, None]:
        """Yields executions, newest first."""
        return self._http.pages(records.Summary, f"{self._route}/executions", limit=limit)

    @call
    async def git(
        self,
        *argv: str,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        stdin: str | None = None,
        commit: Commit | None = None,
    ) -> Result:
        body = given(argv=argv, cwd=cwd, env=env, stdin=stdin, commit=commit)
        return Result(
            await self._http.fetch("POST", f"{self._route}/git", body=body, timeout=FOREVER)
        )

    @iterator
    def revisions(
        self, path: str | None = None, *, jobs: bool = True, limit: int | None = None
    ) -> AsyncGenerator[records.Revision, None]:
        """Yields revisions, newest first. Without `jobs`, those of background jobs are left out."""
        route = f"{self._route}/revisions"
        return self._http.pages(records.Revision, route, path=path, jobs=jobs, limit=limit)

    @iterator
    async def diff(
        self,
        old: State | None = None,
        new: State | None = None,
        *,
        path: str | None = None,
        patches: bool = True,
        text: bool = False,
        ignored: bool = True,
        limit: int | None = None,
    ) -> AsyncGenerator[Difference, None]:
        """Compares two revisions or snapshots. `new` defaults to the newest, and `old` to the one
        before. With neither, background jobs' revisions are passed over."""
        query = await self._span(old, new) | {"path": path} | diff_query(patches, text, ignored)
        pages = self._http.pages(Difference, f"{self._route}/diff", limit=limit, **query)
        async with aclosing(pages):
            async for one in pages:
                yield one

    @iterator
    async def patch(
        self,
        old: State | None = None,
        new: State | None = None,
        *,
        path: str | None = None,
        ignored: bool = True,
    ) -> AsyncGenerator[bytes, None]:
        """Yields a patch for `git apply`, in pieces."""
        query = await self._span(old, new) | {"path": path, "format": "patch"}
        query["ignored"] = None if ignored else False
        async with aclosing(self._http.download(f"{self._route}/diff", **query)) as pieces:
            async for piece in pieces:
                yield piece

    async def _span(self, old: State | None, new: State | None) -> dict[str, Any]:
        numbers: dict[str, Any] = {}
        for side, state in (("from", old), ("to", new)):
            is_name = isinstance(state, str)
            found = await Snapshots.get.inner(self.snapshots, str(state)) if is_name else None
            numbers[side] = found.revision if found else state
        return numbers

    @call
    async def undo(
        self,
        what: int | str | records.Summary,
        paths: Sequence[str] | None = None,
        *,
        on_conflict: OnConflict = "fail",
        dry_run: bool = False,
    ) -> Committed:
        """Takes back a revision, or an execution given by its result or its id."""
        name = what.id if isinstance(what, records.Summary) else what
        route = f"{self._route}/{'revisions' if isinstance(name, int) else 'executions'}"
        options = {"paths": paths, "on_conflict": on_conflict, "dry_run": dry_run}
        return await self._http.post(Committed, f"{route}/{segment(name)}/undo", **options)

    @call
    async def restore(
        self,
        state: State | None = None,
        path: str | None = None,
        *,
        dry_run: bool = False,
        **named: Unpack[NamedState],
    ) -> Committed:
        """Goes back to a revision, or to a snapshot by its name."""
        fields = {"path": path, "dry_run": dry_run, **_state(state, named)}
        return await self._http.post(Committed, f"{self._route}/restore", **fields)

    @call
    async def fork(
        self,
        name: str,
        state: State | None = None,
        *,
        expires_in: int | None = None,
        **named: Unpack[NamedState],
    ) -> "Workspace[M]":
        """Copies the workspace at a revision or a snapshot, and by default at the newest."""
        fields = {"name": name, "expires_in": expires_in, **_state(state, named)}
        await self._http.post(WorkspaceInfo, f"{self._route}/fork", **fields)
        return Workspace(self._http, name)

    @call
    async def merge(
        self,
        source: str,
        revision: int | None = None,
        *,
        on_conflict: OnConflict = "fail",
        dry_run: bool = False,
    ) -> Committed:
        """Brings in what is new in a fork or the parent, by default up to its newest revision."""
        fields = given(source=source, revision=revision, on_conflict=on_conflict, dry_run=dry_run)
        reply = await self._http.fetch("POST", f"{self._route}/merge", body=fields, timeout=FOREVER)
        return Committed(reply)

    @iterator
    def merge_diff(
        self, source: str, revision: int | None = None, *, patches: bool = True, text: bool = False
    ) -> AsyncGenerator[Difference, None]:
        """Yields what `merge` would change, without the paths that clash."""
        query = {"source": source, "revision": revision} | diff_query(patches, text, True)
        return self._http.pages(Difference, f"{self._route}/merge", **query)

    @call
    async def purge(self, path: str) -> records.Purged:
        """Erases a path from all history. It cannot be undone."""
        return await self._http.post(records.Purged, f"{self._route}/purge", path=path)

    @call
    async def tools(self, *, code_mode: bool = False) -> list[records.Tool]:
        """Returns the tools that the token may call, described for this workspace."""
        found = self._http.pages(records.Tool, f"{self._route}/tools", code_mode=code_mode)
        return [tool async for tool in found]

    @call
    async def call_tool(
        self, name: str, arguments: Mapping[str, Any] | None = None
    ) -> records.ToolResult:
        route = f"{self._route}/tools/{segment(name)}"
        reply = await self._http.fetch("POST", route, body=arguments or {}, timeout=FOREVER)
        return records.ToolResult(reply)


def _state(state: State | None, named: NamedState) -> dict[str, Any]:
    _require_known(named, NamedState.__optional_keys__)
    if state is not None and given(**named):
        raise TypeError("Give state, revision or snapshot, and only one of them.")
    return given(**named) or {"snapshot" if isinstance(state, str) else "revision": state}


AsyncWorkspace = Workspace[Async]
