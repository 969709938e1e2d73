"""A log line, as text or as JSON."""

import json
import logging
import os
import re
import sys
import threading
from datetime import UTC, datetime
from typing import Any

from telemetry import context, spans

FORMAT_VARIABLE = "DESKHAND_LOG_FORMAT"

# Our own messages hold none of these. Django's name a request's path, and an exception's may
# quote an address.
_SECRETS = re.compile(
    r"""
      (?<![A-Za-z0-9]) dha?_ [\w-]{20,}          # A token
    | (?<=/assets/) [\w.-]{20,} [^\s'"]*         # A signed link
    | (?<=://) [^\s/]+ (?=@)                     # A password
    | (?<=\S\?) [\w.%-]+ = [^\s'"]*              # A query string
    """,
    re.VERBOSE,
)

_process = "command"


def _redacted(text: str) -> str:
    return _SECRETS.sub("[hidden]", text)


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    """A caller adds its own with `extra={"fields": {...}}`."""
    ambient = {
        "request_id": context.request_id.get(),
        "trace_id": spans.current().trace_id,
        "execution": context.execution.get(),
    }
    fields = ambient | getattr(record, "fields", {})
    return {name: value for name, value in fields.items() if value not in ("", None)}


class Text(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s")

    def formatMessage(self, record: logging.LogRecord) -> str:
        pairs = " ".join(f"{name}={value}" for name, value in _fields(record).items())
        return super().formatMessage(record) + (f" [{pairs}]" if pairs else "")

    def format(self, record: logging.LogRecord) -> str:
        return _redacted(super().format(record))


class Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": f"{datetime.fromtimestamp(record.created, UTC):%Y-%m-%dT%H:%M:%S.%fZ}",
            "level": record.levelname.lower(),
            "logger": record.name,
            "process": _process,
            "pid": record.process,
            "message": record.getMessage(),
            **_fields(record),
        }
        if record.exc_info and record.exc_info[0]:
            line["exception"] = self.formatException(record.exc_info)
        clean = {k: _redacted(v) if isinstance(v, str) else v for k, v in line.items()}
        return json.dumps(clean, default=str)


def _log_uncaught(*error: Any) -> None:
    if error[0] is not SystemExit:
        logging.getLogger(__name__).critical("An exception was not caught", exc_info=error[:3])


def adopt(process: str) -> None:
    """Names this process, and logs what Python would print in a form of its own."""
    global _process
    _process = process
    logging.captureWarnings(True)
    sys.excepthook = _log_uncaught
    threading.excepthook = lambda raised: _log_uncaught(
        raised.exc_type, raised.exc_value, raised.exc_traceback
    )


def set_up(process: str) -> None:
    """Sets up logging in a process without Django's settings."""
    handler = logging.StreamHandler()
    is_json = os.environ.get(FORMAT_VARIABLE, "").strip().lower() == "json"
    handler.setFormatter(Json() if is_json else Text())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    adopt(process)
