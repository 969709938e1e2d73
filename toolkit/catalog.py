"""The tools, who sees which, and the one way to call them."""

import asyncio
import base64
import copy
import signal
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from django.conf import settings
from django.http import HttpRequest

from audit.filters import READS
from execution import backends
from execution.api import following
from execution.api.executions import request_for
from execution.models import Kind
from execution.services import containers, executions
from primitives.errors import DeskhandError
from sharing.addresses import origin
from telemetry import spans
from toolkit import advice, schemas
from toolkit.arguments import nearest
from toolkit.definition import Context, Outcome, Reply, Started, Tool, Waiting
from toolkit.tools import reports, running
from workspaces.access import Action, Actor, gate, operation
from workspaces.api.asgi import in_thread
from workspaces.api.parsing import Text
from workspaces.models import Scope, Workspace

_ANY = (Scope.READ, Scope.WRITE, Scope.EXEC)
LIST = Action("tool.list", _ANY, either=True)
CALL = Action("tool.call", _ANY, either=True)

# Models see the tools of these modules first, in this order, and then those of any other.
_FIRST = ("reading", "searching", "writing", "running", "publishing", "history", "processes")
_FOUND = (module.name for module in iter_modules(import_module("toolkit.tools").__path__))
_MODULES = [import_module(f"toolkit.tools.{name}") for name in dict.fromkeys((*_FIRST, *_FOUND))]
TOOLS = tuple(one for module in _MODULES for one in vars(module).values() if isinstance(one, Tool))

# Models know these from elsewhere, and spelling alone does not lead from them to ours.
_OTHER_NAMES = dict.fromkeys(("bash", "shell", "run", "run_command"), "exec")
_OTHER_NAMES |= {"glob": "find", "search": "grep", "list_dir": "ls", "str_replace": "edit"}
_CODE_RULES_CHARACTERS = 250
_POLL_SECONDS = 0.1
_kills: set[asyncio.Task[Any]] = set()  # The loop itself keeps only weak references.


class _Code(running.Timed):
    code = Text(help_text="The body of an async function.")


def _code(context: Context, code: str, timeout_ms: int | None) -> Started:
    """The code reaches nothing but the tools, so the workspace need not offer `javascript`."""
    with_javascript = copy.copy(context.workspace)
    with_javascript.backends = [Kind.JAVASCRIPT.value] * _has_backends(with_javascript)
    request = request_for(code, backend=Kind.JAVASCRIPT.value, timeout_ms=timeout_ms)
    caller = {"actor": context.actor.as_json(), "origin": context.origin}
    execution = executions.start(context.actor, with_javascript, replace(request, code_mode=caller))
    return Started(execution, partial(reports.outcome, context, must_succeed=True))


def _callable(actor: Actor, workspace: Workspace) -> list[Tool]:
    """The code acts within its own workspace."""
    return _visible(TOOLS, replace(actor, workspace_id=workspace.id), workspace)


def _signatures(actor: Actor, workspace: Workspace) -> str:
    """Some clients cut a description at 2,048 characters, so the types go with the argument."""
    rows = [
        f"{tool.name}({schemas.signature(schemas.of(tool.arguments()))})"
        for tool in _callable(actor, workspace)
    ]
    return "\n".join([*rows, running.about_workspace(actor, workspace, _CODE_RULES_CHARACTERS)])


def _declarations(actor: Actor, workspace: Workspace) -> dict[str, str]:
    members = [
        f"  {schemas.comment(tool.description)}\n"
        f"  {tool.name}(args: {schemas.typescript(_schema(tool, actor, workspace))}): "
        f"Promise<{tool.returns}>;"
        for tool in _callable(actor, workspace)
    ]
    return {"code": "\n".join(["declare const codemode: {", *members, "};"])}


CODE = Tool(
    "code",
    _code,
    "Run JavaScript that works in /workspace through the functions of `codemode`, so that many "
    "steps take one call. Await each: it then has taken effect, and stays even if a later one "
    "throws. An error has a `code`, such as ENOENT. You get only what you `return` or console.log. "
    "There is no fetch and no node:fs. For example:\n"
    'await codemode.write({path: "a.py", content: "print(6 * 7)"});\n'
    'return (await codemode.exec({command: "python3 a.py"})).stdout;\n'
    "read gives {content}, and ls, find and grep give {results, cursor}. All types are in the "
    "description of `code`. The functions:",
    executions.START,
    _Code,
    returns="unknown",
    about_workspace=_signatures,
    about_arguments=_declarations,
)


def _has_backends(workspace: Workspace | None) -> bool:
    """A deleted backend stays in the workspace's list, in case it is made again."""
    return workspace is None or bool(backends.catalog(workspace))


