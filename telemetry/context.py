"""The request and execution being served. A new thread inherits them only by `copy_context`."""

from contextvars import ContextVar

request_id: ContextVar[str] = ContextVar("request_id", default="")
execution: ContextVar[str] = ContextVar("execution", default="")
