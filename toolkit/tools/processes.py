"""The tools for what goes on running: `processes`, `output`, `wait`, `input` and `kill`."""

import signal
import time
from collections.abc import Callable
from typing import Any

from rest_framework import serializers

from execution import lifecycle
from execution.models import Execution
from execution.output import may_grow
from execution.services import containers, executions, live
from primitives.errors import DeskhandError
from toolkit.arguments import Arguments
from toolkit.definition import Context, Outcome, Waiting, quoted, tool, truncate
from toolkit.tools import unread
from workspaces.api.parsing import Bytes, Text
from workspaces.store import search

_KILL_SECONDS = 15
_NEW_OUTPUT = "{ id: string; status: string; exit_code: number | null; output: string }"


class _OfExecution(Arguments):
    execution = Text(help_text="Its id.")


def _short(command: str) -> str:
    return quoted(truncate(" ".join(command.split()), 200))


class _Processes(Arguments):
    limit = serializers.IntegerField(min_value=1, max_value=100, default=50)


@tool(
    containers.LIST_JOBS,
    _Processes,
    needs_container=True,
    returns="{ executions: { id: string; source: string }[]; processes: { pid: number; "
    "command: string; execution: string | null }[]; ports: { port: number; pid: number }[] }",
)
def processes(context: Context, limit: int) -> Outcome:
    """List the executions and background processes that are running, and the listening ports."""
    workspace, backend = context.workspace, containers.usual_name(context.workspace)
    jobs = containers.list_jobs(context.actor, workspace, backend)
    ports = containers.ports(workspace, backend)
    active = Execution.objects.filter(active_in=workspace.id).exclude(name=context.actor.parent)
    running = [{"id": one.name, "source": one.source[:1000]} for one in active.order_by("id")]

    def of(process: dict[str, Any]) -> str:
        origin = f", of execution {process['execution']}" if process["execution"] else ""
        return f"pid {process['pid']}{origin}: {_short(process['command'])}"

    rows = [
        *(f"Execution {one['id']}: {_short(one['source'])}" for one in running),
        *(f"Port {one['port']}, {of(one)}" for one in ports[:limit]),
        *(f"Process, {of(one)}" for one in jobs[:limit]),
        *[f"[And {len(jobs) - limit} more processes.]"] * (len(jobs) > limit),
    ]
    data = {"executions": running, "processes": jobs, "ports": ports}
    return Outcome("\n".join(rows) or "[Nothing is running.]", data)


@tool(executions.OUTPUT, _OfExecution, needs_container=True, returns=_NEW_OUTPUT)
def output(context: Context, execution: str) -> Outcome:
    """Get what an execution, or the jobs that it left, printed since you last saw its output."""
    return unread.outcome(
        context, executions.open_output(context.actor, context.workspace, execution)
    )


class _Wait(Arguments):
    execution = Text(default=None, help_text="Its id.")
    text = Bytes(default=b"", help_text="Wait for a line of its output that has this in it.")
    regex = serializers.BooleanField(default=False, help_text="`text` is in RE2 syntax.")
    port = serializers.IntegerField(min_value=1, max_value=65535, default=None)
    timeout_ms = serializers.IntegerField(min_value=1, max_value=3_600_000, default=30_000)


@tool(
    executions.OUTPUT,
    _Wait,
    needs_container=True,
    returns="{ found: boolean /* A timeout does not throw. */; status?: string; output?: string }",
)
def wait(
    context: Context,
    execution: str | None,
    text: bytes,
    regex: bool,
    port: int | None,
    timeout_ms: int,
) -> Waiting:
    """Wait until a port listens, until an execution prints a line, or else until it ends. You get
    its new output. A line counts if it came after your last input and the last line that you
    waited for. Give the execution with a port too, so that a crash ends the wait."""
    if execution is None and (text or not port):
        raise DeskhandError("EINVAL", "Give an execution, a port, or both. `text` needs the first.")
    actor, workspace, deadline = context.actor, context.workspace, _after(timeout_ms / 1000)
    found = None if execution is None else executions.open_output(actor, workspace, execution)
    backend = found.backend if found else containers.usual_name(context.workspace)
    if port:
        containers.list_ports(actor, workspace, backend)
    query = text and search.compile_query(text, regex=regex, ignore_case=False)
    lines = unread.LineFinder(actor, found, query) if found and text else None

    def poll() -> Outcome | None:
        current = found and lifecycle.refresh(found)
        is_over = bool(current and not may_grow(current))
        missing = ["the line has not come"] * bool(lines and not lines.has_come())
        if port and port not in (one["port"] for one in containers.ports(workspace, backend)):
            missing.append(f"nothing listens on port {port}")
        if current and not (port or lines or current.is_final):
            missing.append("it has not ended")
        if missing and not (is_over or deadline()):
            return None
        why = "It ended first" if is_over else "The wait timed out"
        verdict = f"[{why}: {' and '.join(missing)}.]" if missing else "[Done waiting.]"
        news = unread.outcome(context, current) if current else Outcome("")
        data = news.data | {"found": not missing}
        return Outcome(f"{news.text}\n{verdict}".lstrip("\n"), data, is_error=bool(missing))

    return Waiting(poll)


def _after(seconds: float) -> Callable[[], bool]:
    deadline = time.monotonic() + seconds
    return lambda: time.monotonic() > deadline


class _Input(_OfExecution):
    text = Bytes(default=b"", help_text="\\u0003 is Ctrl-C, and \\u0004 ends the input.")
    enter = serializers.BooleanField(default=True, help_text="Add a line end, if it has none.")


@tool(live.INPUT, _Input, needs_container=True, returns=_NEW_OUTPUT)
def input(context: Context, execution: str, text: bytes, enter: bool) -> Waiting:
    """Type into a command that you started with `interactive`, and get what it prints next."""
    found = executions.find(context.workspace, execution)
    is_whole = not enter or (text and text[-1] < ord(" ") and text[-1] != ord("\t"))
    position = unread.end_of(found)
    data = text.removesuffix(b"\x04") + b"\n" * (not is_whole)
    live.send_input(context.actor, context.workspace, execution, data, text.endswith(b"\x04"))
    unread.note_input(context.actor, found, position)
    return unread.when_quiet(context, found, position)


class _Kill(Arguments):
    execution = Text(default=None, help_text="Its id. The jobs that it left end too.")
    pid = serializers.IntegerField(min_value=2, default=None, help_text="From `processes`.")


@tool(executions.KILL, _Kill, needs_container=True, returns="{ status?: string; output?: string }")
def kill(context: Context, execution: str | None, pid: int | None) -> Outcome | Waiting:
    """End an execution or a background process, with all that it started."""
    actor, workspace = context.actor, context.workspace
    if pid is not None and execution is None:
        containers.kill_job(actor, workspace, containers.usual_name(context.workspace), pid)
        return Outcome(f"Process {pid} has ended.")
    if pid is not None or execution is None:
        raise DeskhandError("EINVAL", "Give either an execution or a pid.")
    found = containers.kill_with_jobs(actor, workspace, execution, signal.SIGTERM)
    deadline = _after(_KILL_SECONDS)

    def poll() -> Outcome | None:
        current = lifecycle.refresh(found)
        return unread.outcome(context, current) if current.is_final or deadline() else None

    return Waiting(poll)