def _visible(tools: tuple[Tool, ...], actor: Actor, workspace: Workspace | None) -> list[Tool]:
    allowed = [tool for tool in tools if all(map(actor.has, tool.action.scopes))]
    if actor.workspace_id:
        allowed = [tool for tool in allowed if not tool.action.team_wide]
    if workspace and not containers.usual_backend(workspace):
        allowed = [tool for tool in allowed if not tool.needs_container]
    return [tool for tool in allowed if tool.action != executions.START or _has_backends(workspace)]


def _description(tool: Tool, actor: Actor, workspace: Workspace | None) -> str:
    more = [tool.about_workspace(actor, workspace)] if tool.about_workspace and workspace else []
    return "\n".join([f"{tool.description} {tool.about_text}".rstrip(), *more])


def _schema(tool: Tool, actor: Actor, workspace: Workspace | None) -> schemas.Schema:
    schema = schemas.of(tool.arguments())
    more = tool.about_arguments(actor, workspace) if tool.about_arguments and workspace else {}
    for name, text in more.items():
        argument = schema["properties"][name]
        argument["description"] = f"{argument.get('description', '')} {text}".lstrip()
    return schema


def describe(
    tools: tuple[Tool, ...], actor: Actor, workspace: Workspace | None
) -> list[dict[str, Any]]:
    with operation(actor, LIST, workspace):
        return [
            {
                "name": tool.name,
                "description": _description(tool, actor, workspace),
                "input_schema": _schema(tool, actor, workspace),
                "read_only": tool.action.name in READS,
            }
            for tool in _visible(tools, actor, workspace)
        ]


def call(tools: tuple[Tool, ...], context: Context, name: str, arguments: Any) -> Reply:
    """The service behind the tool writes the event, unless the call never gets that far."""
    tool = next((tool for tool in tools if tool.name == name), None)
    try:
        with gate(context.actor, tool.action if tool else CALL, context.workspace):
            if tool is None:
                known = [one.name for one in _visible(tools, context.actor, context.workspace)]
                near = nearest(_OTHER_NAMES.get(name.lower(), name), known)
                message = f"There is no tool {name[:100]}.{near} There are: {', '.join(known)}."
                raise DeskhandError("ENOENT", message)
            if not isinstance(arguments, dict):
                raise DeskhandError("EINVAL", "The arguments must be one object.")
            given = tool.arguments(data=arguments, context={"workspace": context.workspace})
            return tool.run(context, **given.valid_data())
    except DeskhandError as error:
        error.message = advice.message(context, error)
        raise


def context_of(request: HttpRequest, actor: Actor, workspace: Workspace) -> Context:
    return Context(actor, workspace, origin(request), settings.TOOL_OUTPUT_BYTES)


async def _kill_started(context: Context, starting: asyncio.Future[Reply]) -> None:
    with suppress(DeskhandError):
        if isinstance(started := await starting, Started):
            name = started.execution.name
            await in_thread(executions.kill, context.actor, context.workspace, name, signal.SIGTERM)


async def _polled(waiting: Waiting) -> Outcome:
    pause = _POLL_SECONDS / 8
    while (outcome := await in_thread(waiting.poll)) is None:
        await asyncio.sleep(pause := min(1.3 * pause, _POLL_SECONDS))
    return outcome


async def call_async(
    tools: tuple[Tool, ...], context: Context, name: str, arguments: Any
) -> dict[str, Any]:
    """Calls a tool from the event loop, for REST and MCP alike. If the caller gives up, a command
    that it started is killed, since nobody knows its id."""
    is_known = any(tool.name == name for tool in tools)
    with spans.span(f"tool {name}" if is_known else "tool", workspace=context.workspace.name):
        starting = asyncio.ensure_future(in_thread(call, tools, context, name, arguments))
        try:
            outcome = await asyncio.shield(starting)
            if isinstance(outcome, Started):
                outcome = await following.when_final(outcome.execution, outcome.outcome)
            elif isinstance(outcome, Waiting):
                outcome = await _polled(outcome)
        except asyncio.CancelledError:
            _kills.add(task := asyncio.create_task(_kill_started(context, starting)))
            task.add_done_callback(_kills.discard)
            raise
    return {
        # A model's API refuses the lone surrogate that stands for a byte that is not UTF-8.
        "text": outcome.text.encode(errors="backslashreplace").decode(),
        "media": [
            {"media_type": kind, "data": base64.b64encode(data).decode()}
            for kind, data in outcome.media
        ],
        "data": outcome.data,
        "is_error": outcome.is_error,
        "revision": outcome.data.get("revision"),
    }
