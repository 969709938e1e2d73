import json
import re
from io import BytesIO

from PIL import Image

from tests.harness.server import checked

NAMES = """read ls find grep write edit delete exec publish preview diff undo merge processes output
wait input kill run_python""".split()
IN_ONE_WORKSPACE = [name for name in NAMES if name != "merge"]
FOR_CONTAINERS = "preview processes output wait input kill run_python".split()


def saved(image, kind, **options):
    image.save(file := BytesIO(), kind, **options)
    return file.getvalue()


PNG = saved(Image.new("RGB", (40, 40), "red"), "PNG")
PDF = saved(Image.new("RGB", (40, 40), "red"), "PDF")


def ask(workspace, tool, **arguments):
    return workspace.post(f"/tools/{tool}", **arguments)


def use(workspace, tool, **arguments):
    return checked(ask(workspace, tool, **arguments))


def pages(workspace, tool, **arguments):
    """As a model would: by what the last line of each reply says."""
    while True:
        reply = use(workspace, tool, **arguments)
        assert len(reply["text"].encode()) < 42_000
        yield reply
        if not (more := re.search(r"the same arguments and (\{.*\})\.\]\Z", reply["text"])):
            return
        arguments |= json.loads(more[1])


async def list_with_settings(settings):
    """The tools that an MCP client finds with this JSON in its settings."""
    import httpx2
    from mcp import Client
    from mcp.client.streamable_http import streamable_http_client

    entry = settings["mcpServers"]["deskhand"]
    async with (
        httpx2.AsyncClient(headers=entry["headers"], timeout=120, trust_env=False) as http,
        Client(streamable_http_client(entry["url"], http_client=http)) as client,
    ):
        return [tool.name for tool in (await client.list_tools()).tools]
