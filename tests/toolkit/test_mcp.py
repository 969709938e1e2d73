"""With the official client."""

import asyncio
import base64
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

import httpx
import pytest

from tests.harness.http import DIRECT
from tests.harness.server import DESKHAND, checked
from tests.harness.waiting import eventually
from tests.toolkit.calling import FOR_CONTAINERS, IN_ONE_WORKSPACE, NAMES, PDF, PNG

PING = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


@asynccontextmanager
async def connected(server, workspace, transport, code=False):
    import httpx2
    from mcp import Client, StdioServerParameters
    from mcp.client.streamable_http import streamable_http_client

    headers = {"Authorization": f"Bearer {server.admin_token}"}
    async with httpx2.AsyncClient(headers=headers, timeout=100, trust_env=False) as http:
        if transport == "stdio":
            env = {"DESKHAND_URL": server.url, "DESKHAND_TOKEN": server.admin_token}
            arguments = ["mcp", workspace.name, *["--code"] * code]
            way = StdioServerParameters(command=DESKHAND, args=arguments, env=env)
        else:
            url = f"{server.url}/mcp/{workspace.name}{'/code' * code}"
            way = streamable_http_client(url, http_client=http)
        async with Client(way, mode="legacy" if transport == "legacy" else "auto") as client:
            yield client


@pytest.mark.parametrize("transport", ["http", "legacy", "stdio"])
def test_every_tool_answers(server, workspace, transport):
    for name, data in ((b"p.png", PNG), (b"d\xff.pdf", PDF)):
        workspace.write(name, data)
    checked(workspace.post("/fs/symlink", path="d.pdf", target="p"))
    workspace.write("p", PDF)
    fork = checked(workspace.post("/fork", name=f"{workspace.name}-fork"))
    calls = [
        ("write", {"path": "a.txt", "content": "é\n"}, "Created /workspace/a.txt"),
        ("edit", {"path": "a.txt", "edits": [{"old_text": "é", "new_text": "two"}]}, "+two"),
        ("read", {"path": "a.txt"}, "1\ttwo"),
        ("ls", {}, '"d\\udcff.pdf"'),
        ("find", {"pattern": "*.txt"}, "/workspace/a.txt"),
        ("grep", {"query": "two"}, "a.txt:1:two"),
        ("exec", {"command": "tr a-z A-Z < a.txt | tee b"}, "TWO"),
        ("diff", {}, "+TWO"),
        ("publish", {"path": "b"}, f"{server.url}/assets/"),
        ("delete", {"path": "b"}, "revision 8"),
        ("undo", {"revision": 8}, "Undone"),
        ("merge", {"source": fork["name"]}, "Nothing is new"),
    ]

    async def main():
        async with connected(server, workspace, transport) as client:
            assert [tool.name for tool in (await client.list_tools()).tools] == NAMES
            for name, arguments, expected in calls:
                result = await client.call_tool(name, arguments)
                assert (result.is_error, expected in result.content[0].text) == (False, True), name
            return [await client.call_tool("read", {"path": p}) for p in ("p.png", "d.pdf", "no")]

    image, document, missing = asyncio.run(main())

    assert sorted(name for name, *_ in calls) == sorted({*NAMES} - {*FOR_CONTAINERS})
    assert base64.b64decode(image.content[1].data) == PNG
    assert base64.b64decode(document.content[1].resource.blob) == PDF
    assert (missing.is_error, missing.content[0].text[:7]) == (True, "ENOENT:")
    assert workspace.read("b") == b"TWO\n"


@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_cancelling_a_call_kills_its_command(server, workspace, transport):
    def status():
        return next((e["status"] for e in checked(workspace.get("/executions"))["results"]), None)

    async def main():
        async with connected(server, workspace, transport) as client:
            arguments = {"command": "sleep 99", "backend": "shell"}
            call = asyncio.create_task(client.call_tool("exec", arguments))
            await asyncio.to_thread(eventually, lambda: status() == "running")
            call.cancel()
            return await asyncio.to_thread(eventually, lambda: status() == "cancelled")

    assert asyncio.run(main())


