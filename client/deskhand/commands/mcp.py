"""mcp: a workspace's tools over stdio."""

import asyncio
import signal
from typing import Any

from deskhand.commands.parsing import Parser
from deskhand.errors import error


def mcp(arguments: list[str]) -> None:
    description = "Serve a workspace's tools to an MCP client, over stdin and stdout."
    parser = Parser("mcp", description, "project", "project --code", json=False)
    parser.flag("--code", "Code Mode: one tool, whose JavaScript calls the others")
    args = parser.read(arguments)
    # A thread waits on stdin, and would hold up any other way out. Closing the connections is
    # enough to kill what runs.
    for number in (signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        signal.signal(number, signal.SIG_DFL)
    asyncio.run(_serve(args.workspace, args.code))


async def _serve(name: str, code_mode: bool) -> None:
    from deskhand.client import AsyncDeskhand

    try:
        from mcp.server.stdio import stdio_server
    except ModuleNotFoundError:
        advice = "From a checkout: pip install './client[mcp]'"
        raise error("ENOTSUP", f"This needs the MCP SDK. {advice}") from None
    from deskhand.mcp import server

    async with AsyncDeskhand(retries=4) as client:
        workspace = client.workspaces.get(name)

        async def describe() -> list[dict[str, Any]]:
            return [tool.json for tool in await workspace.tools(code_mode=code_mode)]

        async def call(tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
            if (tool == "code") != code_mode:
                raise error("ENOENT", f"There is no tool {tool[:100]}.")
            return (await workspace.call_tool(tool, arguments)).json

        await describe()  # A wrong name or token shows at once, in the MCP client's log.
        made = server(name, describe, call)
        async with stdio_server() as (source, sink):
            await made.run(source, sink, made.create_initialization_options())
