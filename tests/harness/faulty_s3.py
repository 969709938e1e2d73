"""An S3 store with the faults of real ones. It speaks TLS, since only then does boto3 send
trailers, and passes what it accepts to a sound store."""

import base64
import hashlib
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import urlsplit

from tests.harness.certificates import Certificates
from tests.harness.s3 import S3

DELETES = {"DeleteObject", "DeleteObjects"}
_OPERATIONS = {"PUT": "PutObject", "GET": "GetObject", "DELETE": "DeleteObject"}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "FaultyS3"

    def _operation(self) -> str:
        query = urlsplit(self.path).query
        if query.startswith("delete"):
            return "DeleteObjects"
        return "ListObjects" if "list-type" in query else _OPERATIONS.get(self.command, "other")

    def _answer(self) -> None:
        store, operation = self.server, self._operation()
        store.asked.append(operation)
        if any("crc" in f"{name}: {value}".lower() for name, value in self._checksum_headers()):
            self.close_connection = True
            return self._refuse(501, "NotImplemented")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        digest = base64.b64encode(hashlib.md5(body).digest()).decode()
        if operation in ("PutObject", "DeleteObjects") and self.headers["Content-MD5"] != digest:
            return self._refuse(400, "MissingContentMD5")
        if operation in store.hanging:
            store.mended.wait()
            self.close_connection = True
            return None
        if store.throttled:
            store.throttled -= 1
            return self._refuse(503, "SlowDown")
        if operation in store.refused:
            return self._refuse(403, "AccessDenied")
        with closing(HTTPConnection(store.behind)) as sound:
            sound.request(self.command, self.path, body, dict(self.headers))
            reply = sound.getresponse()
            return self._send(reply.status, dict(reply.getheaders()), reply.read())

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _answer

    def _checksum_headers(self) -> list[tuple[str, str]]:
        return [(k, v) for k, v in self.headers.items() if "checksum" in f"{k}{v}".lower()]

    def _refuse(self, status: int, code: str) -> None:
        self._send(status, {}, f"<Error><Code>{code}</Code><Message>No</Message></Error>".encode())

    def _send(self, status: int, headers: dict[str, str], body: bytes) -> None:
        self.send_response_only(status)
        for name, value in ({"content-length": str(len(body))} | _lower(headers)).items():
            if name not in ("connection", "transfer-encoding"):
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if self.command != "HEAD" else b"")

    def handle(self) -> None:
        with suppress(OSError):  # A client may give up, or distrust the certificate.
            super().handle()

    def log_message(self, *_: Any) -> None:
        pass


def _lower(headers: dict[str, str]) -> dict[str, str]:
    return {name.lower(): value for name, value in headers.items()}


class FaultyS3(ThreadingHTTPServer):
    """It always refuses a CRC, and an upload or a batch of deletes without Content-MD5."""

    def __init__(self, sound: S3, certificates: Certificates) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        secured = certificates.serving().wrap_socket
        self.socket = secured(self.socket, server_side=True, do_handshake_on_connect=False)
        self.behind = urlsplit(sound.settings["s3_endpoint_url"]).netloc
        self.s3 = sound._replace(
            environment=sound.environment | {"AWS_CA_BUNDLE": certificates.ca},
            settings=sound.settings | {"s3_endpoint_url": f"https://127.0.0.1:{self.server_port}"},
        )
        self.mended = threading.Event()
        self.mend()

    def mend(self) -> None:
        self.refused: set[str] = set()
        self.hanging: set[str] = set()
        self.throttled = 0  # So many more requests get 503.
        self.asked: list[str] = []
        self.mended.set()
        self.mended = threading.Event()


@contextmanager
def faulty_s3(sound: S3, certificates: Certificates) -> Iterator[FaultyS3]:
    with FaultyS3(sound, certificates) as store:
        threading.Thread(target=store.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield store
        finally:
            store.mend()
            store.shutdown()
