"""Calling a tool from the event loop, for REST and MCP alike."""

import asyncio
import base64
import signal
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.http import HttpRequest

from execution.api import following
from execution.services import executions
from primitives.errors import DeskhandError
from sharing.addresses import origin
from telemetry import spans
from toolkit import catalog
from toolkit.definition import Context, Outcome, Started, Tool
from workspaces.access import Actor
from workspaces.api.asgi import in_thread
from workspaces.models import Workspace

_calls: set[asyncio.Task[Any]] = set()  # The loop itself keeps only weak references.


def context_of(request: HttpRequest, actor: Actor, workspace: Workspace) -> Context:
    return Context(actor, workspace, origin(request), settings.TOOL_OUTPUT_BYTES)


async def _abandon(context: Context, starting: asyncio.Future[Outcome | Started]) -> None:
    with suppress(DeskhandError):
        if isinstance(started := await starting, Started):
            name = started.execution.name
            await in_thread(executions.kill, context.actor, context.workspace, name, signal.SIGTERM)


async def call(
    tools: tuple[Tool, ...], context: Context, name: str, arguments: Any
) -> dict[str, Any]:
    is_known = any(tool.name == name for tool in tools)
    with spans.span(f"tool {name}" if is_known else "tool", workspace=context.workspace.name):
        return await _call(tools, context, name, arguments)


async def _call(
    tools: tuple[Tool, ...], context: Context, name: str, arguments: Any
) -> dict[str, Any]:
    """If the caller gives up, a command that it started is killed: nobody knows its id."""
    starting = asyncio.ensure_future(in_thread(catalog.call, tools, context, name, arguments))
    try:
        outcome = await asyncio.shield(starting)
        if isinstance(outcome, Started):
            outcome = await following.when_final(outcome.execution, outcome.outcome)
    except asyncio.CancelledError:
        _calls.add(task := asyncio.create_task(_abandon(context, starting)))
        task.add_done_callback(_calls.discard)
        raise
    return {
        "text": outcome.text,
        "media": [
            {"media_type": kind, "data": base64.b64encode(data).decode()}
            for kind, data in outcome.media
        ],
        "data": outcome.data,
        "is_error": outcome.is_error,
        "revision": outcome.data.get("revision"),
    }
