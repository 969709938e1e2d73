"""Isolates that are started ahead of need. Each serves one execution and is then killed."""

import os
import socket
import struct
import subprocess
import sys
import threading
import time
from collections import defaultdict, deque
from contextlib import suppress

from isolates.forkserver import KILL, KINDS, MESSAGE
from isolates.javascript import launch
from primitives import frames
from primitives.errors import DeskhandError

_MAX_SPARE_SETS = 6  # Spares are kept for this many recent pairs of kind and memory limit.
_START_SECONDS = 60
_REFILL_PAUSE_SECONDS = 0.005


def python_environment() -> dict[str, str]:
    """Returns the only variables of the server's that a Python on untrusted input may see."""
    names = ("PYTHONPATH", "LD_LIBRARY_PATH")
    return {name: os.environ[name] for name in names if name in os.environ}


class _ForkServer:
    def __init__(self) -> None:
        self._control, theirs = socket.socketpair()
        self._control.settimeout(_START_SECONDS)
        self._lock = threading.Lock()
        module = ["-m", "isolates.forkserver", str(theirs.fileno())]
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-X", "utf8", *module],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=python_environment() | {"TZ": "UTC0"},
                start_new_session=True,  # Ctrl-C is for the server, which ends executions itself.
            )

    def fork(self, kind: str, memory_bytes: int, fds: list[int]) -> int:
        with self._lock:
            try:
                socket.send_fds(self._control, [MESSAGE.pack(KINDS[kind], memory_bytes)], fds)
                pid: int = MESSAGE.unpack(self._control.recv(MESSAGE.size))[1]
            except (OSError, struct.error) as error:
                # A late answer would be taken for the next one's.
                self.process.kill()
                self.process.wait()
                raise ConnectionError("the fork server is gone") from error
        if pid < 0:
            raise OSError(-pid, os.strerror(-pid))
        return pid

    def kill(self, pid: int) -> None:
        with self._lock, suppress(OSError):  # If it is gone, so are its children.
            self._control.sendall(MESSAGE.pack(KILL, pid))

    def close(self) -> None:
        self._control.close()
        try:
            self.process.wait(5)
        except subprocess.TimeoutExpired:
            self.process.kill()


class Isolate:
    """The worker holds one of these for each isolate's process."""

    def __init__(self, fork_server: _ForkServer, kind: str, memory_bytes: int) -> None:
        self._fork_server = fork_server
        self._is_killed = False
        self.link, link = socket.socketpair()
        self._errors, errors = socket.socketpair()
        with link, errors:
            try:
                self.pid = fork_server.fork(kind, memory_bytes, [link.fileno(), errors.fileno()])
            except OSError:
                self.link.close()
                self._errors.close()
                raise
        if kind == "javascript":
            with suppress(OSError):  # `wait_until_ready` finds out why.
                self.link.sendall(launch.runtime_frame())

    def wait_until_ready(self) -> None:
        self.link.settimeout(_START_SECONDS)
        frames.receive(self.link, 100)
        self.link.settimeout(None)
        with suppress(BlockingIOError):
            self.link.recv(1, socket.MSG_DONTWAIT)
            raise ConnectionError("it died while it waited")

    def crash_output(self) -> str:
        """Returns the runtime's own stderr, to which it writes only when it crashes."""
        try:
            return self._errors.recv(1 << 16, socket.MSG_DONTWAIT).decode(errors="replace")
        except OSError:
            return ""

    def kill(self) -> None:
        """Any thread may call this. Nothing that the isolate sends afterwards is read."""
        if not self._is_killed:
            self._is_killed = True
            self._fork_server.kill(self.pid)
            with suppress(OSError):
                self.link.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.kill()
        self.link.close()
        self._errors.close()


class Pool:
    def __init__(self, spares: int) -> None:
        self._spare_count = spares
        # The key is the kind and the memory limit, since V8's heap size is fixed at its start.
        self._spares: defaultdict[tuple[str, int], deque[Isolate]] = defaultdict(deque)
        self._used: list[Isolate] = []
        self._fork_server: _ForkServer | None = None
        self._lock = threading.RLock()

    def _start(self, kind: str, memory_bytes: int) -> Isolate:
        with self._lock:
            self._fork_server = self._fork_server or _ForkServer()
            try:
                return Isolate(self._fork_server, kind, memory_bytes)
            except OSError:
                if self._fork_server.process.poll() is not None:
                    self.close()
                raise

    def take(self, kind: str, memory_bytes: int) -> Isolate:
        reason = ""
        for _ in range(self._spare_count + 3):  # Every spare may be dead, and the fork server too.
            isolate = None
            try:
                with self._lock:
                    spares = self._spares[kind, memory_bytes]
                    isolate = spares.popleft() if spares else self._start(kind, memory_bytes)
                isolate.wait_until_ready()
            except OSError as error:
                reason = str(error)
                if isolate:
                    reason = isolate.crash_output().strip().rpartition("\n")[2][:300] or reason
                    isolate.close()
            else:
                return isolate
        raise DeskhandError("EUNAVAILABLE", f"The {kind} isolate did not start: {reason}")

    def retire(self, isolate: Isolate) -> None:
        """Takes an isolate that nobody reads any more. The next `refill` kills it."""
        self._used.append(isolate)

    def refill(self, kind: str, memory_bytes: int) -> None:
        """Replaces used isolates. That takes a core, so it first lets the reply go out."""
        time.sleep(_REFILL_PAUSE_SECONDS)
        with self._lock:
            while self._used:
                self._used.pop().close()
        with self._lock, suppress(OSError):  # The next `take` says what is wrong.
            self._spares[kind, memory_bytes] = self._spares.pop((kind, memory_bytes), deque())
            for unused in list(self._spares)[:-_MAX_SPARE_SETS]:
                for isolate in self._spares.pop(unused):
                    isolate.close()
            while len(self._spares[kind, memory_bytes]) < self._spare_count:
                self._spares[kind, memory_bytes].append(self._start(kind, memory_bytes))

    def close(self) -> None:
        with self._lock:
            for spares in self._spares.values():
                while spares:
                    spares.pop().close()
            if self._fork_server:
                self._fork_server.close()
            self._fork_server = None