class TypeScriptClient:
    """It sends what @modelcontextprotocol/sdk 1.32 does. On a timeout, that leaves the call's
    stream open and posts a notification."""

    def __init__(self, server, workspace):
        self._api, self._url = server.api, f"{server.url}/mcp/{workspace.name}"
        self.headers = {"Accept": "application/json, text/event-stream"}
        about = {"capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
        reply = self._post("initialize", about | {"protocolVersion": "2025-11-25"}, id=0)
        self.headers["Mcp-Protocol-Version"] = "2025-11-25"
        self.headers["Mcp-Session-Id"] = reply.headers["Mcp-Session-Id"]

    def _post(self, method, params, **more):
        body = {"jsonrpc": "2.0", "method": method, "params": params, **more}
        return self._api.post(self._url, json=body, headers=self.headers).raise_for_status()

    def run(self, command):
        arguments = {"command": command, "backend": "shell"}
        return self._post("tools/call", {"name": "exec", "arguments": arguments}, id=1).text

    def time_out(self):
        self._post("notifications/cancelled", {"requestId": 1, "reason": "Request timed out"})


def test_a_timeout_of_the_typescript_client_kills_its_own_command(server, workspace):
    def statuses():
        listed = checked(workspace.get("/executions"))["results"]
        return [one["status"] for one in reversed(listed)]

    first, second, hasty = (TypeScriptClient(server, workspace) for _ in range(3))
    with ThreadPoolExecutor() as pool:
        one = pool.submit(first.run, "sleep 999; touch late")
        eventually(lambda: statuses() == ["running"])
        two = pool.submit(second.run, "sleep 999; touch late")
        eventually(lambda: statuses() == ["running", "running"])
        first.time_out()
        assert "result" not in one.result()
        eventually(lambda: statuses() == ["cancelled", "running"])
        second.time_out()
        assert "result" not in two.result()
    hasty.time_out()  # It overtakes the call.

    assert hasty.run("touch late") == ""
    assert eventually(lambda: statuses() == ["cancelled", "cancelled"])
    assert workspace.paths() == []


@pytest.mark.container
@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_code_mode_writes_a_project_and_runs_its_tests_in_one_call(container_server, transport):
    workspace = container_server.workspace()
    code = r"""
        await codemode.write({path: "sums.py", content: "def add(a, b):\n    return a - b\n"});
        await codemode.write({path: "test_sums.py", content: `import unittest, sums
class T(unittest.TestCase):
    def test_add(self): self.assertEqual(sums.add(1, 2), 3)`});
        const test = () => codemode.exec({command: "python3 -B -m unittest"});
        const first = await test();
        await codemode.edit({path: "sums.py", edits: [{old_text: "-", new_text: "+"}]});
        const second = await test();
        return [first.exit_code, second.exit_code, second.backend];"""

    async def main():
        async with connected(container_server, workspace, transport, code=True) as client:
            return (await client.list_tools()).tools, await client.call_tool("code", {"code": code})

    (tool,), result = asyncio.run(main())

    assert '[1, 0, "container"]' in result.content[0].text
    assert [name for name in NAMES if f"\n{name}({{" in tool.description] == IN_ONE_WORKSPACE


def test_the_endpoint_has_the_apis_gate(server, workspace):
    def post(token, name=workspace.name, body=PING, **headers):
        headers |= {"Accept": "application/json, text/event-stream"}
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        return httpx.post(f"{server.url}/mcp/{name}", json=body, headers=headers, **DIRECT)

    def token(**fields):
        return checked(server.api.post("/tokens", json={"name": "m", **fields}))["token"]

    reader, other = token(scopes=["read"]), token(workspace=server.workspace().name)
    writing = {"name": "write", "arguments": {"path": "a", "content": ""}}

    assert (post(None).status_code, post("dh_wrong").status_code) == (401, 401)
    assert (post(other).status_code, post(reader, "missing").status_code) == (404, 404)
    assert post(token(scopes=["audit"])).status_code == 403
    assert post(reader, Origin="https://elsewhere.test").status_code == 403
    assert post(reader, Host="rebound.test").status_code == 400
    assert '"name":"write"' not in (seen := post(reader, Origin=server.url).text)
    assert '"name":"read"' in seen
    assert "EACCES" in post(reader, body=PING | {"method": "tools/call", "params": writing}).text
    assert workspace.paths() == []
