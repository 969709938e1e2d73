"""The host's end of the agent's socket. Nothing that the agent says is trusted."""

import itertools
import os
import queue
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from primitives import frames
from primitives.errors import DeskhandError

MESSAGE_BYTES = 4 << 20
_ANSWER_SECONDS = 60

T = TypeVar("T")

# A listener gets each message for one request, or None if the agent goes before the last. It may
# take descriptors out of a message's "fds", and the rest are closed.
Listener = Callable[[dict[str, Any] | None, bytes], None]


def optional_int(number: Any) -> int | None:
    return None if number is None else int(number)


def as_socket(message: dict[str, Any], family: int) -> socket.socket | None:
    """Takes the message's descriptor, if that is a stream socket of this family."""
    with suppress(OSError, IndexError):
        found = socket.socket(fileno=message["fds"][0])
        del message["fds"][0]
        if (found.family, found.type) == (family, socket.SOCK_STREAM):
            return found
        found.close()
    return None


class AgentConnection:
    def __init__(self, agent: socket.socket) -> None:
        self.is_alive = True
        self.is_busy = False  # A process was left in the container at the latest answer.
        self._socket = agent
        self._ids = itertools.count(1)
        self._listeners: dict[int, Listener] = {}
        self._sending = threading.Lock()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        try:
            with suppress(OSError):
                while True:
                    fds: list[int] = []
                    try:
                        message, payload = frames.receive(self._socket, MESSAGE_BYTES, fds)
                        self._deliver(message | {"fds": fds}, payload)
                    finally:
                        for fd in fds:
                            os.close(fd)
        finally:
            self.close()
            while self._listeners:
                self._listeners.popitem()[1](None, b"")

    def _deliver(self, message: dict[str, Any], payload: bytes) -> None:
        number = message.get("id")
        if isinstance(number, int) and (listener := self._listeners.get(number)):
            if message.get("done"):
                self.is_busy = bool(message.get("busy"))
                if not message.get("goes_on"):  # A command's jobs may write more output.
                    del self._listeners[number]
            listener(message, payload)

    def next_id(self) -> int:
        return next(self._ids)

    def send(
        self, request: dict[str, Any], payload: bytes = b"", listener: Listener | None = None
    ) -> None:
        number = request.get("id") or self.next_id()
        if listener:
            self._listeners[number] = listener
        # An agent that stops reading must not hold up the host.
        watchdog = threading.Timer(_ANSWER_SECONDS, self.close) if len(payload) > 4096 else None
        if watchdog:
            watchdog.start()
        try:
            with self._sending:
                self._socket.sendall(frames.encode({**request, "id": number}, payload))
        except OSError:
            self.close()
            if orphan := self._listeners.pop(number, None):
                orphan(None, b"")
        finally:
            if watchdog:
                watchdog.cancel()

    def ask(self, request: dict[str, Any]) -> dict[str, Any]:
        return self.ask_for(request, lambda message: message)

    def ask_for(self, request: dict[str, Any], take: Callable[[dict[str, Any]], T]) -> T:
        """`take` sees the answer while its descriptors are still open."""
        answers = queue.SimpleQueue[list[T]]()
        self.send(request, listener=lambda said, _: answers.put([take(said)] if said else []))
        with suppress(queue.Empty):
            for answer in answers.get(timeout=_ANSWER_SECONDS):
                return answer
        self.close()
        raise DeskhandError("EUNAVAILABLE", "The container does not answer.")

    def rows(self, request: dict[str, Any], field: str, parse: Callable[..., T]) -> list[T]:
        """Asks for a list of lists. An answer that does not parse ends the container."""
        try:
            return [parse(*row) for row in self.ask(request)[field]]
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            self.close()
            raise DeskhandError("EUNAVAILABLE", "The container does not answer.") from error

    def close(self) -> None:
        """The agent exits when it sees this, and the container with it."""
        self.is_alive = False
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
