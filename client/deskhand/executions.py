"""An execution that may still be running."""

import base64
import codecs
import json
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any, Literal, NamedTuple

from deskhand.errors import Expired, Unavailable, error
from deskhand.records import Committed, Difference, Result
from deskhand.sockets import Attachment
from deskhand.sync_async import Async, M, Resource, call, iterator
from deskhand.transport import Transport, segment

Stream = Literal["stdout", "stderr"]
OnConflict = Literal["fail", "skip", "overwrite"]

_SILENT_SECONDS = 45  # The server sends something every 15.
_PAST_ALL_OUTPUT = 10**18
_INPUT_BYTES = 1 << 20


class Output(NamedTuple):
    stream: Stream
    text: str
    data: bytes  # It is exact if the execution is `binary`.
    position: int  # Pass it as `after` to go on from here.


def diff_query(patches: bool, text: bool, ignored: bool) -> dict[str, Any]:
    format = "names" if not patches else "text" if text else "json"
    return {"format": format, "ignored": None if ignored else False}


class Execution(Resource[M]):
    def __init__(self, transport: Transport, workspace_route: str, id: str) -> None:
        super().__init__(transport, f"{workspace_route}/executions/{segment(id)}")
        self.id = id

    def __repr__(self) -> str:
        return f"Execution({self.id!r})"

    async def _events(
        self, after: int, jobs: bool = False
    ) -> AsyncGenerator[tuple[int, str, Any], None]:
        """Yields each event up to the exit once, whatever happens to the connection."""
        failures = 0
        while True:
            try:
                reply = await self._http.open(
                    "GET",
                    f"{self._route}/events",
                    {"jobs": jobs or None},
                    headers={"Last-Event-ID": str(after)},
                    timeout=_SILENT_SECONDS,
                )
                rest = b""
                async with aclosing(self._http.body(reply)) as pieces:
                    async for piece in pieces:
                        *blocks, rest = (rest + piece).split(b"\n\n")
                        for block in blocks:
                            lines = (line.partition(b": ") for line in block.split(b"\n"))
                            event, failures = {name: value for name, _, value in lines}, 0
                            if event.get(b"event") == b"exit":
                                return
                            if b"event" in event:
                                after = int(event[b"id"])
                                yield after, event[b"event"].decode(), json.loads(event[b"data"])
                raise error("ECONNRESET", f"The output of execution {self.id} ended early.")
            except Unavailable as problem:
                await self._http.back_off(problem, failures)
                failures += 1

    @iterator
    async def stream(self, after: int = 0, *, jobs: bool = False) -> AsyncGenerator[Output, None]:
        """Yields the output from its start until it ends, also across dropped connections. With
        `jobs`, it goes on for as long as the jobs that it left can write."""
        is_binary = (await Execution.result.inner(self)).encoding == "base64"
        decoders: dict[Any, codecs.IncrementalDecoder] = {
            name: codecs.getincrementaldecoder("utf-8")("replace") for name in ("stdout", "stderr")
        }
        name: Any
        async with aclosing(self._events(after, jobs)) as events:
            async for after, name, event in events:
                if name in decoders:
                    data = base64.b64decode(event["data"]) if is_binary else event["data"].encode()
                    yield Output(name, decoders[name].decode(data), data, after)
        for name, decoder in decoders.items():
            if text := decoder.decode(b"", final=True):
                yield Output(name, text, b"", after)

    @call
    async def result(self) -> Result:
        """Returns the execution as it is now, without waiting."""
        return await self._http.get(Result, self._route)

    @call
    async def wait(self) -> Result:
        try:
            async for _ in self._events(_PAST_ALL_OUTPUT):
                pass
        except Expired:  # Its output was deleted, so it has ended.
            pass
        return await Execution.result.inner(self)

    @call
    async def kill(self, signal: str = "SIGTERM", *, jobs: bool = False) -> Result:
        """With `jobs`, one that has ended loses the jobs that it left."""
        route, body = f"{self._route}/kill", {"signal": signal, "jobs": jobs}
        result = Result(await self._http.fetch("POST", route, body=body, is_repeatable=True))
        return result if result.is_final else await Execution.wait.inner(self)

    @iterator
    def output(
        self, stream: Stream = "stdout", tail: int | None = None
    ) -> AsyncGenerator[bytes, None]:
        """Yields the exact bytes that have been kept of one stream so far, or the last `tail`."""
        return self._http.download(f"{self._route}/output", stream=stream, tail=tail)

    @call
    async def send(self, data: str | bytes = b"", *, close: bool = False) -> None:
        """Writes to the stdin of one that was started with `interactive` or `tty`."""
        raw = data.encode(errors="surrogateescape") if isinstance(data, str) else data
        for start in range(0, len(raw) or 1, _INPUT_BYTES):
            text = base64.b64encode(raw[start : start + _INPUT_BYTES]).decode()
            is_last = start + _INPUT_BYTES >= len(raw)
            body = {"data": text, "encoding": "base64", "close": close and is_last}
            await self._http.fetch("POST", f"{self._route}/stdin", body=body)

    @call
    async def resize(self, cols: int, rows: int) -> None:
        body = {"cols": cols, "rows": rows}
        await self._http.fetch("POST", f"{self._route}/resize", body=body, is_repeatable=True)

    @call
    async def attach(self, tail: int | None = None) -> Attachment[M]:
        """Opens a WebSocket that starts with about `tail` bytes of scrollback. Close it later."""
        attachment: Attachment[M] = Attachment(self._http, f"{self._route}/attach", tail)
        return await attachment._open()

    @iterator
    def recording(self) -> AsyncGenerator[bytes, None]:
        """Yields a terminal's output with its timing, as an asciicast in pieces."""
        return self._http.download(f"{self._route}/recording")

    @iterator
    def diff(
        self,
        path: str | None = None,
        *,
        patches: bool = True,
        text: bool = False,
        held: bool = False,
        ignored: bool = True,
        limit: int | None = None,
    ) -> AsyncGenerator[Difference, None]:
        """With `held`, it yields only what is held back and not yet applied."""
        route = f"{self._route}/diff"
        query = diff_query(patches, text, ignored)
        return self._http.pages(Difference, route, path=path, held=held, limit=limit, **query)

    @iterator
    def patch(
        self, path: str | None = None, *, held: bool = False, ignored: bool = True
    ) -> AsyncGenerator[bytes, None]:
        """Yields a patch for `git apply`, in pieces."""
        query = {"path": path, "held": held, "ignored": None if ignored else False}
        return self._http.download(f"{self._route}/diff", format="patch", **query)

    @call
    async def undo(
        self,
        paths: Sequence[str] | None = None,
        *,
        on_conflict: OnConflict = "fail",
        dry_run: bool = False,
    ) -> Committed:
        options = {"paths": paths, "on_conflict": on_conflict, "dry_run": dry_run}
        return await self._http.post(Committed, f"{self._route}/undo", **options)

    @call
    async def apply(
        self,
        paths: Sequence[str] | None = None,
        *,
        on_conflict: OnConflict = "fail",
        dry_run: bool = False,
    ) -> Committed:
        """Commits changes that were held back. What it leaves out stays held."""
        options = {"paths": paths, "on_conflict": on_conflict, "dry_run": dry_run}
        return await self._http.post(Committed, f"{self._route}/apply", **options)

    @call
    async def delete_output(self) -> None:
        await self._http.delete(self._route)

    @call
    async def purge(self) -> None:
        """Erases its source, its output and its held changes."""
        await self._http.fetch("POST", f"{self._route}/purge")


AsyncExecution = Execution[Async]
