"""What the running code works for. A new thread inherits it only through `copy_context`."""

from contextvars import ContextVar

request_id: ContextVar[str] = ContextVar("request_id", default="")
execution: ContextVar[str] = ContextVar("execution", default="")
