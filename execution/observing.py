"""An execution in the logs, the metrics and its request's trace."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.utils import timezone

from execution import requests
from execution.backends.protocol import Result
from execution.models import Execution
from telemetry import context, metrics, spans

_ENDED = metrics.Counter("executions", "Executions that have ended.")
_WAITED = metrics.Histogram("execution_queue_seconds", "From a request until a worker took it.")
_RAN = metrics.Histogram("execution_seconds", "How long commands ran.")


@contextmanager
def task(execution: Execution) -> Iterator[None]:
    """Around a worker's part, from its claim. The thread then goes on to other executions."""
    request_id, parent = requests.sender(execution)
    tokens = context.request_id.set(request_id), context.execution.set(execution.name)
    waited = (timezone.now() - execution.created_at).total_seconds()
    _WAITED.observe(max(waited, 0), backend=execution.backend)
    since_ns = int(execution.created_at.timestamp() * 1e9)
    with spans.span("queue", kind="producer", parent=parent, since_ns=since_ns) as queue:
        pass
    try:
        with spans.span("task", kind="consumer", parent=queue) as span:
            span.set(workspace=execution.workspace.name, execution=execution.name)
            yield
    finally:
        for token in tokens:
            token.var.reset(token)


def ended(execution: Execution, result: Result) -> None:
    _ENDED.add(backend=execution.backend, status=str(result.status))
    if result.duration_ms is not None:
        _RAN.observe(result.duration_ms / 1000, backend=execution.backend)
    if context.execution.get() != execution.name:  # Such as a kill, whose span is not about this.
        return
    span = spans.current()
    span.set(status=str(result.status), exit_code=result.exit_code, revision=result.revision)
    if result.error:
        span.fail(result.error["code"])
