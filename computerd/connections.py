"""Connections that the server keeps into the container: to a command, a port or its files.

Each lasts for as long as the server keeps its socket to computerd open, and keeps the container
from being stopped as idle. No byte of a port's or a file's passes through computerd.
"""

import socket
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from computerd.agent_connection import as_socket, optional_int
from computerd.command import Command
from computerd.container import Container
from computerd.inside.agent import PROXY_PORT
from primitives import frames
from primitives.errors import DeskhandError

_LOOPBACK = ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1"))
_CONNECT_SECONDS = 5


class Connections:
    def __init__(
        self, container: Container, on_use: Callable[[], None], catch_up: Callable[[], None]
    ) -> None:
        self._container, self._on_use, self._catch_up = container, on_use, catch_up
        self._open: set[socket.socket] = set()
        self._lock = threading.Lock()

    def __bool__(self) -> bool:
        return bool(self._open)

    @contextmanager
    def _counted(self, server: socket.socket) -> Iterator[None]:
        with self._lock:
            if len(self._open) >= (most := self._container.spec.options.connections):
                message = f"A container may have {most} connections (DESKHAND_MAX_CONNECTIONS)."
                raise DeskhandError("EAGAIN", message)
            self._open.add(server)
        try:
            yield
        finally:
            self._on_use()
            self._open.discard(server)

    def attach(self, server: socket.socket, command: Command) -> None:
        """Takes input and sizes, and sends a byte whenever there is more output."""
        with self._counted(server):
            frames.send(server, {"result": None})
            with command.watched_by(server):
                while True:
                    message, data = frames.receive(server)
                    with suppress(DeskhandError):  # As on a pipe, input that nobody takes is lost.
                        if "size" in message:
                            command.resize(*message["size"])
                        else:
                            self._catch_up()
                            command.send_input(data, message["close"], None)

    def connect(self, server: socket.socket, port: int) -> None:
        with self._counted(server):
            self._catch_up()
            self._lend(server, self._connected(port))

    def _connected(self, port: int) -> socket.socket:
        """The host chooses the address. The gateway's port would lend out the workspace's network
        and its secrets."""
        for family, address in _LOOPBACK if port != PROXY_PORT else ():
            if made := self._socket_from_agent({"op": "socket", "family": family}, family):
                made.settimeout(_CONNECT_SECONDS)
                if not made.connect_ex((address, port)):
                    return made
                made.close()
        raise DeskhandError("ECONNREFUSED", f"Nothing listens on port {port} in the container.")

    def files(self, server: socket.socket, hides_processes: bool) -> None:
        with self._counted(server):
            request = {"op": "files", "hides_processes": hides_processes}
            if not (made := self._socket_from_agent(request, socket.AF_UNIX)):
                message = "The container is out of processes or memory, so it cannot serve files."
                raise DeskhandError("EAGAIN", message)
            self._lend(server, made)

    def _socket_from_agent(self, request: dict[str, Any], family: int) -> socket.socket | None:
        return self._container.agent.ask_for(request, lambda message: as_socket(message, family))

    def _lend(self, server: socket.socket, lent: socket.socket) -> None:
        with lent:
            frames.send(server, {"result": None}, fd=lent.fileno())
        server.recv(1)

    def ports(
        self, execution_of: Callable[[int | None], str | None], hidden: Collection[object]
    ) -> list[dict[str, Any]]:
        def parse(port: Any, pid: Any, mark: Any, line: Any) -> dict[str, Any]:
            process = {"pid": optional_int(pid), "command": str(line)[:500]}
            return {"port": int(port), **process, "execution": execution_of(optional_int(mark))}

        found = self._container.agent.rows({"op": "ports"}, "ports", parse)
        return [one for one in found if one["port"] not in hidden]

    def close(self) -> None:
        for server in list(self._open):
            with suppress(OSError):
                server.shutdown(socket.SHUT_RDWR)
