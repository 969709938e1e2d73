"""Reaching what runs in a container: by WebSocket, and through a preview."""

import json
import socket
from contextlib import contextmanager
from urllib.parse import urlsplit

import httpx
from websockets.sync.client import connect

from tests.harness.server import Workspace, checked
from tests.harness.waiting import eventually

TTY = {"cols": 80, "rows": 24}


def websocket(workspace, route, **options):
    url = f"{workspace.api.base_url}{workspace.url[1:]}{route}".replace("http", "ws", 1)
    headers = {"Authorization": workspace.api.headers["Authorization"]}
    return connect(url, additional_headers=headers, proxy=None, ping_interval=None, **options)


class Viewer:
    def __init__(self, peer):
        self.peer, self.text, self.position = peer, "", None
        self.hello = self.next()

    def next(self):
        message = json.loads(self.peer.recv(60))
        self.text += message.get("data", "")
        self.position = message.get("position", self.position)
        return message

    def until(self, text):
        """Returns the output up to this text, which no later call sees again."""
        while text not in self.text:
            assert self.next()["type"] != "exit", self.text
        before, _, self.text = self.text.partition(text)
        return before

    def type(self, keys):
        self.peer.send(keys.encode())

    def send(self, kind, **fields):
        self.peer.send(json.dumps({"type": kind, **fields}))

    def exit(self):
        while (message := self.next())["type"] != "exit":
            pass
        return message["execution"]


@contextmanager
def attached(workspace, name, query=""):
    with websocket(workspace, f"/executions/{name}/attach?{query}") as peer:
        yield Viewer(peer)


def open_shell(workspace: Workspace, **fields: object) -> str:
    return workspace.exec("PS1='> ' exec bash --norc", tty=TTY, background=True, **fields)["id"]


def log(workspace, name, stream="stdout", **params):
    return workspace.get(f"/executions/{name}/output", stream=stream, **params).text


def serve(workspace: Workspace, source: str, port: int, **fields: object) -> str:
    """Starts a server in the background, and returns its execution's id once it listens."""
    name = workspace.exec(source, background=True, **fields)["id"]
    eventually(lambda: port in [one["port"] for one in checked(workspace.get("/ports"))["results"]])
    return name


class Visitor:
    """Not every resolver knows that names below localhost mean loopback."""

    def __init__(self, url, port=None):
        self.host = urlsplit(url).netloc
        self.port = port or urlsplit(url).port

    def request(self, method, path, headers=None, **options):
        url, headers = f"http://127.0.0.1:{self.port}{path}", {"Host": self.host} | (headers or {})
        return httpx.request(method, url, headers=headers, trust_env=False, timeout=60, **options)

    def get(self, path: str = "/", **options: object) -> httpx.Response:
        return self.request("GET", path, **options)

    def websocket(self, path, **options):
        peer = socket.create_connection(("127.0.0.1", self.port))
        return connect(f"ws://{self.host}{path}", sock=peer, **options)


def preview(workspace: Workspace, port: int, **fields: object) -> tuple[str, Visitor]:
    made = checked(workspace.post("/previews", port=port, **fields))
    return made["id"], Visitor(made["url"])


# The image has Tornado, since ipykernel needs it.
WEB_APP = """exec python3 - <<'END'
import asyncio, tornado.web, tornado.websocket
class Echo(tornado.web.RequestHandler):
    def get(self):
        self.add_header("Set-Cookie", "a=1; Domain=localhost; Path=/")
        self.write({"uri": self.request.uri, "headers": dict(self.request.headers)})
    def post(self):
        self.write(self.request.body)
class Endless(tornado.web.RequestHandler):
    async def get(self):
        while True:
            self.write(bytes(1 << 16))
            await self.flush()
class Socket(tornado.websocket.WebSocketHandler):
    def select_subprotocol(self, offered):
        return offered[-1] if offered else None
    def on_message(self, message):
        if message == "bye":
            self.close(4321, "as asked")
        else:
            self.write_message(message, binary=isinstance(message, bytes))
async def main():
    routes = [("/socket", Socket), ("/endless", Endless), ("/.*", Echo)]
    tornado.web.Application(routes).listen(8000, "127.0.0.1")
    await asyncio.Future()
asyncio.run(main())
END"""
