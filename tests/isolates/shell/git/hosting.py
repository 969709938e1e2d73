"""Repositories served on loopback by `git http-backend`, or by dulwich."""

import io
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from wsgiref.simple_server import make_server

from dulwich.protocol import Protocol, pkt_line
from dulwich.repo import Repo
from dulwich.server import DictBackend
from dulwich.web import make_wsgi_chain

from tests.isolates.shell.git import real

LOGIN = "Basic YW5uOnNAY3JldA=="  # ann:s@cret


class Handler(BaseHTTPRequestHandler):
    """/private/ needs the login, and /moved/PORT/ redirects."""

    def log_message(self, *_):
        pass

    def reply(self, status, headers=(), body=b""):
        self.send_response(status)
        for name, value in (*headers, ("Content-Length", len(body))):
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.logins.append(self.headers.get("Authorization"))
        if self.path.startswith("/moved/"):
            return self.reply(302, [("Location", f"http://127.0.0.1:{self.path[7:]}")])
        if self.path.startswith("/private/") and self.headers.get("Authorization") != LOGIN:
            return self.reply(401)
        path, _, query = self.path.removeprefix("/private").partition("?")
        environment = real.ENVIRONMENT | {
            "GIT_PROJECT_ROOT": str(self.server.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "ann",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        done = subprocess.run(
            ["git", "http-backend"], input=body, env=environment, capture_output=True
        )
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        if self.server.edit_pack and b"\1PACK" in body:
            packets = Protocol(io.BytesIO(body).read, None).read_pkt_seq()
            pack = b"".join(packet[1:] for packet in packets if packet[0] == 1)
            body = pkt_line(b"NAK\n") + pkt_line(b"\1" + self.server.edit_pack(pack)) + b"0000"
        headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        return self.reply(int(headers.pop("Status", "200")[:3]), headers.items(), body)

    do_POST = do_GET


@contextmanager
def _running(listener):
    with listener:
        threading.Thread(target=listener.serve_forever, args=(0.02,), daemon=True).start()
        yield listener
        listener.shutdown()


def by_git(root, tls=None):
    listener = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    listener.root, listener.logins, listener.edit_pack = root, [], None
    if tls:
        listener.socket = tls.wrap_socket(listener.socket, server_side=True)
    return _running(listener)


@contextmanager
def by_dulwich(root):
    def application(environ, start_response):
        with Repo(str(root / "r.git")) as repo:
            return list(make_wsgi_chain(DictBackend({"/r.git": repo}))(environ, start_response))

    with _running(make_server("127.0.0.1", 0, application)) as listener:
        yield listener
