"""An MCP server for a workspace's tools. Streamable HTTP and stdio both use this one."""

import json
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import quote

import anyio
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError

from deskhand import installed_version
from deskhand.errors import DeskhandError

Json = dict[str, Any]

_PROGRESS_SECONDS = 10  # A client restarts its timeout at each report.
_LISTED_PATHS = 20
_VERSION = installed_version()


def _text(text: str) -> types.TextContent:
    """JSON on the wire cannot hold what stands for a byte that is not UTF-8."""
    return types.TextContent(type="text", text=text.encode(errors="backslashreplace").decode())


def _tool(tool: Json) -> types.Tool:
    hints = types.ToolAnnotations(
        read_only_hint=tool["read_only"],
        open_world_hint=tool["name"] in ("exec", "code", "publish"),
    )
    described = _text(tool["description"]).text
    return types.Tool(
        name=tool["name"],
        description=described,
        input_schema=tool["input_schema"],
        annotations=hints,
    )


def _result(reply: Json) -> types.CallToolResult:
    """Leaves out `data`: some clients show a model structured content in place of the text."""
    content: list[types.ContentBlock] = [_text(reply["text"])]
    for media in reply["media"]:
        kind, data = media["media_type"], media["data"]
        if kind.startswith("image/"):
            content.append(types.ImageContent(type="image", data=data, mime_type=kind))
        else:
            uri = f"file://{quote(reply['data']['path'], errors='surrogateescape')}"
            blob = types.BlobResourceContents(uri=uri, blob=data, mime_type=kind)
            content.append(types.EmbeddedResource(type="resource", resource=blob))
    return types.CallToolResult(content=content, is_error=reply["is_error"])


def _refusal(problem: DeskhandError) -> types.CallToolResult:
    paths = problem.details.get("paths", [])[:_LISTED_PATHS]
    text = f"{problem.code}: {problem}" + f"\nPaths: {json.dumps(paths)}" * bool(paths)
    return types.CallToolResult(content=[_text(text)], is_error=True)


async def _report_progress(context: ServerRequestContext[Any]) -> None:
    seconds = 0
    while True:
        await anyio.sleep(_PROGRESS_SECONDS)
        await context.session.report_progress(seconds := seconds + _PROGRESS_SECONDS)


def server(
    workspace: str,
    describe: Callable[[], Awaitable[list[Json]]],
    call: Callable[[str, Json], Awaitable[Json]],
) -> Server[Any]:
    """`describe` and `call` give what the API's routes for tools do."""

    async def list_tools(*_: Any) -> types.ListToolsResult:
        try:
            return types.ListToolsResult(tools=[_tool(tool) for tool in await describe()])
        except DeskhandError as problem:
            raise MCPError(types.INTERNAL_ERROR, str(problem)) from None

    async def call_tool(
        context: ServerRequestContext[Any], request: types.CallToolRequestParams
    ) -> types.CallToolResult:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(_report_progress, context)
            try:
                result = _result(await call(request.name, request.arguments or {}))
            except DeskhandError as problem:
                result = _refusal(problem)
            tasks.cancel_scope.cancel()
        return result

    return Server(
        "deskhand",
        version=_VERSION,
        instructions=f"Your computer is the Deskhand workspace {workspace}. Its files are in "
        "/workspace and persist. Every change can be diffed and undone.",
        get_tool_input_schema=lambda name: None,  # This saves listing the tools before each call.
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
