"""An OTLP/HTTP receiver on loopback."""

import ssl
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


@dataclass
class Span:
    name: str
    trace: str
    id: str
    parent: str
    has_failed: bool
    attributes: dict[str, Any]  # With those of its resource.


def _plain(pairs: Any) -> dict[str, Any]:
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in pairs}


class _Handler(BaseHTTPRequestHandler):
    server: "Collector"

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.server.is_stuck:
            self.server.was_kept_waiting.set()
            self.server.closed.wait()
            return
        self.server.received += body
        for batch in ExportTraceServiceRequest.FromString(body).resource_spans:
            for span in (span for scope in batch.scope_spans for span in scope.spans):
                ids = span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex()
                attributes = _plain(batch.resource.attributes) | _plain(span.attributes)
                has_failed = span.status.code == span.status.STATUS_CODE_ERROR
                self.server.spans.append(Span(span.name, *ids, has_failed, attributes))
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_: Any) -> None:
        pass


class Collector(ThreadingHTTPServer):
    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.spans: list[Span] = []
        self.received = bytearray()
        self.is_stuck = False  # It takes requests, and never answers.
        self.was_kept_waiting, self.closed = threading.Event(), threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.closed.set()
        self.shutdown()
        self.server_close()

    def line_to(self, trace: str, name: str) -> list[Span]:
        """The span of that name and its ancestors that have arrived, oldest first."""
        known = {span.id: span for span in self.spans[:] if span.trace == trace}
        line = [span for span in known.values() if span.name == name][:1]
        while line and line[0].parent in known:
            line.insert(0, known[line[0].parent])
        return line
