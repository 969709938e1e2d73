"""The shell backend."""

import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from computerd.inside import frames
from execution import trusted
from execution.backends.isolate import IsolateBackend
from execution.backends.protocol import Channel, Job, Result
from execution.sharing.modules import Sharing
from isolates.files import Files
from isolates.host import Ending, Run
from isolates.javascript.trusted import TrustedCalls
from isolates.network import Network

_PATIENCE_SECONDS = 2


class _Turn:
    """One script at a time, but nobody waits long for any one of them."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._holder: Channel | None = None
        self._until = 0.0

    @contextmanager
    def taken(self, channel: Channel) -> Iterator[None]:
        with self._changed:
            while self._holder and not channel.signal and time.monotonic() < self._until:
                self._changed.wait(0.05)
            if not channel.signal:
                self._holder, self._until = channel, time.monotonic() + _PATIENCE_SECONDS
        try:
            yield
        finally:
            with self._changed:
                if self._holder is channel:
                    self._holder = None
                    self._changed.notify()


_turns: weakref.WeakValueDictionary[UUID, _Turn] = weakref.WeakValueDictionary()
_lock = threading.Lock()


class ShellBackend(IsolateBackend):
    kind = "shell"

    def scratch(self, job: Job) -> bytes:
        # In place of a container, any other name in /tmp could mean a file of the container's.
        return b"tmp." if job.stands_in else b""

    def run(self, job: Job, channel: Channel) -> Result:
        """In a container, edits that are sent together all land. So here they take turns."""
        if not job.takes_turns:
            return super().run(job, channel)
        with _lock:
            turn = _turns.setdefault(job.execution.workspace_id, _Turn())
        with turn.taken(channel):
            return super().run(job, channel)

    def serve(self, run: Run, job: Job, view: Files, network: Network) -> Ending:
        request = {"source": job.execution.source, "cwd": job.cwd, "env": job.env}
        sharing = Sharing(job.execution, run, view, job.cwd).exports()
        calls = TrustedCalls(trusted.guarded(sharing), self.limits)
        return run.serve(frames.encode(request, job.stdin), job.timeout_ms, view, calls, network)
