"""Supervises one isolate: answers its calls, watches its time and memory, and ends it."""

import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil

from isolates.calls import Calls, Reply, call
from isolates.limits import PIECE_BYTES, SHELL_OUTPUT_BYTES, LimitError, Limits
from isolates.pool import Isolate
from primitives import frames
from primitives.errors import DeskhandError

_WATCH_SECONDS = 0.025
_HEADER_BYTES = 1 << 19
_OUT_OF_MEMORY = re.compile("out of memory|memory allocation|MemoryError|OOM|bad_alloc", re.I)
# Agent code may report only these codes, so that it cannot fake a failure of the server.
_REPORTABLE_CODES = ("ENOTSUP", "E2BIG", "EINVAL")


@dataclass(frozen=True)
class Ending:
    status: str
    exit_code: int | None
    error: DeskhandError | None = None
    value: bytes = b""  # This is JSON, as the isolate sent it.

    @classmethod
    def failure(cls, error: DeskhandError, exit_code: int = 1) -> "Ending":
        return cls("failed", 137 if error.code == "ENOMEM" else exit_code, error)


CANCELLED = Ending("cancelled", 130)
TIMED_OUT = Ending("timed_out", 124)

# The worker looks runs up by process id, to end the largest when the host is short of memory.
running: dict[int, "Run"] = {}


class Run:
    def __init__(
        self,
        isolate: Isolate,
        limits: Limits,
        write: Callable[[int, bytes], None],
        parent: "Run | None" = None,
    ) -> None:
        """A run with a `parent` uses the parent's draft, and ends when the parent does."""
        self._parent = parent
        self._isolate = isolate
        self._limits = limits
        self._write = write
        self._ending: Ending | None = None
        self._has_ended = threading.Event()
        self._lock = threading.Lock()
        self._draft_lock = threading.Lock()  # One thread at a time uses the draft.
        self._output_bytes = {1: 0, 2: 0}

    @property
    def is_cut(self) -> bool:
        """It is true if an error stopped the run after it had printed all that bashkit keeps."""
        return (
            bool(self._ending and self._ending.error)
            and max(self._output_bytes.values()) >= SHELL_OUTPUT_BYTES
        )

    def end(self, ending: Ending, *, has_stopped: bool = False) -> None:
        """Any thread may call this. The first call decides how the run ended."""
        with self._lock:
            if self._ending is None:
                self._ending = ending
                self._has_ended.set()
                if not has_stopped:
                    self._isolate.kill()

    def serve(
        self, start: bytes, timeout_ms: int, *providers: object, counts_calls: bool = False
    ) -> Ending:
        """`start` is the frame that says what to run."""
        deadline = time.monotonic() + timeout_ms / 1000
        threading.Thread(target=self._watch, args=(deadline,), daemon=True).start()
        running[self._isolate.pid] = self
        try:
            self._isolate.link.sendall(start)
            self._answer(Calls(self, *providers), counts_calls)
        except LimitError as error:
            self.end(Ending.failure(error))
        except OSError:
            if _OUT_OF_MEMORY.search(self._isolate.crash_output()):
                self.end(self._out_of_memory())
            else:
                self.end(
                    Ending("failed", None, DeskhandError("EIO", "The isolate's process died."))
                )
        finally:
            running.pop(self._isolate.pid, None)
            self.end(CANCELLED)
        with self._draft_lock:
            assert self._ending
            return self._ending

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Lets another thread use the draft. Raises EEXPIRED once the execution has ended."""
        with self._draft_lock:
            if self._ending:
                raise DeskhandError("EEXPIRED", "The execution has ended.")
            yield

    def _answer(self, calls: Calls, counts_calls: bool) -> None:
        link, count = self._isolate.link, 0
        largest = max(PIECE_BYTES, self._limits.value_bytes) + _HEADER_BYTES
        while self._ending is None:
            message, data = frames.receive(link, largest)
            if message.get("call") in ("output", "exit"):  # These get no answer.
                calls.dispatch(message, data)
                continue
            if counts_calls and message.get("call") not in ("poll", "http_poll"):
                self._limits.check("host_calls", count := count + 1)
            try:
                with self._parent.turn() if self._parent else self._draft_lock:
                    reply = calls.dispatch(message, data)
            except LimitError:
                raise
            except DeskhandError as error:
                link.sendall(frames.encode({"code": error.code, "message": error.message}))
            else:
                value, data = reply if type(reply) is Reply else (reply, b"")
                link.sendall(frames.encode({"value": value}, data))

    def _watch(self, deadline: float) -> None:
        """The host enforces time and memory, because bashkit's own limits are soft and V8's heap
        limit misses ArrayBuffers."""
        while not self._has_ended.wait(min(_WATCH_SECONDS, deadline - time.monotonic())):
            if time.monotonic() >= deadline:
                self.end(TIMED_OUT)
            if self._parent and self._parent._has_ended.is_set():
                self.end(CANCELLED)
            # RLIMIT_DATA is only the backstop, since it also counts memory that is never used.
            with suppress(psutil.Error):
                if psutil.Process(self._isolate.pid).memory_info().rss > self._limits.memory_bytes:
                    self.end(self._out_of_memory())

    def _out_of_memory(self) -> Ending:
        return Ending.failure(self._limits.refusal("memory_bytes"))

    @call
    def output(self, stream: int, data: bytes) -> None:
        stream = 1 if stream == 1 else 2
        self._write(stream, data)
        self._output_bytes[stream] += len(data)
        self._limits.check("output_bytes", self._output_bytes[stream])

    @call
    def exit(self, exit_code: int, code: str, message: str, data: bytes) -> None:
        """`code` and `message` say what the runtime could not do. `data` is the value."""
        exit_code &= 255
        if code == "ENOMEM":
            self.end(self._out_of_memory())
        elif code == "value_bytes" or len(data) > self._limits.value_bytes:
            raise self._limits.refusal("value_bytes")
        elif code in _REPORTABLE_CODES:
            message = message[:1000].encode(errors="replace").decode().replace("\0", "")
            self.end(Ending.failure(DeskhandError(code, message), exit_code or 1))
        else:
            status = "failed" if exit_code else "completed"
            self.end(Ending(status, exit_code, value=data), has_stopped=True)
