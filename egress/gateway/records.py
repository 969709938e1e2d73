"""The gateway's use of the database, on threads of its own.

An attempt's event holds its byte counts, so it is written at the end. Until then a pending file
stands for it, so that a crash loses no event. The file is not synced, so a power cut can.
"""

import asyncio
import json
import logging
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar
from uuid import UUID

from django.conf import settings
from django.db import Error, close_old_connections

from audit import chain, prepared
from egress import loading
from egress.decision import Policy
from egress.refusals import Refusal
from telemetry import metrics
from workspaces.models import Workspace

T = TypeVar("T")
Event = dict[str, Any]

log = logging.getLogger(__name__)

ACTION = "egress.request"
_VERDICTS = metrics.Counter("egress_requests", "Requests and tunnels that the gateway judged.")
_reader, _writer = ThreadPoolExecutor(1), ThreadPoolExecutor(1)


async def _in_thread(thread: ThreadPoolExecutor, work: Callable[[], T]) -> T:
    def guarded() -> T:
        try:
            return work()
        except Error as error:
            log.error("The gateway cannot use the database: %s", error)
            close_old_connections()
            raise Refusal(503, "error", "The gateway cannot use its database.") from error

    # An event is written even if its connection is cut meanwhile.
    return await asyncio.shield(asyncio.wrap_future(thread.submit(guarded)))


async def load(workspace_id: str, backend: str) -> tuple[Workspace, Policy]:
    def read() -> tuple[Workspace, Policy]:
        for workspace in prepared.select(Workspace, pk=UUID(workspace_id)):
            return workspace, loading.in_force(workspace, backend)
        raise Refusal(403, "denied", "The workspace no longer exists.")

    return await _in_thread(_reader, read)


async def wait_for_loads() -> None:
    """Returns after every `load` that began before it."""
    await _in_thread(_reader, lambda: None)


def _folder() -> Path:
    return Path(settings.DATA_DIR, "egress")


def save_pending(name: str, event: Event) -> None:
    try:
        (_folder() / name).write_text(json.dumps(event, default=str))
    except OSError as error:
        message = f"The gateway cannot keep its records: {error.strerror}."
        raise Refusal(503, "error", message) from error


async def record(event: Event, pending_name: str = "") -> None:
    def write() -> None:
        chain.record(action=ACTION, **event)
        if pending_name:
            (_folder() / pending_name).unlink(missing_ok=True)

    if event["detail"].get("phase") != "close":  # A tunnel is counted when it opens.
        _VERDICTS.add(verdict=str(event["outcome"]))
    await _in_thread(_writer, write)


def recover() -> None:
    """Records the events that a crash left pending. No gateway may be serving meanwhile."""
    _folder().mkdir(0o700, exist_ok=True)
    for path in sorted(_folder().iterdir(), key=os.path.getmtime):
        with suppress(ValueError):  # If the file is cut short, its request was never sent.
            event = json.loads(path.read_text())
            event |= {name: UUID(event[name]) for name in ("team_id", "workspace_id")}
            began = datetime.fromtimestamp(path.stat().st_mtime, UTC)
            chain.record(action=ACTION, time=began, **event)
        path.unlink()
