"""Copies bytes both ways between a client and a server."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from egress.gateway.wire import Wire

Work = Coroutine[Any, Any, None]

_HALF_OPEN_SECONDS = 60


async def alongside(main: Work, beside: Work) -> None:
    """Runs both until `main` ends or either fails. Neither outlives the call."""
    tasks = [asyncio.create_task(main), asyncio.create_task(beside)]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        if not tasks[0].done():
            tasks[1].result()
        await tasks[0]
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def relay(
    client: Wire,
    server: Wire,
    count: Callable[[int, int], None] = lambda sent, received: None,
    first: Callable[[], Work] | None = None,
) -> None:
    """Runs until both sides finish. `first` sees the client's bytes before any is passed on."""
    has_finished = {client: asyncio.Event(), server: asyncio.Event()}
    moves = 0

    async def pump(source: Wire, sink: Wire) -> None:
        nonlocal moves
        if source is client and first:
            await first()
        while data := await source.receive():
            try:
                await sink.send(data)
            except ConnectionError:
                if sink is client:
                    raise
                break  # The server's last words may still be on their way.
            moves += 1
            count(*((len(data), 0) if source is client else (0, len(data))))
        await sink.finish()
        has_finished[source].set()
        # A peer that has gone looks like one that only stopped sending, so silence ends it.
        before = -1
        while before != moves and not has_finished[sink].is_set():
            before = moves
            with suppress(TimeoutError):
                await asyncio.wait_for(has_finished[sink].wait(), _HALF_OPEN_SECONDS)
        if not has_finished[sink].is_set():
            raise TimeoutError

    await alongside(pump(server, client), pump(client, server))
