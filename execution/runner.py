"""What a worker does with one execution."""

import logging
import os
import signal
import threading
from contextlib import ExitStack
from functools import partial

from django.conf import settings

from execution import backends, bells, lifecycle, observing, requests
from execution.backends.protocol import Channel, Result
from execution.models import Execution, Status
from execution.output import OutputWriter
from telemetry import spans
from workspaces import mounting
from workspaces.store import DeskhandError

log = logging.getLogger(__name__)

_channels: set[Channel] = set()
_stopping = threading.Event()


def run(pk: int) -> None:
    execution = lifecycle.load(pk)
    if execution is None or _stopping.is_set():
        return
    channel = Channel()
    # Listening before the claim, so that a kill which sees "running" is always heard.
    with bells.signals.listening(execution.key.hex, lambda number: channel.kill(int(number))):
        lock = lifecycle.claim(execution)
        if lock is None:
            return
        _channels.add(channel)
        with ExitStack() as afterwards, observing.task(execution):
            try:
                _run_claimed(execution, channel, lock, afterwards)
            finally:
                _channels.discard(channel)
                os.close(lock)
    if execution.status == Status.RUNNING:
        lifecycle.settle_if_abandoned(execution)


def _run_claimed(execution: Execution, channel: Channel, lock: int, afterwards: ExitStack) -> None:
    """Leaves the execution running if its fate is unknown."""
    execution.status = Status.RUNNING
    announce = partial(bells.progress.ring, execution.key.hex, "output")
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
        with spans.span("backend", backend=execution.backend):
            result = backend.run(requests.take(execution), channel)
    except DeskhandError as error:
        result = Result.failure(error)
    except Exception:
        log.exception("Execution %s of %s broke off", execution.name, execution.workspace)
        return
    finally:
        writer.close()
    if result.status == Status.LOST and result.error is None:
        result.error = lifecycle.lost("Its container died.").error
    lifecycle.finish(
        execution, Status.RUNNING, result, truncated=writer.truncated or channel.is_cut
    )
    execution.status = result.status


def get_ready() -> None:
    for backend in backends.catalog().values():
        backend.get_ready()


def stop() -> None:
    """Cancels what runs in this process, and starts nothing more."""
    _stopping.set()
    for channel in list(_channels):
        channel.kill(signal.SIGTERM)
