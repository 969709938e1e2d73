"""MCP's `notifications/cancelled`, which comes in another request than the call that it ends.

All of a workspace's requests reach one process, in a cluster too, so memory is enough.
"""

import asyncio
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple
from uuid import UUID


class CallId(NamedTuple):
    token: int | None
    workspace: UUID
    session: str  # Every client counts its requests from the start, so this tells them apart.
    request: str


_running: dict[CallId, list[asyncio.Event]] = {}
_early: deque[CallId] = deque(maxlen=1000)  # A cancellation can overtake its call.


@contextmanager
def cancellable(call: CallId) -> Iterator[asyncio.Event]:
    """The event is set when the client gives the call up."""
    is_cancelled = asyncio.Event()
    if call in _early:
        _early.remove(call)
        is_cancelled.set()
    _running.setdefault(call, []).append(is_cancelled)
    try:
        yield is_cancelled
    finally:
        _running[call].remove(is_cancelled)
        if not _running[call]:
            del _running[call]


def cancel(call: CallId) -> None:
    match _running.get(call, []):
        case [only]:  # Among several, it might end another client's command.
            only.set()
        case [] if call.session:  # Only within a session is an id never used again.
            _early.append(call)
