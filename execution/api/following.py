"""Waiting for an execution and streaming its events, without holding a thread."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from django.http import HttpResponse, JsonResponse, StreamingHttpResponse

from execution import lifecycle, notifications, output
from execution.api.replies import encode, render_execution, render_summary
from execution.models import Execution, Status
from primitives.notifier import NOTIFY_SECONDS
from primitives.output import STREAMS, OutputReader
from workspaces.api.asgi import Deferred, in_thread

T = TypeVar("T")

_POLL_SECONDS = 1.0  # A dead worker sends no notification, so there is polling too.
_FIRST_POLL_SECONDS = 0.025  # Checking at once would take a core from a quick command.
KEEP_ALIVE_SECONDS = 15
_BATCH_BYTES = 1 << 20


@contextmanager
def notified(execution: Execution, *messages: str) -> Iterator[asyncio.Event]:
    loop, woken = asyncio.get_running_loop(), asyncio.Event()

    def on_message(message: str) -> None:
        if message in messages:
            loop.call_soon_threadsafe(woken.set)

    with notifications.progress.listening(execution.key.hex, on_message):
        yield woken


async def wait(woken: asyncio.Event, seconds: float) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await woken.wait()
    was_woken = woken.is_set()
    woken.clear()
    return was_woken


def reply(execution: Execution) -> HttpResponse:
    return JsonResponse(render_execution(execution), status=200 if execution.is_final else 202)


async def when_final(
    execution: Execution, render: Callable[[Execution], T], seconds: float = float("inf")
) -> T:
    """Waits until the execution ends or the time is up, and then renders it in a thread."""
    deadline = time.monotonic() + seconds

    def poll() -> T | None:
        current = lifecycle.refresh(execution)
        return render(current) if current.is_final or time.monotonic() >= deadline else None

    with notified(execution, "final") as woken:
        if execution.status == Status.QUEUED:
            await wait(woken, min(_FIRST_POLL_SECONDS, seconds))
        while (result := await in_thread(poll)) is None:
            await wait(woken, min(_POLL_SECONDS, deadline - time.monotonic()))
    return result


def reply_when_final(execution: Execution, seconds: float = float("inf")) -> Deferred:
    return Deferred(lambda _: when_final(execution, reply, seconds))


def event_stream(
    events: AsyncIterator[bytes], content_type: str = "text/event-stream"
) -> StreamingHttpResponse:
    headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    return StreamingHttpResponse(events, content_type=content_type, headers=headers)


def event(number: int, name: str, data: object) -> bytes:
    return f"id: {number}\nevent: {name}\ndata: {json.dumps(data)}\n\n".encode()


def next_batch(
    reader: OutputReader, render: Callable[[int, str, bytes], bytes]
) -> tuple[bytes, bool]:
    """Renders new output from its number, its stream's name and its bytes. Also returns whether
    that is all there is so far."""
    batch = bytearray()
    for number, stream, data, _ in reader.printed():
        batch += render(number, STREAMS[stream], data)
        if len(batch) > _BATCH_BYTES:
            return bytes(batch), False
    return bytes(batch), True


def events(execution: Execution, after: int, with_jobs: bool) -> AsyncIterator[bytes]:
    reader = OutputReader(execution.output_path, after)

    def render(number: int, stream: str, data: bytes) -> bytes:
        return event(number, stream, {"data": encode(data, execution.encoding)})

    def poll() -> tuple[bytes, bool]:
        # The status is read first. Once it is final, the file is complete.
        current = lifecycle.refresh(execution)
        is_over = not output.may_grow(current) if with_jobs else current.is_final
        batch, is_all = next_batch(reader, render)
        if is_all and is_over:
            return batch + event(reader.count + 1, "exit", render_summary(current)), True
        return batch, False

    return follow(execution, poll)


async def follow(
    execution: Execution,
    poll: Callable[[], tuple[bytes, bool]],
    keep_alive: Callable[[], bytes] = lambda: b": keep-alive\n\n",
) -> AsyncIterator[bytes]:
    """`poll` returns the events since its last call, and whether they are the last."""
    with notified(execution, "started", "output", "final") as woken:
        was_woken, last_sent = True, time.monotonic()
        while True:
            batch, is_last = await in_thread(poll)
            if batch or time.monotonic() - last_sent > KEEP_ALIVE_SECONDS:
                yield batch or keep_alive()
                last_sent = time.monotonic()
            if is_last:
                return
            if len(batch) <= _BATCH_BYTES:
                # Output that closely follows a notification gets none of its own.
                seconds = 2 * NOTIFY_SECONDS if was_woken else _POLL_SECONDS
                was_woken = await wait(woken, seconds)
