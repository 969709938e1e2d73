"""The standard input of `exec`: whole if it ends soon, and otherwise passed on as it comes."""

import os
import queue
import sys
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from deskhand.commands.printing import warn
from deskhand.errors import DeskhandError, error

if TYPE_CHECKING:
    from deskhand import Execution

_PIECE_BYTES = 1 << 19
_SOON_SECONDS = 0.2
_MAX_WHOLE_BYTES = 128 << 20  # This is far over the server's default limit, and stops `yes |`.
_HINT_SECONDS = 3
_HINT = "Waiting for stdin to end. If it holds nothing for the command, pass --no-stdin."


class Stdin:
    def __init__(self, is_used: bool) -> None:
        self.has_ended = not is_used
        self.failure: Exception | None = None
        self._pieces = queue.Queue[bytes | OSError](16)
        if is_used:
            fd = os.dup(sys.stdin.fileno())  # The thread may outlive the stream.
            threading.Thread(target=self._read, args=(fd,), daemon=True).start()

    def _read(self, fd: int) -> None:
        try:
            with open(fd, "rb", buffering=0):
                while piece := os.read(fd, _PIECE_BYTES):
                    self._pieces.put(piece)
            self._pieces.put(b"")
        except OSError as problem:
            self._pieces.put(problem)

    def _next(self, seconds: float | None) -> bytes:
        if isinstance(piece := self._pieces.get(timeout=seconds), OSError):
            raise piece
        self.has_ended = not piece
        return piece

    def available(self, seconds: float = _SOON_SECONDS) -> bytes:
        data, deadline = b"", time.monotonic() + seconds
        with suppress(queue.Empty):
            while not self.has_ended and len(data) < _PIECE_BYTES:
                data += self._next(max(deadline - time.monotonic(), 0))
        return data

    def rest(self, has_begun: bool) -> bytes:
        """It never gives up, which would lose the input of a slow producer."""
        data = bytearray()
        while not self.has_ended:
            try:
                data += self._next(None if data or has_begun else _HINT_SECONDS)
            except queue.Empty:
                has_begun = True
                warn(_HINT)
            if len(data) > _MAX_WHOLE_BYTES:
                raise error("E2BIG", "stdin is too large. Send it as a file, with `deskhand push`.")
        return bytes(data)

    def stream_to(self, execution: "Execution") -> None:
        threading.Thread(target=self._stream, args=(execution,), daemon=True).start()

    def _stream(self, execution: "Execution") -> None:
        """A command whose input has a hole is killed, before it can take that for the whole."""
        try:
            while not self.has_ended:
                data = self._next(None) + self.available(0)
                while not _is_taken(execution, data, self.has_ended):
                    pass
        except (DeskhandError, OSError, RuntimeError) as problem:
            if getattr(problem, "code", "") != "EPIPE":
                self.failure = problem
                with suppress(DeskhandError, RuntimeError):
                    execution.kill()


def _is_taken(execution: "Execution", data: bytes, close: bool) -> bool:
    try:
        execution.send(data, close=close)
    except DeskhandError as problem:
        if problem.code != "EAGAIN":
            raise
        return False
    return True
