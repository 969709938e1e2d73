"""The service process.Process: commands and terminals."""

import asyncio
import base64
import signal
from typing import Any

from django.conf import settings
from django.http import HttpResponse, JsonResponse
from django.http.response import HttpResponseBase
from rest_framework import serializers

from execution import lifecycle
from execution.api import following
from execution.api.executions import KILL_WAIT_SECONDS, Size, decoded, request_for
from execution.models import Execution, Status
from execution.services import containers, executions, live
from primitives import paths
from primitives.errors import DeskhandError
from primitives.output import OutputReader
from toolkit.e2b.api import connect
from toolkit.e2b.api.endpoint import Call, Json
from toolkit.e2b.services import credentials, files, processes
from workspaces.api.asgi import Body, Deferred, in_thread, streams_body
from workspaces.api.parsing import Bytes, Environment, StrictFields, Text
from workspaces.errors import suppress_codes

_SERVICE = "process.Process"
_SIGNALS = {"SIGNAL_SIGTERM": signal.SIGTERM, "SIGNAL_SIGKILL": signal.SIGKILL}
_INPUT_BYTES = live.MOST_INPUT_BYTES // 4
_FULL_PIPE_SECONDS = 0.05


class Program(StrictFields):
    cmd = Text()
    args = serializers.ListField(child=Text(allow_blank=True), default=list)
    envs = Environment(default=dict)
    cwd = Text(default="", allow_blank=True)


class Terminal(StrictFields):
    size = Size()


class Start(StrictFields):
    process = Program()
    pty = Terminal(default=dict)
    stdin = serializers.BooleanField(default=True)


class Selector(StrictFields):
    pid = serializers.IntegerField()


class Chosen(StrictFields):
    process = Selector()


class Resize(Chosen):
    pty = Terminal()


class Signal(Chosen):
    signal = serializers.ChoiceField(list(_SIGNALS))


class Input(StrictFields):
    stdin = Bytes(default=b"")
    pty = Bytes(default=b"")

    def validate(self, fields: Json) -> Json:
        return {"data": decoded(fields["stdin"] or fields["pty"], "base64", "input")}


class Typed(StrictFields):
    input = Input()


class ChosenAndTyped(Chosen, Typed):
    pass


class InputEvent(StrictFields):
    start = Chosen(required=False)
    data = Typed(required=False)  # type: ignore[assignment]
    keepalive = StrictFields(required=False)


def start_execution(call: Call, **fields: Any) -> Execution:
    """The fields are those of `POST W/exec`, and pass the same checks."""
    given = {name: value for name, value in fields.items() if value is not None}
    request = request_for(**given, backend=containers.usual_name(call.workspace))
    return executions.start(call.actor, call.workspace, request)


def require_sound(call: Call, execution: Execution) -> None:
    """Raises for an execution whose exit code would not tell the whole truth."""
    if execution.status in (Status.CANCELLED, Status.LOST) or execution.error:
        credentials.require_still_running(call.sandbox.pk)
    if execution.status == Status.TIMED_OUT:
        raise DeskhandError("ETIMEDOUT", "The command was ended at its timeout.")
    if error := execution.error:
        is_about_cwd = error["code"] == "ENOENT"  # The SDKs would take it for a missing sandbox.
        raise DeskhandError("EINVAL" if is_about_cwd else error["code"], error["message"])


def _event(name: str, fields: Json) -> bytes:
    return connect.frame({"event": {name: fields}})


def _ending(call: Call, execution: Execution, has_gap: bool) -> bytes:
    try:
        require_sound(call, execution)
    except DeskhandError as error:
        return connect.end(error)
    code = execution.exit_code
    if execution.truncated or has_gap:
        limit = f"{settings.MAX_OUTPUT_BYTES} bytes (DESKHAND_MAX_OUTPUT_BYTES)"
        message = f"The command exited with {code}, but its output was cut at {limit}."
        return connect.end(DeskhandError("E2BIG", message))
    if execution.status == Status.CANCELLED:
        ended = {"exitCode": -1, "exited": False, "status": "signal: killed"}
    else:
        ended = {"exitCode": code, "exited": True, "status": f"exit status {code}"}
    return _event("end", ended | ({"error": ended["status"]} if code else {})) + connect.end()


def _follow(call: Call, execution: Execution, reader: OutputReader) -> HttpResponseBase:
    """The first event says that the process has started, and gives its pid."""
    has_started = False

    def render(_: int, stream: str, data: bytes) -> bytes:
        return _event("data", {"pty" if execution.tty else stream: base64.b64encode(data).decode()})

    def poll() -> tuple[bytes, bool]:
        nonlocal has_started
        current, first = lifecycle.refresh(execution), b""
        if not has_started and (pid := processes.pid_of(current)):
            has_started, first = True, _event("start", {"pid": pid})
        batch, is_all = following.next_batch(reader, render) if has_started else (b"", True)
        if is_all and current.is_final:
            return first + batch + _ending(call, current, reader.has_gap), True
        return first + batch, False

    def keep_alive() -> bytes:
        return _event("keepalive", {}) if has_started else b""

    return connect.stream(following.follow(execution, poll, keep_alive))


