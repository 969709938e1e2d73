"""Follows one command, between the worker that asked for it and the agent that runs it."""

import math
import select
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from computerd import client
from computerd.container import Container
from computerd.files.pending import Writers, background_writer, in_background
from computerd.files.syncer import Captured
from computerd.inside.agent import WORKSPACE
from computerd.output import Output
from computerd.sessions import Session, Sessions
from computerd.stdin import Stdin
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


# Each descriptor has the events to wait for, and what to call then.
Handlers = dict[int, tuple[int, Callable[[], object]]]


def _is_pid(number: object) -> bool:
    return type(number) is int and 0 < number < 1 << 31


def _ready(events: Mapping[int, int], seconds: float) -> list[int]:
    poller = select.poll()
    for fd, wanted in events.items():
        poller.register(fd, wanted)
    return [fd for fd, _ in poller.poll(math.ceil(max(min(seconds, 3600), 0) * 1000))]


class Command:
    def __init__(
        self, container: Container, worker: socket.socket, asked: client.Command, output: Output
    ) -> None:
        self.asked, self.output = asked, output
        self.execution, self.actor = asked.execution, asked.actor
        self.is_dry_run = asked.commit == "never"
        self.may_be_held = asked.commit != "always"
        # Its work is committed as it happens, and not at its end.
        self.is_continuous = bool(
            (asked.is_background or asked.terminal)
            and not (self.may_be_held or container.spec.throwaway)
        )
        self.writer = background_writer(self.execution) if self.is_continuous else self.execution
        self.cwd = asked.cwd or WORKSPACE
        self.env: dict[str, str | None] = dict(asked.env)
        self.fresh: list[str] = []  # "container", "sessions" or "kernels": which one is new.
        self.overlapped_with: list[str] = []
        self.is_alone = True  # No other command or job has run beside it.
        self.never_started = False  # It is set only when that is certain.
        self.is_detached = False  # Its worker has been let go.
        self.is_cut = False  # Some of its results were dropped.
        self.number = container.agent.next_id()  # It marks the command's processes.
        self.uncertain: set[bytes] = set()  # Its work there may be mixed with another's.
        self.pushed: set[bytes] = set()  # Outside changes reached these while it ran.
        self.left_running: list[dict[str, Any]] = []
        self.status: str | None = None  # A kill, a timeout or a loss sets it early.
        self.error: DeskhandError | None = None
        self.exit_code: int | None = None
        self.duration_ms = 0
        self.ended_ns: int | None = None
        self.pid: int | None = None  # It is bash's, as the container counts.
        self._is_sent = self._has_started = False
        self._container = container
        self._worker = worker
        self._session: Session | None = None  # It is set if the command may change its session.
        self._stdin: Stdin | None = None
        if asked.is_interactive or asked.terminal:
            self._stdin = Stdin(asked.stdin, asked.terminal, self.wake_up)
        if asked.terminal:
            output.resize(*asked.terminal)
        self._is_finished = False
        self._over = threading.Event()
        self._deadline = math.inf
        self._wake, self._waker = socket.socketpair()
        self._waker.setblocking(False)

    def join(self, sessions: Sessions) -> None:
        """A background execution or a cell starts from its session, and leaves that as it is."""
        asked = self.asked
        if not asked.session or (asked.is_cell and asked.session not in sessions):
            return
        self.fresh += ["sessions"] * (asked.session not in sessions)
        session = sessions.use(asked.session)
        self.cwd = asked.cwd or session.cwd
        self.env |= {
            name: value for name, value in session.env.items() if name not in asked.own_env
        }
        if not (asked.is_background or asked.is_cell or self.is_dry_run):
            self._session = session

    def _start(self, root: str | None) -> None:
        asked = self.asked
        request = {"op": "run", "id": self.number, "cwd": self.cwd, "env": self.env, "root": root}
        request |= {
            "source_size": len(asked.source),
            "ends_jobs": self.may_be_held,
            "terminal": asked.terminal,
            "is_interactive": asked.is_interactive,
            "saves_session": self._session is not None,
        }
        if not (asked.is_background or asked.terminal):
            request["output_limit"] = self._container.spec.options.output_bytes
        payload = asked.source if self._stdin else asked.source + asked.stdin
        self._container.agent.send(request, payload, self._on_message)

    def run(self, root: str | None = None) -> None:
        kills, started = self._container.oom_kills(), time.monotonic()
        self._deadline = started + (self.asked.timeout_ms or math.inf) / 1000
        self._start(root)
        self._is_sent = True
        if self.status:  # It was cancelled on its way.
            self._deadline = time.monotonic() + _CONFIRM_SECONDS
            self._kill(signal.SIGKILL)
        while not self._over.is_set():
            self._wait()
            if self.asked.is_background and self.pid and not self.is_detached:
                self._detach()
        self.output.sync()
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

    def _detach(self) -> None:
        if self.is_still_wanted():
            self.is_detached = True
            with suppress(OSError):
                frames.send(self._worker, {"result": {"status": "running", "fresh": self.fresh}})

    def is_still_wanted(self) -> bool:
        """Says whether nothing has cancelled or ended it, and reads what the worker has sent."""
        if not self.is_detached and _ready({self._worker.fileno(): select.POLLIN}, 0):
            self._read_worker()
        return self.status is None

    @property
    def is_to_be_held(self) -> bool:
        may_commit = self.outcome()["status"] == "completed" and not self.is_dry_run
        return self.may_be_held and not may_commit

    def _handlers(self) -> Handlers:
        handlers: Handlers = {self._wake.fileno(): (select.POLLIN, lambda: self._wake.recv(64))}
        if self.status != "lost" and not self.is_detached:
            handlers[self._worker.fileno()] = select.POLLIN, self._read_worker
        if self._stdin and (fd := self._stdin.backlog_fd) is not None:
            handlers[fd] = select.POLLOUT, self._stdin.feed
        return handlers

    def _wait(self) -> None:
        handlers = self._handlers()
        events = {fd: wanted for fd, (wanted, _) in handlers.items()}
        for fd in _ready(events, self._deadline - time.monotonic()):
            handlers[fd][1]()
        if time.monotonic() < self._deadline or self._over.is_set():
            return
        if self.status is None:
            self.end("timed_out")
        else:
            self._on_unheeded_kill()

    def _on_unheeded_kill(self) -> None:
        self._container.agent.close()
        self._container.halt()
        self.output.close()
        self._over.set()

    def send_input(self, data: bytes, close: bool, seconds: float | None) -> None:
        if self._stdin:
            self._stdin.write(data, close, seconds)

    def resize(self, cols: int, rows: int) -> None:
        if self._stdin and self.asked.terminal:
            self.output.resize(cols, rows)  # This goes first, since the program redraws at once.
            self._stdin.resize(cols, rows)

    @contextmanager
    def watched_by(self, watcher: socket.socket) -> Iterator[None]:
        """The watcher hears of new output, and is cut off when the command has its result."""
        self.output.watchers.add(watcher)
        try:
            if self._is_finished:
                watcher.shutdown(socket.SHUT_RDWR)
            watcher.send(b"\0")
            yield
        finally:
            self.output.watchers.discard(watcher)

    def close(self) -> None:
        self._is_finished = True
        if not self._over.is_set():
            self.output.close()
        if self._stdin:
            self._stdin.close()
        for watcher in list(self.output.watchers):
            with suppress(OSError):
                watcher.shutdown(socket.SHUT_RDWR)
        self._wake.close()
        self._waker.close()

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
        self.wake_up()

    def _kill(self, number: int) -> None:
        request = {"op": "kill", "command": self.number, "signal": number, "grace": GRACE_SECONDS}
        self._container.agent.send(request)

    def wake_up(self) -> None:
        with suppress(OSError):
            self._waker.send(b"1")

    def _on_message(self, message: dict[str, Any] | None, payload: bytes) -> None:
        if message is not None and not message.get("done"):
            self._has_started = True
            self.output.write(message.get("stream"), payload)
            if "pid" in message:
                if self._stdin and message["fds"]:
                    self._stdin.open(message["fds"].pop())
                self.pid = message["pid"] if _is_pid(message["pid"]) else None
                self.output.announce_start()
                self.wake_up()
            return
        if message and message.get("goes_on"):
            self.output.leave_to_jobs()
        else:
            self.output.close()
        if self._over.is_set():  # Its last job has closed the output.
            return
        if message is None:
            self.never_started = not self._has_started
            self.status = self.status or "lost"
        else:
            self._read_exit(message)
        self._over.set()
        self.wake_up()

    def _read_exit(self, message: dict[str, Any]) -> None:
        code = message.get("exit_code")
        if type(code) is int and 0 <= code <= 255:
            self.exit_code = code
            if self._session and not (self.may_be_held and (code or self.status)):
                inherited = None if self.asked.cwd else self.cwd
                self._session.update(message.get("session"), inherited)
            return
        name = str(message.get("error"))
        text = _START_ERRORS.get(name, "bash could not be started in the container.")
        if "{cwd}" in text and self.asked.cwd is None and self.asked.session:
            text += " It is the session's, so give another in `cwd`."
        code = name if name in _START_ERRORS else "EIO"
        self.error = DeskhandError(code, text.format(cwd=self.cwd))

    def overlap(self, other: str) -> None:
        if other not in self.overlapped_with and len(self.overlapped_with) < _LISTED:
            self.overlapped_with.append(other)

    def mark_uncertain(self, work: Mapping[bytes, Writers]) -> None:
        """Notes paths at which its work and another's could not be kept apart."""
        self.uncertain |= work.keys()
        if any(in_background(writers) - {self.writer} for writers in work.values()):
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

    def result(self) -> dict[str, Any]:
        """Adds to the outcome what no revision or event holds, such as jobs' command lines."""
        more = {"jobs": self.left_running, "truncated": self.output.truncated or self.is_cut}
        return self.outcome() | more | {"pid": self.pid}

    def author(self, seen: Captured) -> Author:
        """The revision holds the outcome, so a crash right after the commit loses neither."""
        detail = self.outcome() | {"changes": seen.changes, "skipped": seen.skipped}
        return Author(self.actor, "exec.commit", execution=self.execution, detail=detail)
