"""Spans by OpenTelemetry's SDK, which reads its own OTEL_ variables.

The provider is not made the global one, and no library is instrumented. Their spans would hold
addresses, queries and error messages, and the MCP SDK's whatever a client calls a tool.
"""

import os
import ssl
import threading
from collections.abc import Mapping
from typing import Any

import requests
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from urllib3.util import create_urllib3_context

from telemetry.spans import Attribute, Kind, Span

_LAST_EXPORT_SECONDS = 1
_propagator = TraceContextTextMapPropagator()


class _Span(Span):
    def __init__(self, span: trace.Span) -> None:
        self._span = span
        self.context = trace.set_span_in_context(span, Context())
        self.trace_id = trace.format_trace_id(span.get_span_context().trace_id)

    def set(self, **attributes: Attribute) -> None:
        for name, value in attributes.items():
            if value is not None:
                self._span.set_attribute(name if "." in name else f"deskhand.{name}", value)

    def fail(self, code: str) -> None:
        self._span.set_attribute("error.type", code)
        self._span.set_status(trace.StatusCode.ERROR)

    def headers(self) -> dict[str, str]:
        headers: dict[str, str] = {}
        _propagator.inject(headers, self.context)
        return headers

    def end(self) -> None:
        self._span.end()


class _Adapter(requests.adapters.HTTPAdapter):
    """It leaves out Python 3.13's strict checks of certificates. `deskhand.tls` says why."""

    def init_poolmanager(self, *arguments: Any, **options: Any) -> None:
        context = create_urllib3_context()
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        super().init_poolmanager(*arguments, **options, ssl_context=context)


def _session() -> requests.Session | None:
    """A provider of credentials brings a session of its own."""
    provider = "OTEL_PYTHON_EXPORTER_OTLP_HTTP_{}CREDENTIAL_PROVIDER"
    if any(os.environ.get(provider.format(signal)) for signal in ("", "TRACES_")):
        return None
    (session := requests.Session()).mount("https://", _Adapter())
    return session


class Tracer:
    def __init__(self, process: str) -> None:
        ours = Resource.create({"service.name": "deskhand", "deskhand.process": process})
        # What `create` is given would otherwise override OTEL_SERVICE_NAME.
        resource = ours.merge(OTELResourceDetector().detect())
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(session=_session())))
        self._tracer = self._provider.get_tracer("deskhand")

    def start(
        self, name: str, kind: Kind, parent: Span | Mapping[str, str], since_ns: int | None
    ) -> Span:
        if isinstance(parent, Span):
            context = parent.context if isinstance(parent, _Span) else Context()
        else:
            context = _propagator.extract(parent, Context())
        role = trace.SpanKind[kind.upper()]
        return _Span(self._tracer.start_span(name, context, role, start_time=since_ns))

    def close(self) -> None:
        """Sends what is left. By itself, the SDK would give a dead collector up to 30 s."""
        closing = threading.Thread(target=self._provider.shutdown, daemon=True)
        closing.start()
        closing.join(_LAST_EXPORT_SECONDS)