def _timeout_ms(call: Call) -> int | None:
    """As on E2B, the call's deadline ends the command, even if its client has gone."""
    given = call.request.headers.get("Connect-Timeout-Ms", "0")
    if not (given.isascii() and given.isdigit() and len(given) <= 10):
        raise DeskhandError("EINVAL", "Connect-Timeout-Ms must be a number of up to 10 digits.")
    return int(given) if 0 < int(given) <= settings.MAX_TIMEOUT_MS else None


@connect.streaming(f"{_SERVICE}/Start", executions.START, Start)
def start(call: Call) -> HttpResponseBase:
    """The protocol does not say whether the caller will wait, but a server has a long timeout."""
    program, timeout_ms = call.body["process"], _timeout_ms(call)
    execution = start_execution(
        call,
        source=processes.source_of([program["cmd"], *program["args"]]),
        cwd=paths.text(files.absolute(program["cwd"])),
        env=program["envs"],
        encoding="base64",
        timeout_ms=timeout_ms,
        background=timeout_ms is None or timeout_ms > settings.DEFAULT_TIMEOUT_MS,
        interactive=call.body["stdin"],
        tty=call.body["pty"].get("size"),
    )
    return _follow(call, execution, OutputReader(execution.output_path))


def _name(call: Call, chosen: Json | None = None) -> str:
    return processes.name_of(call.workspace, (chosen or call.body)["process"]["pid"])


@connect.streaming(f"{_SERVICE}/Connect", executions.OUTPUT, Chosen)
def attach(call: Call) -> HttpResponseBase:
    """As on E2B, it gives the output from now on."""
    execution = executions.open_output(call.actor, call.workspace, _name(call))
    reader = OutputReader(execution.output_path)
    next(reader.records(lambda *_: False), None)
    reader.has_gap = False
    return _follow(call, execution, reader)


@connect.unary(f"{_SERVICE}/List", executions.LIST, StrictFields)
def list_processes(call: Call) -> Json:
    cmd, *args = processes.BASH
    found = processes.list_processes(call.actor, call.workspace).items()
    rows = [{"pid": pid, "config": {"cmd": cmd, "args": [*args, one.source]}} for pid, one in found]
    return {"processes": rows}


@connect.unary(f"{_SERVICE}/SendSignal", executions.KILL, Signal)
def send_signal(call: Call) -> HttpResponse:
    found = executions.kill(call.actor, call.workspace, _name(call), _SIGNALS[call.body["signal"]])
    return Deferred(
        lambda _: following.when_final(found, lambda _: JsonResponse({}), KILL_WAIT_SECONDS)
    )


@connect.unary(f"{_SERVICE}/Update", live.RESIZE, Resize)
def resize(call: Call) -> Json:
    live.resize(call.actor, call.workspace, _name(call), **call.body["pty"]["size"])
    return {}


@connect.unary(f"{_SERVICE}/CloseStdin", live.INPUT, Chosen)
def close_stdin(call: Call) -> Json:
    live.send_input(call.actor, call.workspace, _name(call), b"", True)
    return {}


async def _type(call: Call, name: str, data: bytes) -> None:
    """It waits while the command does not read, as a pipe would."""
    start = 0
    while piece := data[start : start + _INPUT_BYTES]:
        with suppress_codes("EAGAIN"):
            await in_thread(live.send_input, call.actor, call.workspace, name, piece, False)
            start += len(piece)
            continue
        await asyncio.sleep(_FULL_PIPE_SECONDS)


@connect.unary(f"{_SERVICE}/SendInput", live.INPUT, ChosenAndTyped)
def send_input(call: Call) -> HttpResponse:
    name = _name(call)

    async def finish(_: Body) -> HttpResponse:
        await _type(call, name, call.body["input"]["data"])
        return JsonResponse({})

    return Deferred(finish)


@connect.streaming(f"{_SERVICE}/StreamInput", live.INPUT, None)
@streams_body
def stream_input(call: Call) -> HttpResponse:
    connect.require_json(call.request)

    async def finish(body: Body) -> HttpResponse:
        frames, name = connect.Frames(), None
        async for piece in body:
            for message in frames.feed(piece):
                event = InputEvent(data=message).valid_data()
                if "start" in event:
                    name = await in_thread(_name, call, event["start"])
                if "data" in event:
                    if name is None:
                        raise DeskhandError("EINVAL", "The first message must name the process.")
                    await _type(call, name, event["data"]["input"]["data"])
        frames.close()
        return connect.finished(connect.frame({}) + connect.end())

    return Deferred(finish)
