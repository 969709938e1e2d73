"""The input of a command that takes more while it runs."""

import fcntl
import os
import stat
import struct
import termios
import threading
from collections.abc import Callable
from contextlib import suppress

from primitives.errors import DeskhandError

WAITING_BYTES = 1 << 20
_END_OF_FILE = b"\x04"  # A terminal cannot be closed halfway, so this stands for it.
_LINE_BYTES = 4095
_WRITE_BYTES = 1 << 16


class Stdin:
    def __init__(
        self, first: bytes, size: tuple[int, int] | None, on_backlog: Callable[[], None]
    ) -> None:
        """A terminal has a `size`. `on_backlog` asks the command's thread to call `feed`."""
        self._waiting = bytearray(first)
        self._size = size
        self._on_backlog = on_backlog
        self._changed = threading.Condition()
        self._fd: int | None = None
        self._is_closed = False
        self._is_in_line = first[-1:] not in b"\r\n"

    def open(self, fd: int) -> None:
        """Takes the descriptor from the agent, unless it is of a kind that could block."""
        is_sound = os.isatty(fd) if self._size else stat.S_ISFIFO(os.fstat(fd).st_mode)
        with self._changed:
            if not is_sound or self._fd is not None:
                os.close(fd)
                return
            os.set_blocking(fd, False)
            self._fd = fd
            self._set_size()
            self.feed()

    @property
    def backlog_fd(self) -> int | None:
        """Returns the descriptor if it is to be fed as soon as it has room."""
        return self._fd if self._waiting else None

    def write(self, data: bytes, close: bool, seconds: float | None) -> None:
        """Takes all of the data or none, so that a refused write can be sent again. Without
        `seconds`, it is a keyboard's, and waits for room."""
        with self._changed:
            if not self._changed.wait_for(lambda: len(self._waiting) < WAITING_BYTES, seconds):
                message = "The command is not reading its input. None of this was sent."
                raise DeskhandError("EAGAIN", message)
            if self._is_closed:
                if data:
                    raise DeskhandError("EPIPE", "The command's input is closed.")
                return
            if seconds is not None:
                self._require_whole_lines(data)
            self._is_in_line = data[-1:] not in b"\r\n" if data else self._is_in_line
            self._waiting += data
            if close and self._size:  # In the middle of a line, the first only sends that line.
                self._waiting += _END_OF_FILE * (1 + self._is_in_line)
                self._is_in_line = False
            self._is_closed = close and not self._size
            self.feed()
            if self._waiting:
                self._on_backlog()

    def _require_whole_lines(self, data: bytes) -> None:
        if not self._size or max(map(len, data.splitlines()), default=0) <= _LINE_BYTES:
            return
        if self._fd is None or termios.tcgetattr(self._fd)[3] & termios.ICANON:
            message = f"This terminal would cut a line at {_LINE_BYTES} bytes. Nothing was sent."
            raise DeskhandError("E2BIG", f"{message} Put it in a file.")

    def feed(self) -> None:
        with self._changed:
            if self._fd is None:
                return
            try:
                while self._waiting:
                    del self._waiting[: os.write(self._fd, self._waiting[:_WRITE_BYTES])]
            except BlockingIOError:
                pass
            except OSError:
                self.close()
            if self._is_closed and not self._waiting:
                self.close()
            self._changed.notify_all()

    def resize(self, cols: int, rows: int) -> None:
        with self._changed:
            self._size = cols, rows
            self._set_size()

    def _set_size(self) -> None:
        if self._size and self._fd is not None:
            with suppress(OSError):
                size = struct.pack("4H", *reversed(self._size), 0, 0)
                fcntl.ioctl(self._fd, termios.TIOCSWINSZ, size)

    def close(self) -> None:
        with self._changed:
            if self._fd is not None:
                os.close(self._fd)
            self._fd, self._is_closed = None, True
            self._waiting.clear()
            self._changed.notify_all()
