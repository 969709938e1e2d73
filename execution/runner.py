"""What a worker does with one execution."""

import logging
import os
import signal
import threading
import time
from contextlib import ExitStack
from functools import partial

from django.conf import settings

from execution import attempts, backends, lifecycle, notifications, observing, requests
from execution.backends import turns
from execution.backends.protocol import Backend, Channel, Result
from execution.backends.shell import ShellBackend
from execution.models import Execution, Kind, Status
from execution.output import OutputWriter
from primitives.errors import DeskhandError, is_disk_full
from telemetry import spans
from workspaces import mounting
from workspaces.errors import Moved
from workspaces.models import Workspace

log = logging.getLogger(__name__)

_channels: dict[Channel, Workspace] = {}
_stopping = threading.Event()


def run(pk: int) -> None:
    execution = lifecycle.load(pk)
    if execution is None or _stopping.is_set():
        return
    channel = Channel()
    # Listening before the claim, so that a kill which sees "running" is always heard.
    with notifications.signals.listening(
        execution.key.hex, lambda number: channel.kill(int(number))
    ):
        lock = lifecycle.claim(execution)
        if lock is None:
            return
        _channels[channel] = execution.workspace
        with ExitStack() as afterwards, observing.task(execution):
            try:
                _run_claimed(execution, channel, lock, afterwards)
            finally:
                del _channels[channel]
                os.close(lock)
    if execution.status == Status.RUNNING:
        lifecycle.settle_if_abandoned(execution)


def _run_claimed(execution: Execution, channel: Channel, lock: int, afterwards: ExitStack) -> None:
    """Leaves the execution running if its fate is unknown."""
    execution.status = Status.RUNNING
    announce = partial(notifications.progress.notify, execution.key.hex, "output")
    writer = OutputWriter(lock, settings.MAX_OUTPUT_BYTES, execution.encoding == "utf8", announce)
    channel.write, channel.lock = writer.write, lock
    if _stopping.is_set():
        channel.kill(signal.SIGTERM)
    try:
        backend = backends.get(execution.backend)
        afterwards.callback(backend.get_ready)
        # An admin may have taken the right away while it was queued.
        execution.may_write &= not backend.config.is_read_only
        mounting.load_all(execution.actor, execution.workspace)
        if execution.request_path.exists():
            with spans.span("backend", backend=execution.backend):
                result = _dispatch(backend, execution, channel)
        else:
            result = lifecycle.lost("Its node died before it started.")
    except DeskhandError as error:
        result = Result.failure(error)
    except Exception:
        log.exception("Execution %s of %s broke off", execution.name, execution.workspace)
        return
    finally:
        writer.close()
    if result.status == Status.LOST and result.error is None:
        result.error = lifecycle.lost("Its container died.").error
    _finish(execution, result, writer.truncated or channel.is_cut)
    execution.status = result.status


def _dispatch(backend: Backend, execution: Execution, channel: Channel) -> Result:
    job, fallback = requests.take(execution)
    if fallback and isinstance(backend, ShellBackend):
        return attempts.run(backend, job, fallback, channel)
    if backend.kind == Kind.CONTAINER:
        turns.wait_for_writer(job, channel)
    return backend.run(job, channel)


def _finish(execution: Execution, result: Result, is_truncated: bool) -> None:
    """Waits out a short outage of the object storage, or a full disk. After a long one, its
    revision tells."""
    deadline = time.monotonic() + 2 * settings.SHIP_PATIENCE_SECONDS
    while True:
        try:
            lifecycle.finish(execution, Status.RUNNING, result, truncated=is_truncated)
            return
        except Moved:  # Its new home settles it.
            return
        except Exception as error:
            if getattr(error, "code", "") != "EUNAVAILABLE" and not is_disk_full(error):
                raise
            if time.monotonic() > deadline or _stopping.wait(0.5):
                log.error("The end of execution %s was not recorded: %s", execution.name, error)
                return


def get_ready() -> None:
    for backend in backends.catalog().values():
        backend.get_ready()


def stop_moved() -> None:
    """What they did can no longer be kept, and they may still be using the network."""
    if running := list(_channels.items()):
        rows = Workspace.objects.filter(pk__in={workspace.pk for _, workspace in running})
        epochs = dict(rows.values_list("pk", "epoch"))
        for channel in (
            c for c, workspace in running if epochs.get(workspace.pk) != workspace.epoch
        ):
            channel.kill(signal.SIGKILL)


def stop() -> None:
    """Cancels what runs in this process, and starts nothing more."""
    _stopping.set()
    for channel in list(_channels):
        channel.kill(signal.SIGTERM)
