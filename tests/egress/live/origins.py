"""The servers that stand in for the internet. Each remembers what it was asked."""

import gzip
import hashlib
import json
import os
import socket
import socketserver
import struct
import subprocess
import threading
import time
from collections import namedtuple
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, unquote, urlsplit

Heard = namedtuple("Heard", "method target headers body")
MIB = bytes(range(256)) * 4096


class Listener(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    block_on_close = False
    request_queue_size = 512

    def __init__(self, port, handler, tls=None, address="0.0.0.0", **shared):
        super().__init__((address, port), handler)
        vars(self).update(shared, tls=tls)
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def finish_request(self, request, client_address):
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with (
            suppress(OSError),
            self.tls.wrap_socket(request, True) if self.tls else request as peer,
        ):
            super().finish_request(peer, client_address)

    def close(self):
        self.shutdown()
        self.server_close()


class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.sendall(getattr(self.server, "banner", b""))
        while data := self.request.recv(1 << 16):
            self.request.sendall(data)
        self.request.sendall(b"bye")


class Web(BaseHTTPRequestHandler):
    """The first segment of a path picks a `give_` method. Any other path is described."""

    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self.answer
        raise AttributeError(name)

    def read_body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def answer(self):
        url = urlsplit("//x" + self.requestline.split()[1])
        self.query, self.body = dict(parse_qsl(url.query)), self.read_body()
        target = self.requestline.split()[1]
        self.server.heard.append(Heard(self.command, target, self.headers, self.body))
        site = self.server.sites / self.headers.get("Host", "-")
        if ".git/" in url.path:
            self.run_git(site, url)
        elif site.is_dir():
            self.give_file(site / unquote(url.path).lstrip("/"))
        else:
            name, *rest = url.path.lstrip("/").split("/")
            getattr(self, f"give_{name}", self.give_description)(*rest)

    def reply(self, body=b"", status=200, length=None, **headers):
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        if "Transfer_Encoding" not in headers and status not in (204, 101):
            self.send_header("Content-Length", len(body) if length is None else length)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def give_description(self, *_):
        body = self.body if len(self.body) < 2000 else hashlib.md5(self.body).hexdigest().encode()
        described = {
            "method": self.command,
            "target": self.requestline.split()[1],
            "headers": sorted((name.lower(), value) for name, value in self.headers.items()),
            "body": body.decode("latin-1"),
        }
        self.reply(json.dumps(described).encode() + b"\n", Content_Type="application/json")

    def give_status(self, status):
        self.reply(b"" if status == "204" else f"status {status}\n".encode(), int(status))

    def give_redirect(self, status):
        self.reply(b"moved\n", int(status), Location=self.query["to"])

    def give_loop(self):
        self.reply(b"", 302, Location="/loop")

    def give_bytes(self, mebibytes):
        self.reply(length=int(mebibytes) << 20)
        for _ in range(int(mebibytes)):
            self.wfile.write(MIB)
            self.server.progress[self.query.get("id")] += 1

    def give_gzip(self):
        self.reply(gzip.compress(b"unpacked\n" * 3, mtime=0), Content_Encoding="gzip")

    def give_endless(self):
        self.reply(Transfer_Encoding="chunked")
        for _ in range(3000):
            self.chunk(b"tick\n")
            time.sleep(0.02)

    def give_silence(self):
        self.rfile.read(1)

    def give_cut(self):
        self.reply(b"half", length=100)
        self.close_connection = True

    def give_flaky(self, name):
        self.server.progress[name] += 1
        self.give_status("200" if self.server.progress[name] % 2 == 0 else "503")

    def give_dribble(self):
        """Sends the Authorization header back, in a header and a byte at a time."""
        said = self.headers["Authorization"]
        self.reply(Transfer_Encoding="chunked", Said=said)
        for character in f"<{said}>":
            self.chunk(character.encode())
        self.chunk(b"")

    def give_impostor(self):
        self.reply(b"", 403, Deskhand_Egress="denied")

    def give_socket(self):
        self.reply(status=101, Connection="Upgrade", Upgrade=self.headers.get("Upgrade", "h2c"))
        while data := self.rfile.read1():
            self.wfile.write(data)
        self.close_connection = True

    def give_file(self, path):
        path = path / "index.html" if path.is_dir() else path
        if not path.is_file():
            return self.reply(b"missing\n", 404)
        kind = "text/html" if path.suffix == ".html" else "application/octet-stream"
        return self.reply(path.read_bytes(), Content_Type=kind)

    def run_git(self, site, url):
        environment = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(site),
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": url.path,
            "QUERY_STRING": url.query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        said = subprocess.check_output(["git", "http-backend"], input=self.body, env=environment)
        head, _, body = said.partition(b"\r\n\r\n")
        self.reply(body, **dict(line.split(": ") for line in head.decode().splitlines()))


class Resolver(socketserver.ThreadingUDPServer):
    """`names` maps a name, or *, to its addresses. A list of lists is answered in turn."""

    daemon_threads = True

    def __init__(self, names):
        super().__init__(("127.0.0.1", 53), None)
        self.names, self.asked, self._stalled = names, [], {}
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    @contextmanager
    def stalling(self):
        """Gives a name that gets no answer meanwhile."""
        name = f"slow{len(self._stalled)}.example.test"
        self._stalled[name] = threading.Event()
        try:
            yield name
        finally:
            self._stalled[name].set()

    def finish_request(self, request, client):
        query, peer = request
        labels, at = [], 12
        while query[at]:
            labels.append(query[at + 1 : at + 1 + query[at]].decode())
            at += 1 + query[at]
        name, kind = ".".join(labels), query[at + 2]
        self.asked.append((name, kind))
        if name in self._stalled:
            self._stalled[name].wait()
        found = self.names.get(name, self.names["*"])
        if found and isinstance(found[0], list):
            found = found[(self.asked.count((name, kind)) - 1) % len(found)]
        family = socket.AF_INET if kind == 1 else socket.AF_INET6
        packed = [socket.inet_pton(family, one) for one in found if (":" in one) == (kind != 1)]
        head = query[:2] + struct.pack("!5H", 0x8180 if found else 0x8183, 1, len(packed), 0, 0)
        answers = [struct.pack("!3HIH", 0xC00C, kind, 1, 0, len(one)) + one for one in packed]
        peer.sendto(head + query[12 : at + 5] + b"".join(answers), client)

    def close(self):
        self.shutdown()
        self.server_close()
