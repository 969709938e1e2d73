"""In a container, edits that are sent together all land. So in the shell, writers take turns."""

import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from uuid import UUID

from execution.backends.protocol import Channel, Job

_USUAL_SECONDS = 2


class _Turn:
    """One script at a time, but nobody waits long for any one of them."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._holder: Channel | None = None
        self._until = 0.0

    @contextmanager
    def taken(self, channel: Channel, seconds: float) -> Iterator[None]:
        with self._changed:
            while self._holder and not channel.signal and time.monotonic() < self._until:
                self._changed.wait(0.05)
            if not channel.signal:
                self._holder, self._until = channel, time.monotonic() + seconds
        try:
            yield
        finally:
            with self._changed:
                if self._holder is channel:
                    self._holder = None
                    self._changed.notify()


_turns: weakref.WeakValueDictionary[UUID, _Turn] = weakref.WeakValueDictionary()
_lock = threading.Lock()


@contextmanager
def taken(job: Job, channel: Channel, seconds: float = _USUAL_SECONDS) -> Iterator[None]:
    """The job loses its turn after `seconds`."""
    with _lock:
        turn = _turns.setdefault(job.execution.workspace_id, _Turn())
    with turn.taken(channel, seconds) if job.takes_turns else nullcontext():
        yield


def wait_for_writer(job: Job, channel: Channel) -> None:
    """A command in the container then starts from what the shell was about to commit."""
    if turn := _turns.get(job.execution.workspace_id):
        with turn.taken(channel, 0):
            pass
