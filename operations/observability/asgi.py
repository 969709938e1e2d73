"""The outermost ASGI layer: a request's id, and its span, metrics and line in the access log.

The id and the span go into the request's headers, so that they follow it if it is forwarded.
"""

import logging
import os
import re
import time
from collections.abc import Awaitable
from contextlib import AbstractContextManager, nullcontext
from functools import cache, lru_cache
from http import HTTPMethod

from django.conf import settings
from django.contrib.admindocs.views import simplify_regex
from django.urls import Resolver404, resolve

from sharing.services import previews
from telemetry import context, metrics, spans
from toolkit.e2b.addresses import address_of
from workspaces.api.asgi import Application, Message, Receive, Send

Headers = list[tuple[bytes, bytes]]

access_log = logging.getLogger("access")

UNMATCHED = "unmatched"
_LONGEST_CACHED = 200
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
        # It is never reset, since uvicorn logs a failure later in this request's own task.
        context.request_id.set(request_id.decode())
        scope["headers"] = _with_id(scope["headers"], request_id)

        def send_with_id(message: Message) -> Awaitable[None]:
            if message["type"] == "http.response.start":
                message["headers"] = _with_id(message.get("headers", []), request_id)
            return send(message)

        await (self._watch if self._is_watched else self._application)(scope, receive, send_with_id)

    async def _watch(self, scope: Message, receive: Receive, send: Send) -> None:
        started = time.perf_counter()
        e2b = address_of(scope)
        is_preview = previews.label_of(scope) or (e2b and e2b.port)
        route = "preview" if is_preview else _route(e2b.path if e2b else scope["path"])
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "_OTHER"
        status = 500  # uvicorn answers with this if the application does not.

        def send_watched(message: Message) -> Awaitable[None]:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                # The time ends at the headers, since a stream lasts as long as its client likes.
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


def _route(path: str) -> str:
    """Returns the route's template, which holds nothing that the caller chose. It comes from the
    URL table, so it is known before the view runs, and for a request that never reaches one."""
    return (_cached_template if len(path) <= _LONGEST_CACHED else _template)(path)


def _template(path: str) -> str:
    if path.startswith(settings.STATIC_URL):
        return settings.STATIC_URL + "{path}"
    try:
        match = resolve(path.rstrip("/") if path.startswith("/api/") else path)
    except Resolver404:
        return UNMATCHED
    return UNMATCHED if match.url_name == UNMATCHED else _readable(match.route)


_cached_template = lru_cache(1024)(_template)


@cache
def _readable(pattern: str) -> str:
    return re.sub(r"<(?:\w+:)?(\w+)>", r"{\1}", simplify_regex(pattern)).rstrip("/") or "/"
