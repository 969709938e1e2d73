"""The shell backend."""

import threading
import weakref
from uuid import UUID

from computerd.inside import frames
from execution.backends.isolate import IsolateBackend
from execution.backends.protocol import Channel, Job, Result
from isolates.files import Files
from isolates.host import Ending, Run

_PATIENCE_SECONDS = 2
_turns: weakref.WeakValueDictionary[UUID, threading.Semaphore] = weakref.WeakValueDictionary()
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
            turn = _turns.setdefault(job.execution.workspace_id, threading.Semaphore())
        has_turn = turn.acquire(timeout=_PATIENCE_SECONDS)
        try:
            return super().run(job, channel)
        finally:
            if has_turn:
                turn.release()

    def serve(self, run: Run, job: Job, view: Files) -> Ending:
        request = {"source": job.execution.source, "cwd": job.cwd, "env": job.env}
        return run.serve(frames.encode(request, job.stdin), job.timeout_ms, view)
