"""Spans. Until a tracer is set, they do nothing.

Names and attributes leave the server: give none that holds a caller's own text.
"""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Literal, Protocol

Attribute = str | int | float | bool | None
Kind = Literal["internal", "server", "client", "producer", "consumer"]


class Span:
    """This one records nothing. `telemetry.otel` has the one that does."""

    trace_id = ""

    def set(self, **attributes: Attribute) -> None:
        """Each name gets the prefix `deskhand.`, unless it has a dot. None is left out."""

    def fail(self, code: str) -> None:
        """It takes no message, since one could quote input."""

    def headers(self) -> dict[str, str]:
        """Returns `traceparent` and `tracestate`, which make it the parent in another process."""
        return {}

    def end(self) -> None:
        pass


class Tracer(Protocol):
    def start(
        self, name: str, kind: Kind, parent: Span | Mapping[str, str], since_ns: int | None
    ) -> Span: ...


tracer: Tracer | None = None

_NONE = Span()
_NOTHING = nullcontext(_NONE)
_current: ContextVar[Span] = ContextVar("span", default=_NONE)


def current() -> Span:
    return _current.get()


def span(
    name: str,
    *,
    kind: Kind = "internal",
    parent: Span | Mapping[str, str] | None = None,
    since_ns: int | None = None,
    **attributes: Attribute,
) -> AbstractContextManager[Span]:
    """Starts a child of the current span, or of `parent`, which may be another process's `headers`.
    `since_ns` is for work that began earlier, by `time.time_ns`."""
    if tracer is None:
        return _NOTHING
    started = tracer.start(name, kind, current() if parent is None else parent, since_ns)
    started.set(**attributes)
    return _entered(started)


@contextmanager
def _entered(started: Span) -> Iterator[Span]:
    token = _current.set(started)
    try:
        yield started
    except Exception as error:
        code = getattr(error, "code", None)
        started.fail(code if isinstance(code, str) else type(error).__name__)
        raise
    finally:
        _current.reset(token)
        started.end()
