"""Writes a command's output where the server reads it. No reader can hold it up."""

import os
import socket
import threading
from contextlib import suppress
from pathlib import Path

from computerd.client import Command
from computerd.spec import Spec
from primitives.notifier import Notifier
from primitives.output import LOCK, STREAMS, LogWriter, OutputWriter, log_of
from workspaces.store import locks


class Output:
    def __init__(self, spec: Spec, asked: Command, fd: int) -> None:
        """`fd` is the output file, and stays open until the command has its result."""
        self.watchers: set[socket.socket] = set()  # Each gets a byte when there is more to read.
        self._path, self._is_text = Path(asked.output_file), asked.is_text
        self._limit = spec.options.output_bytes
        self._progress = Notifier(Path(spec.progress_folder), timeout=0.01)
        self._notify = self._progress.throttled(self._path.stem, "output")
        self._mutex = threading.Lock()
        self._head = OutputWriter(fd, self._limit, self._is_text, self._on_append)
        self._log: LogWriter | None = None
        self._log_lock: int | None = None
        self._writer: OutputWriter | None = self._head
        if asked.is_background or asked.terminal:
            self._open_log()

    def _open_log(self) -> None:
        self._writer, folder = None, log_of(self._path)
        with suppress(OSError):  # The disk is full. The command matters more than its output.
            folder.mkdir(exist_ok=True)
            self._log_lock = locks.acquire(folder / LOCK, wait=True)
            count = self._head.count
            self._log = LogWriter(folder, self._limit, self._is_text, self._on_append, count)
            self._writer = self._log

    def _on_append(self) -> None:
        for watcher in list(self.watchers):
            with suppress(OSError):  # If its buffer is full, it has been told already.
                watcher.send(b"\0", socket.MSG_DONTWAIT)
        self._notify()

    @property
    def truncated(self) -> bool:
        return self._head.truncated or bool(self._log and self._log.truncated)

    def write(self, stream: object, data: bytes) -> None:
        with self._mutex:
            if self._writer and type(stream) is int and stream in STREAMS:
                self._writer.write(stream, data)

    def resize(self, cols: int, rows: int) -> None:
        with self._mutex:
            if self._log and self._writer:
                self._log.resize(cols, rows)

    def leave_to_jobs(self) -> None:
        """The command has ended. What its jobs write from here on goes to the log."""
        with self._mutex:
            if self._writer is self._head:
                self._head.flush()
                self._open_log()

    def sync(self) -> None:
        self._head.sync()

    def close(self) -> None:
        with self._mutex:
            if self._writer is self._head:
                self._head.flush()
            elif self._log and self._writer:
                self._log.close()
            self._writer = None
            if self._log_lock is not None:
                with suppress(OSError):  # Only an empty log goes.
                    (log_of(self._path) / LOCK).unlink()
                    log_of(self._path).rmdir()
                os.close(self._log_lock)
                self._log_lock = None

    def announce_start(self) -> None:
        self._progress.notify(self._path.stem, "started")

    def announce_end(self) -> None:
        self._progress.notify(self._path.stem, "final")
