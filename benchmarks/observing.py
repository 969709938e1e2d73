"""What request ids cost by themselves, and what the rest costs when it is all on."""

import asyncio
import os
from collections.abc import Callable, Iterator
from contextvars import copy_context
from functools import partial
from typing import Any

import django

from benchmarks.timing import Row, compare, timed
from tests.harness.collector import Collector
from tests.harness.server import Server, Workspace

_REQUESTS = 1000


def _request_ids(rounds: int) -> Row:
    """Measures in process, since the cost is too small to see through a socket."""
    from operations.observability.asgi import Observed

    async def answer(scope: Any, receive: Any, send: Any) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": scope["headers"]})
        await send({"type": "http.response.body"})

    async def ignore(*_: Any) -> None:
        pass

    async def ask(application: Any) -> None:
        headers = [(b"header-%d" % number, b"value") for number in range(8)]
        for _ in range(_REQUESTS):
            await application({"type": "http", "headers": headers}, ignore, ignore)

    async def with_ids(*connection: Any) -> None:
        copy_context().run(int)  # The server copies the context for each call in a thread.
        await answer(*connection)

    with asyncio.Runner() as runner:
        ours = timed(lambda: runner.run(ask(Observed(with_ids))))
        times = compare(ours, timed(lambda: runner.run(ask(answer))), 10 * rounds)
    return Row(f"{_REQUESTS} empty requests in process, with ids and without", *times)


def rows(rounds: int) -> Iterator[Row]:
    work: dict[str, Callable[[Workspace], object]] = {
        "read a file": lambda workspace: workspace.read("f"),
        "write a file": lambda workspace: workspace.write("f", b"x"),
        "shell, with a commit": lambda workspace: workspace.sh("echo >>g", backend="shell"),
    }
    on: dict[str, Any] = {"log_format": "json", "access_log": True, "metrics_token": "bench"}
    with (
        Collector() as collector,
        Server({"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}, **on) as watched,
        Server() as plain,
    ):
        pair = watched.workspace(), plain.workspace()
        for workspace in pair:
            workspace.write("f", b"x")
        for name, do in work.items():
            ours, baseline = (timed(partial(do, workspace)) for workspace in pair)
            yield Row(f"{name}: all on, and all off", *compare(ours, baseline, 40 * rounds))
        os.environ |= {
            "DJANGO_SETTINGS_MODULE": "config.settings",
            "DESKHAND_DATA_DIR": str(plain.data),
        }
        django.setup()
        yield _request_ids(rounds)
