"""Follows one command, between the worker that asked for it and the agent that runs it."""

import select
import signal
import socket
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from computerd.container import Container
from computerd.files.pending import JOBS, Writers
from computerd.files.syncer import Captured
from primitives import frames, paths
from primitives.errors import DeskhandError
from workspaces.store import Author

GRACE_SECONDS = 1  # SIGKILL follows a signal this late, so that git can drop its locks.
_CONFIRM_SECONDS = 10
_LISTED = 100
_EXIT_CODES = {"cancelled": 130, "timed_out": 124, "lost": None}
_START_ERRORS = {
    "ENOENT": "The working directory {cwd} does not exist.",
    "ENOTDIR": "The working directory {cwd} is not a directory.",
    "EAGAIN": "The container is at its limit of processes (DESKHAND_CONTAINER_PROCESSES).",
    "ENOMEM": "The container is out of memory (DESKHAND_CONTAINER_MEMORY_BYTES).",
    "ELOOP": "The working directory {cwd} has too many levels of symbolic links.",
}


class Command:
    def __init__(
        self, container: Container, worker: socket.socket, request: dict[str, Any]
    ) -> None:
        self.execution: str = request["execution"]
        self.actor: str = request["actor"]
        self.is_direct: bool = request["is_direct"]
        self.denial_file: str = request["denial_file"]
        self.local_paths: list[str] = request["local_paths"]
        self.reserved_bytes: int = request["reserved_bytes"]
        self.is_dry_run: bool = request["commit"] == "never"
        self.may_be_held: bool = request["commit"] != "always"
        self.hold_seconds: float = request["hold_seconds"]
        self.overlapped_with: list[str] = []
        self.is_alone = True  # No other command or job has run beside it.
        self.never_started = False  # It is set only when that is certain.
        self.number = container.agent.next_id()  # It marks the command's processes.
        self.uncertain: set[bytes] = set()  # Its work there may be mixed with another's.
        self.pushed: set[bytes] = set()  # Outside changes reached these while it ran.
        self.status: str | None = None  # A kill, a timeout or a loss sets it early.
        self.error: DeskhandError | None = None
        self.exit_code: int | None = None
        self.duration_ms = 0
        self.ended_ns: int | None = None
        self._is_sent = self._has_started = False
        self._container = container
        self._worker = worker
        self._request = request
        self._room = dict.fromkeys((1, 2), container.spec.options.output_bytes + 1)
        self._over = threading.Event()
        self._deadline = 0.0
        self._wake, self._waker = socket.socketpair()

    def run(self, payload: bytes, root: str | None = None) -> None:
        kills, started = self._container.oom_kills(), time.monotonic()
        self._deadline = started + self._request["timeout_ms"] / 1000
        fields = {name: self._request[name] for name in ("cwd", "env", "source_size")}
        fields |= {"root": root, "ends_jobs": self.may_be_held}
        limit = self._container.spec.options.output_bytes
        request = {"op": "run", "id": self.number, "output_limit": limit, **fields}
        self._container.agent.send(request, payload, self._on_message)
        self._is_sent = True
        if self.status:  # It was cancelled on its way.
            self._kill(signal.SIGKILL)
        with self._wake, self._waker:
            while not self._over.is_set():
                self._wait()
        self.duration_ms = round((time.monotonic() - started) * 1000)
        self.ended_ns = time.time_ns()
        if self.is_still_wanted():
            self.status = "completed" if self.exit_code == 0 else "failed"
        # Beside other processes, a kill counts against this command only if it failed.
        if (self.status == "failed" or self.is_alone) and self._container.oom_kills() > kills:
            memory = f"{self._container.spec.options.memory_bytes} bytes"
            self.error = DeskhandError(
                "ENOMEM",
                f"A process was killed at the container's limit of {memory} "
                "(DESKHAND_CONTAINER_MEMORY_BYTES).",
            )

    def is_still_wanted(self) -> bool:
        """Says whether nothing has cancelled or ended it, and reads what the worker has sent."""
        if select.select([self._worker], [], [], 0)[0]:
            self._read_worker()
        return self.status is None

    @property
    def is_to_be_held(self) -> bool:
        may_commit = self.outcome()["status"] == "completed" and not self.is_dry_run
        return self.may_be_held and not may_commit

    def _wait(self) -> None:
        watched = [self._wake] if self.status == "lost" else [self._wake, self._worker]
        ready = select.select(watched, [], [], max(self._deadline - time.monotonic(), 0))[0]
        if self._wake in ready:
            self._wake.recv(64)
        elif ready:
            self._read_worker()
        elif self.status is None:
            self.end("timed_out")
        else:  # The agent has not done as it was told.
            self._container.agent.close()
            self._container.halt()
            self._over.set()

    def _read_worker(self) -> None:
        try:
            message, _ = frames.receive(self._worker)
        except OSError:
            self.end("lost", signal.SIGKILL)
        else:
            self.end("cancelled", message["signal"])

    def end(self, status: str, number: int = signal.SIGTERM) -> None:
        """Ends the whole process tree. Any thread may call it."""
        if self._over.is_set() and status != "lost":
            return
        if self.status is None or status == "lost":
            self.status = status
            self._deadline = time.monotonic() + GRACE_SECONDS + _CONFIRM_SECONDS
        if self._is_sent:
            self._kill(number)
        self._wake_up()

    def _kill(self, number: int) -> None:
        request = {"op": "kill", "command": self.number, "signal": number, "grace": GRACE_SECONDS}
        self._container.agent.send(request)

    def _wake_up(self) -> None:
        with suppress(OSError):
            self._waker.send(b"1")

    def _on_message(self, message: dict[str, Any] | None, payload: bytes) -> None:
        if message is not None and not message.get("done"):
            self._has_started = True
            self._forward(message.get("stream"), payload)
            return
        if message is None:
            self.never_started = not self._has_started
            self.status = self.status or "lost"
        else:
            self._read_exit(message)
        self._over.set()
        self._wake_up()

    def _read_exit(self, message: dict[str, Any]) -> None:
        code = message.get("exit_code")
        if type(code) is int and 0 <= code <= 255:
            self.exit_code = code
            return
        name = str(message.get("error"))
        text = _START_ERRORS.get(name, "bash could not be started in the container.")
        self.error = DeskhandError(
            name if name in _START_ERRORS else "EIO", text.format(cwd=self._request["cwd"])
        )

    def _forward(self, stream: object, data: bytes) -> None:
        if type(stream) is int and (data := data[: self._room.get(stream, 0)]):
            self._room[stream] -= len(data)
            # If the worker is gone, `_wait` finds out.
            with suppress(OSError):
                self._worker.sendall(frames.encode({"stream": stream}, data))

    def overlap(self, other: str) -> None:
        if other not in self.overlapped_with and len(self.overlapped_with) < _LISTED:
            self.overlapped_with.append(other)

    def mark_uncertain(self, work: Mapping[bytes, Writers]) -> None:
        """Notes paths at which its work and another's could not be kept apart."""
        self.uncertain |= work.keys()
        if any(JOBS in writers for writers in work.values()):
            self.overlap("jobs")

    def outcome(self) -> dict[str, Any]:
        failed = self.error is not None and self.status == "completed"
        return {
            "status": "failed" if failed else self.status,
            "exit_code": _EXIT_CODES.get(self.status or "", self.exit_code),
            "duration_ms": self.duration_ms,
            "overlapped_with": self.overlapped_with,
            "uncertain": paths.summary(self.uncertain),
            "error": self.error and self.error.as_json(),
        }

    def author(self, seen: Captured) -> Author:
        """The revision holds the outcome, so a crash right after the commit loses neither."""
        detail = self.outcome() | {"changes": seen.changes, "skipped": seen.skipped}
        return Author(self.actor, "exec.commit", execution=self.execution, detail=detail)
