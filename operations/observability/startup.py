"""What a long-running process turns on. A library is imported only if it is wanted."""

import logging
import os
from collections.abc import Callable

from django.conf import settings

from telemetry import logs, metrics, spans

log = logging.getLogger(__name__)

_closers: list[Callable[[], None]] = []


def start(process: str) -> None:
    logs.adopt(process)
    if settings.METRICS_TOKEN:
        from operations.observability.prometheus import Recorder

        metrics.recorder = Recorder(process)
    # `serve` forks, which the SDK's thread would make unsafe.
    if process != "serve":
        start_tracing(process)


def stop() -> None:
    while _closers:
        _closers.pop()()


def _otel(*names: str) -> str:
    """Returns the value of the first of these variables that is set."""
    values = (os.environ.get(f"OTEL_{name}", "").strip().lower() for name in names)
    return next(filter(None, values), "")


def _wants_tracing() -> bool:
    if _otel("SDK_DISABLED") == "true":
        return False
    if exporters := _otel("TRACES_EXPORTER"):
        return "otlp" in exporters.replace(",", " ").split()
    return bool(_otel("EXPORTER_OTLP_TRACES_ENDPOINT", "EXPORTER_OTLP_ENDPOINT"))


def start_tracing(process: str) -> None:
    """Only warns of bad OTEL_ variables, since a platform may set them for all that it runs."""
    if not _wants_tracing():
        return
    protocol = _otel("EXPORTER_OTLP_TRACES_PROTOCOL", "EXPORTER_OTLP_PROTOCOL")
    if protocol not in ("", "http/protobuf"):
        log.warning("Tracing is off: OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf.")
        return
    try:
        from telemetry.otel import Tracer

        spans.tracer = tracer = Tracer(process)
    except ImportError:
        log.warning("Tracing is off: it needs the `otel` extra.")
    except ValueError as error:
        log.warning("Tracing is off: an OTEL_ variable is not valid. %s", error)
    else:
        _closers.append(tracer.close)
