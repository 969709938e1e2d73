"""The worker's part of an execution: it claims the row, runs the backend and records the end."""

import logging
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from django.conf import settings
from django.utils import timezone

from execution import auto, backends, lifecycle, notifications, requests, restarts, spares
from execution.backends.base import Channel, Result
from execution.backends.container import POOL
from execution.backends.shell import ShellBackend
from execution.models import Execution, Status
from primitives.errors import DeskhandError, is_disk_full
from primitives.output import OutputWriter
from telemetry import context, metrics, spans
from workspaces import mounting
from workspaces.errors import Moved
from workspaces.models import Workspace

log = logging.getLogger(__name__)

_WAITED = metrics.Histogram("execution_queue_seconds", "From a request until a worker took it.")

_channels: dict[Channel, Workspace] = {}
_stopping = threading.Event()


def run(pk: int) -> None:
    execution = lifecycle.load(pk)
    if execution is None or _stopping.is_set():
        return
    channel, topic = Channel(), execution.key.hex
    # It listens before the claim, so that a kill which sees "running" is always heard.
    with notifications.signals.listening(topic, lambda number: channel.kill(int(number))):
        lock = lifecycle.claim(execution)
        if lock is None:
            return
        _channels[channel] = execution.workspace
        with ExitStack() as afterwards, _traced(execution):
            try:
                _run_claimed(execution, channel, lock, afterwards)
            finally:
                del _channels[channel]
                os.close(lock)
    if execution.status == Status.RUNNING:
        lifecycle.settle_if_abandoned(execution)


@contextmanager
def _traced(execution: Execution) -> Iterator[None]:
    """Ties this thread's logs and spans to the request that started the execution."""
    request_id, parent = requests.trace_context(execution)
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


def _run_claimed(execution: Execution, channel: Channel, lock: int, afterwards: ExitStack) -> None:
    """Leaves the execution running if its fate is unknown, or if it goes on in the background."""
    execution.status = Status.RUNNING
    notify = notifications.progress.throttled(execution.key.hex, "output")
    writer = OutputWriter(lock, settings.MAX_OUTPUT_BYTES, execution.encoding == "utf8", notify)
    channel.write, channel.lock = writer.write, lock
    if _stopping.is_set():
        channel.kill(signal.SIGTERM)
    try:
        backend = backends.get(execution.backend)
        afterwards.callback(backend.warm_up)
        afterwards.callback(spares.refill)
        # An admin may have taken the right away while it was queued.
        execution.may_write &= not backend.config.is_read_only
        mounting.load_all(execution.actor, execution.workspace)
        if execution.request_path.exists():
            with spans.span("backend", backend=execution.backend):
                invocation, fallback = requests.take(execution)
                if fallback and isinstance(backend, ShellBackend):
                    result = auto.attempt(backend, invocation, fallback, channel)
                else:
                    result = backend.run(invocation, channel)
        else:
            result = lifecycle.lost("Its node died before it started.")
    except DeskhandError as error:
        result = Result.failure(error)
    except Exception:
        log.exception("Execution %s of %s broke off", execution.name, execution.workspace)
        return
    finally:
        writer.flush()
        writer.sync()
    result.restarted = restarts.describe(execution, result.fresh)
    if result.status == Status.RUNNING:
        lifecycle.note_start(execution, result)
        return
    if result.status == Status.LOST and result.error is None:
        result.error = lifecycle.lost("Its container died.", execution).error
    result.truncated |= writer.truncated or channel.is_truncated
    _finish(execution, result)
    execution.status = result.status


def _finish(execution: Execution, result: Result) -> None:
    """Retries through a short outage of the object storage, or a full disk. After a long one, the
    execution is settled later from its revision."""
    deadline = time.monotonic() + 2 * settings.SHIP_PATIENCE_SECONDS
    while True:
        try:
            lifecycle.finish(execution, Status.RUNNING, result)
            return
        except Moved:  # Its new home settles it.
            return
        except Exception as error:
            if getattr(error, "code", "") != "EUNAVAILABLE" and not is_disk_full(error):
                raise
            if time.monotonic() > deadline or _stopping.wait(0.5):
                log.error("The end of execution %s was not recorded: %s", execution.name, error)
                return


def warm_up() -> None:
    for backend in backends.catalog().values():
        backend.warm_up()
    threading.Thread(target=spares.make_first, daemon=True).start()


def stop_moved() -> None:
    """Kills executions whose workspace has moved to another node. Their work can no longer be
    kept, and they may still be using the network."""
    if running := list(_channels.items()):
        rows = Workspace.objects.filter(pk__in={workspace.pk for _, workspace in running})
        epochs = dict(rows.values_list("pk", "epoch"))
        for channel, workspace in running:
            if epochs.get(workspace.pk) != workspace.epoch:
                channel.kill(signal.SIGKILL)


def stop() -> None:
    """Cancels what runs in this process, and starts nothing more."""
    _stopping.set()
    POOL.close()
    for channel in list(_channels):
        channel.kill(signal.SIGTERM)
