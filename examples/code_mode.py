"""Code Mode over MCP: six steps in one call, as a model would write them."""

import asyncio

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import TextContent

from deskhand import AsyncDeskhand

CODE = r"""
for (const [name, word] of [["a", "TODO"], ["b", "done"], ["c", "TODO"]]) {
  await codemode.write({ path: `notes/${name}.md`, content: `${word}: ${name}\n` });
}
const { results } = await codemode.grep({ query: "TODO", path: "notes" });
await codemode.write({ path: "open.txt", content: results.map((r) => r.path + "\n").join("") });
const { stdout } = await codemode.exec({ command: "wc -l < open.txt" });
return `${stdout.trim()} notes are open`;
"""


async def main() -> None:
    async with AsyncDeskhand() as deskhand:
        workspace = await deskhand.workspace("example-code", expires_in=3600)
        headers = {"Authorization": f"Bearer {deskhand.token}"}
        url = f"{deskhand.url}/mcp/{workspace.name}/code"
        async with (
            httpx2.AsyncClient(headers=headers, timeout=600) as http,
            Client(streamable_http_client(url, http_client=http)) as client,
        ):
            result = await client.call_tool("code", {"code": CODE})
        print(*(part.text for part in result.content if isinstance(part, TextContent)))
        async for revision in workspace.revisions(limit=4):
            print(revision.revision, revision.operation, revision.target)


asyncio.run(main())
