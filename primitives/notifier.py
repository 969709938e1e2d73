"""Wakes other processes on this machine, with or without Redis.

A notifier is a folder with one datagram socket for each listening process. A message is only a hint
to check again: the truth is in the database and the output file.
"""

import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

NOTIFY_SECONDS = 0.02  # Output within this time of a notification gets none of its own.


class Notifier:
    def __init__(self, folder: Path, timeout: float) -> None:
        self._folder = folder
        self._timeout = timeout
        self._listeners: dict[str, list[Callable[[str], None]]] = {}
        self._lock = threading.Lock()
        self._is_listening = False

    def notify(self, topic: str, message: str = "") -> None:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.settimeout(self._timeout)
            for path in self._folder.glob("*"):
                try:
                    sender.sendto(f"{topic} {message}".encode(), str(path))
                except ConnectionRefusedError:
                    path.unlink(missing_ok=True)
                except OSError:
                    continue

    def throttled(self, topic: str, message: str) -> Callable[[], None]:
        """Returns a function that notifies, unless it has just done so."""
        last = 0.0

        def notify() -> None:
            nonlocal last
            if time.monotonic() - last > NOTIFY_SECONDS:
                last = time.monotonic()
                self.notify(topic, message)

        return notify

    @contextmanager
    def listening(self, topic: str, callback: Callable[[str], None]) -> Iterator[None]:
        """The callback runs on the notifier's thread, and must not block."""
        with self._lock:
            if not self._is_listening:
                self._open()
            self._listeners.setdefault(topic, []).append(callback)
        try:
            yield
        finally:
            with self._lock:
                self._listeners[topic].remove(callback)
                if not self._listeners[topic]:
                    del self._listeners[topic]

    def _open(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        receiver = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        receiver.bind(str(self._folder / os.urandom(4).hex()))
        threading.Thread(target=self._listen, args=(receiver,), daemon=True).start()
        self._is_listening = True

    def _listen(self, receiver: socket.socket) -> None:
        while True:
            topic, _, message = receiver.recv(256).decode().partition(" ")
            for callback in list(self._listeners.get(topic, ())):
                with suppress(RuntimeError):  # Its event loop has closed.
                    callback(message)
