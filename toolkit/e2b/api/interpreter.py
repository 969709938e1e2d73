"""The code interpreter's routes. A cell's answer is a stream of JSON lines."""

import json
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from signal import SIGINT

from django.http import StreamingHttpResponse

from computerd.inside.kernel import ERROR
from execution import lifecycle, output
from execution.api import following
from execution.models import Execution, Status
from execution.services import containers, executions
from primitives.errors import DeskhandError
from primitives.output import OutputReader
from toolkit.e2b.api.endpoint import Call, Json, route, unsupported
from toolkit.e2b.api.filesystem import SandboxPath
from toolkit.e2b.api.processes import require_sound, start_execution
from toolkit.e2b.models import CodeContext
from toolkit.e2b.services import contexts
from workspaces.api.asgi import in_thread
from workspaces.api.parsing import Environment, StrictFields, Text

_ONE = r"contexts/(?P<name>[\w-]{1,64})"
_FORMATS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
}


class InLanguage(StrictFields):
    language = Text(default=None, allow_null=True)

    def validate_language(self, language: str | None) -> None:
        if language and language.lower() != "python":
            raise unsupported(f"Only Python runs as cells. Run {language[:40]} as a command.")


class Cell(InLanguage):
    code = Text(allow_blank=True)
    context_id = Text(default=None, allow_null=True, max_length=64)
    env_vars = Environment(default=None, allow_null=True)


class NewContext(InLanguage):
    cwd = SandboxPath()


def _line(kind: str, **fields: object) -> bytes:
    return json.dumps({"type": kind, **fields}).encode() + b"\n"


def _printed(stream: str, text: str) -> bytes:
    return _line(stream, text=text, timestamp=time.time_ns())


def _result(shown: Json, is_value: bool) -> bytes:
    if isinstance(error := shown.get(ERROR), dict):
        said = {name: str(error.get(name, "")) for name in ("name", "value")}
        return _line("error", **said, traceback=shown.get("text/plain", ""))
    known = {name: shown[kind] for kind, name in _FORMATS.items() if kind in shown}
    if len(text := known.get("text", "")) > 1 and text[0] == text[-1] and text[0] in "'\"":
        known["text"] = text[1:-1]  # E2B shows a string without its quotes.
    extra = {kind: data for kind, data in shown.items() if kind not in _FORMATS}
    return _line("result", **known, is_main_result=is_value, extra=extra or None)


def _ending(call: Call, cell: Execution) -> Iterator[bytes]:
    """The headers have gone, so any failure is told as the cell's error."""
    facts = cell.reported("cell") or {}
    if (restart := cell.reported("restarted")) and "kernels" in restart["lost"]:
        yield _printed("stderr", f"{restart['message']}\n")
    if cell.truncated:
        yield _printed("stderr", "Some output or results were dropped at a limit.\n")
    results = output.results(cell)
    for index, shown in enumerate(results):
        yield _result(shown, index == facts.get("value_at"))
    if "count" in facts:
        yield _line("number_of_executions", execution_count=facts["count"])
    try:
        require_sound(call, cell)
        if cell.status != Status.COMPLETED and not any(ERROR in shown for shown in results):
            raise DeskhandError("EIO", f"The cell ended as {cell.status}.")
    except DeskhandError as error:
        yield _line("error", name=error.code, value=error.message, traceback="")


async def _lines(call: Call, cell: Execution) -> AsyncIterator[bytes]:
    reader, is_over = OutputReader(cell.output_path), False

    def render(_: int, stream: str, data: bytes) -> bytes:
        return _printed(stream, data.decode(errors="replace"))

    def poll() -> tuple[bytes, bool]:
        nonlocal is_over
        current = lifecycle.refresh(cell)
        batch, is_all = following.next_batch(reader, render)
        is_over = is_all and current.is_final
        return b"".join([batch, *(_ending(call, current) if is_over else ())]), is_over

    try:
        # Any line would restart the SDK's timer, so none is sent to keep the connection.
        async for lines in following.follow(cell, poll, bytes):
            yield lines
    finally:
        if not is_over:  # Only the SDK knows the timeout, at which it hangs up.
            with suppress(DeskhandError):
                await in_thread(executions.kill, call.actor, call.workspace, cell.name, SIGINT)


@route("POST", "execute", executions.START, "access", body=Cell)
def execute(call: Call) -> StreamingHttpResponse:
    context = contexts.find(call.sandbox, call.body["context_id"] or contexts.DEFAULT)
    cell = start_execution(
        call,
        source=call.body["code"],
        kernel="python",
        session=context.session or None,
        cwd=contexts.cwd_for_cell(context),
        env=call.body["env_vars"],
        timeout_ms=containers.usual(call.workspace).longest_timeout_ms,
    )
    return following.event_stream(_lines(call, cell), "application/x-ndjson")


def _described(context: CodeContext) -> Json:
    return {"id": context.name, "language": "python", "cwd": context.cwd}


# The SDKs send these calls with the traffic token alone.


@route("POST", "contexts", contexts.CREATE, "traffic", body=NewContext)
def create(call: Call) -> Json:
    return _described(contexts.create(call.actor, call.sandbox, call.body["cwd"]))


@route("GET", "contexts", contexts.LIST, "traffic")
def list_contexts(call: Call) -> list[Json]:
    return list(map(_described, contexts.list_contexts(call.actor, call.sandbox)))


@route("POST", f"{_ONE}/restart", contexts.RESTART, "traffic")
def restart(call: Call, name: str) -> None:
    contexts.restart(call.actor, call.sandbox, name)


@route("DELETE", _ONE, contexts.DELETE, "traffic")
def delete(call: Call, name: str) -> None:
    contexts.delete(call.actor, call.sandbox, name)
