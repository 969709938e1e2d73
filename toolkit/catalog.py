"""The tools, who sees which, and the one way to call them."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any

from audit.filters import READS
from execution.models import Kind
from execution.services import executions
from primitives.errors import DeskhandError
from toolkit import changing, history, reading, reports, running, schemas, searching
from toolkit.definition import Context, Outcome, Started, Tool
from workspaces.access import Action, Actor, gate, operation
from workspaces.api.parsing import Text
from workspaces.models import Scope, Workspace

_ANY = (Scope.READ, Scope.WRITE, Scope.EXEC)
LIST = Action("tool.list", _ANY, either=True)
CALL = Action("tool.call", _ANY, either=True)

TOOLS = (
    reading.READ,
    searching.LS,
    searching.FIND,
    searching.GREP,
    changing.WRITE,
    changing.EDIT,
    changing.DELETE,
    running.EXEC,
    changing.PUBLISH,
    history.DIFF,
    history.UNDO,
)


class _Code(running.Timed):
    code = Text(help_text="The body of an async function.")


def _code(context: Context, code: str, timeout_ms: int | None) -> Started:
    """It reaches nothing but the tools, so the workspace need not offer `javascript`."""
    offering = copy.copy(context.workspace)
    offering.backends = [Kind.JAVASCRIPT.value] * _has_backends(offering)
    request = running.request_for(code, backend=Kind.JAVASCRIPT.value, timeout_ms=timeout_ms)
    caller = {"actor": context.actor.as_json(), "origin": context.origin}
    execution = executions.start(context.actor, offering, replace(request, code_mode=caller))
    return Started(execution, partial(reports.outcome, context, must_succeed=True))


def _declarations(actor: Actor, workspace: Workspace) -> str:
    members = [
        f"  {schemas.comment(_description(tool, actor, workspace))}\n"
        f"  {tool.name}(args: {schemas.typescript(schemas.of(tool.arguments()))}): "
        f"Promise<{tool.returns}>;"
        for tool in _visible(TOOLS, actor, workspace)
    ]
    return "\n".join(["declare const codemode: {", *members, "};"])


CODE = Tool(
    "code",
    executions.START,
    _Code,
    _code,
    "Run JavaScript that works in /workspace through the functions of `codemode`, so that many "
    "steps take one call. Await each one: it has taken effect when it resolves, and stays even if "
    "a later one throws. An error has a `code`, such as ENOENT. You get what you `return` or "
    "console.log, and nothing else, so return only what you need. There is no fetch and no "
    "node:fs. For example:\n"
    'await codemode.write({path: "a.py", content: "print(6 * 7)"});\n'
    'return (await codemode.exec({command: "python3 a.py"})).stdout;',
    "unknown",
    particulars=_declarations,
)


def _has_backends(workspace: Workspace | None) -> bool:
    return workspace is None or workspace.backends != []


def _visible(tools: tuple[Tool, ...], actor: Actor, workspace: Workspace | None) -> list[Tool]:
    allowed = (tool for tool in tools if all(map(actor.has, tool.action.scopes)))
    return [tool for tool in allowed if tool.action != executions.START or _has_backends(workspace)]


def _description(tool: Tool, actor: Actor, workspace: Workspace | None, shows: str = "") -> str:
    more = [tool.particulars(actor, workspace)] if tool.particulars and workspace else []
    return "\n\n".join([f"{tool.description} {shows}".rstrip(), *more])


def describe(
    tools: tuple[Tool, ...], actor: Actor, workspace: Workspace | None
) -> list[dict[str, Any]]:
    with operation(actor, LIST, workspace):
        return [
            {
                "name": tool.name,
                "description": _description(tool, actor, workspace, tool.shows),
                "input_schema": schemas.of(tool.arguments()),
                "read_only": tool.action.name in READS,
            }
            for tool in _visible(tools, actor, workspace)
        ]


def call(tools: tuple[Tool, ...], context: Context, name: str, arguments: Any) -> Outcome | Started:
    """The service behind the tool writes the event, unless the call never gets that far."""
    tool = next((tool for tool in tools if tool.name == name), None)
    with gate(context.actor, tool.action if tool else CALL, context.workspace):
        if tool is None:
            known = ", ".join(one.name for one in _visible(tools, context.actor, context.workspace))
            raise DeskhandError("ENOENT", f"There is no tool {name[:100]}. There are: {known}.")
        if not isinstance(arguments, dict):
            raise DeskhandError("EINVAL", "The arguments must be one object.")
        checked = tool.arguments(data=arguments)
        checked.is_valid(raise_exception=True)
        return tool.run(context, **checked.validated_data)
