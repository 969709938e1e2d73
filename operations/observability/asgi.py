"""The outermost ASGI layer: a request's id, and its span, metrics and line in the access log.

The id and the span go into the request's headers, so that they follow it if it is forwarded.
"""

import logging
import os
import re
import time
from collections.abc import Awaitable
from contextlib import AbstractContextManager, nullcontext
from http import HTTPMethod

from django.conf import settings

from operations.observability import routes
from telemetry import context, metrics, spans
from workspaces.api.asgi import Application, Message, Receive, Send

Headers = list[tuple[bytes, bytes]]

access_log = logging.getLogger("access")

_REQUESTS = metrics.Counter("http_requests", "Requests that have ended.")
_SECONDS = metrics.Histogram("http_request_seconds", "From a request to its reply's headers.")
_ID = b"x-request-id"
_PLAIN_ID = re.compile(rb"[\w.-]{1,64}")
_TRACE_HEADERS = (b"traceparent", b"tracestate")
_UNTRACED = ("/healthz", "/metrics", "/static/{path}")


class Observed:
    def __init__(self, application: Application) -> None:
        self._application = application
        self._is_watched = bool(metrics.recorder or spans.tracer or settings.ACCESS_LOG)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._application(scope, receive, send)
            return
        given = dict(scope["headers"]).get(_ID, b"")
        request_id = given if _PLAIN_ID.fullmatch(given) else os.urandom(16).hex().encode()
        # Never reset: the task is this request's own, and uvicorn logs a failure in it afterwards.
        context.request_id.set(request_id.decode())
        scope["headers"] = _with_id(scope["headers"], request_id)

        def send_with_id(message: Message) -> Awaitable[None]:
            if message["type"] == "http.response.start":
                message["headers"] = _with_id(message.get("headers", []), request_id)
            return send(message)

        await (self._watch if self._is_watched else self._application)(scope, receive, send_with_id)

    async def _watch(self, scope: Message, receive: Receive, send: Send) -> None:
        started, route = time.perf_counter(), routes.template(scope["path"])
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "_OTHER"
        status = 500  # What uvicorn answers if the application does not.

        def send_watched(message: Message) -> Awaitable[None]:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                # A stream lasts as long as its client likes, so its end says nothing of us.
                _SECONDS.observe(time.perf_counter() - started, method=method, route=route)
            return send(message)

        with _span(scope["headers"], method, route) as span:
            if ours := span.headers():
                others = [pair for pair in scope["headers"] if pair[0] not in _TRACE_HEADERS]
                scope["headers"] = others + [(k.encode(), v.encode()) for k, v in ours.items()]
            try:
                await self._application(scope, receive, send_watched)
            finally:
                _report(scope, span, method, route, status, time.perf_counter() - started)


def _with_id(headers: Headers, request_id: bytes) -> Headers:
    return [*(pair for pair in headers if pair[0].lower() != _ID), (_ID, request_id)]


def _span(headers: Headers, method: str, route: str) -> AbstractContextManager[spans.Span]:
    if route in _UNTRACED:
        return nullcontext(spans.Span())
    parent = {k.decode(): v.decode("latin-1") for k, v in headers if k in _TRACE_HEADERS}
    return spans.span(f"{method} {route}", kind="server", parent=parent)


def _report(
    scope: Message, span: spans.Span, method: str, route: str, status: int, seconds: float
) -> None:
    _REQUESTS.add(method=method, route=route, status=str(status))
    http: dict[str, spans.Attribute] = {
        "http.request.method": method,
        "http.route": route,
        "http.response.status_code": status,
    }
    span.set(request_id=context.request_id.get(), **http)
    if status >= 500:
        span.fail(str(status))
    if settings.ACCESS_LOG:
        fields = {
            "method": method,
            "route": route,
            "status": status,
            "duration_ms": round(seconds * 1000, 1),
            "client": (scope.get("client") or [""])[0],
        }
        access_log.info("Request", extra={"fields": fields})
