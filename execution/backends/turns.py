"""Makes the shell's scripts that write to one workspace take turns.

In a container, edits that are sent together all land. Each isolate has a draft of its own, so
without turns the last commit would overwrite the others.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from execution.backends.base import Channel, Invocation

_changed = threading.Condition()
_turns: dict[UUID, tuple[Channel, float]] = {}  # Each has a holder, and the time when it ends.


def wait_for_writer(invocation: Invocation, channel: Channel) -> None:
    """Returns when no script has the workspace's turn, or when this one is killed."""
    with _changed:
        while turn := _turns.get(invocation.execution.workspace_id):
            if channel.signal or time.monotonic() >= turn[1]:
                return
            _changed.wait(0.05)


@contextmanager
def taken(invocation: Invocation, channel: Channel, seconds: float = 2) -> Iterator[None]:
    """A script loses its turn after `seconds`, so that nobody waits long for a slow script."""
    key, own = invocation.execution.workspace_id, None
    if invocation.takes_turns:
        with _changed:
            wait_for_writer(invocation, channel)
            if not channel.signal:
                _turns[key] = own = channel, time.monotonic() + seconds
    try:
        yield
    finally:
        with _changed:
            if own and _turns.get(key) is own:
                del _turns[key]
                _changed.notify_all()
