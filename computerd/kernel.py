"""Python kernels, and the cells that run in them.

A kernel is a job between cells. For each cell it takes that cell's mark, so the cell's writes and
its child processes are attributed like a command's.
"""

import errno
import json
import os
import select
import signal
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from computerd import client
from computerd.agent_connection import AgentConnection, as_socket, optional_int
from computerd.command import Command, Handlers
from computerd.container import Container
from computerd.inside.agent import CONTROL
from computerd.inside.commands import KERNEL_FD
from computerd.output import Output
from primitives import frames
from primitives.errors import DeskhandError

RESULT_BYTES = 16 << 20
_MOST_PARTS = RESULT_BYTES // 4096
_SOURCE = f"exec python3 {CONTROL}/inside/kernel.py {KERNEL_FD}".encode()
_INTERRUPT_SECONDS = 2.5
_STALL_SECONDS = 30
_FACTS = ("count", "value_at")
_LOST = "Its variables are gone, and the next cell starts a new one."
_MISSING = (
    "{} has no ipykernel. Install it with `-m pip install ipykernel`. For the standard image's own "
    "Python, the server's operator can run `deskhand image build` instead."
)


class Kernel:
    def __init__(self, agent: AgentConnection) -> None:
        self.number = agent.next_id()
        self.pid: int | None = None
        self.own_port: object = None  # ipykernel listens there for its forked children.
        self.socket: socket.socket | None = None
        self.has_ended = False
        self.exit: dict[str, Any] = {}
        self.cell: Cell | None = None  # It is the latest, which gets the output.
        self.is_taken = False
        self.is_spawned = threading.Event()
        self._agent = agent

    def start(self, request: dict[str, Any]) -> None:
        fields = {"id": self.number, "source_size": len(_SOURCE), "is_kernel": True}
        self._agent.send(request | fields, _SOURCE, self._on_message)

    def _on_message(self, message: dict[str, Any] | None, payload: bytes) -> None:
        assert self.cell
        if message is None or message.get("done"):
            self.exit, self.has_ended = self.exit or message or {}, True
            if not (message and message.get("goes_on")):
                self.cell.output.close()
            self.is_spawned.set()
            self.cell.wake_up()
        elif "pid" in message and self.pid is None:
            with suppress(TypeError, ValueError, OverflowError):
                self.pid = optional_int(message["pid"])
            if (found := as_socket(message, socket.AF_UNIX)) is not None:
                found.settimeout(_STALL_SECONDS)
                self.socket = found
            self.is_spawned.set()
        else:
            self.cell.output.write(message.get("stream"), payload)


class Cell(Command):
    kernel: Kernel

    def __init__(
        self, container: Container, worker: socket.socket, asked: client.Command, output: Output
    ) -> None:
        super().__init__(container, worker, asked, output)
        self._results: dict[int, dict[str, str]] = {}
        self._bytes_left, self._parts_left = RESULT_BYTES, _MOST_PARTS
        self._interrupts = 0
        self._facts: dict[str, int] = {}

    def _start(self, root: str | None) -> None:
        kernel, earlier = self.kernel, self.kernel.cell
        kernel.cell, self._has_started = self, True
        if earlier:
            earlier.output.close()
        else:
            kernel.start({"op": "run", "mark": self.number, "cwd": self.cwd, "env": self.env})
            kernel.is_spawned.wait(_STALL_SECONDS)
        cell = {"mark": self.number, "cwd": self.asked.cwd, "env": self.env}
        if kernel.socket is None:
            self._abandon()
            return
        with suppress(OSError):  # If it has died, the reason is on its way.
            frames.send(kernel.socket, cell | {"most_bytes": RESULT_BYTES}, self.asked.source)

    def _handlers(self) -> Handlers:
        handlers = super()._handlers()
        if peer := self.kernel.socket:
            handlers[peer.fileno()] = select.POLLIN, self._read_kernel
        return handlers

    def _wait(self) -> None:
        super()._wait()
        if self.kernel.has_ended and not self._over.is_set():
            self._abandon()

    def _read_kernel(self) -> None:
        assert self.kernel.socket
        try:
            message, data = frames.receive(self.kernel.socket, RESULT_BYTES + 4096)
        except OSError:
            self._abandon()
            return
        match message:
            case {"result": int(index), "type": str(kind)}:
                self._add_result(index, kind[:200], data)
            case {"own_port": port}:
                self.kernel.own_port = port
            case {"lacks_ipykernel": str(python)}:
                self.error = DeskhandError("ENOTSUP", _MISSING.format(python[:200]))
                self._abandon()
            case {"errno": int(number)}:
                self._read_exit({"error": errno.errorcode.get(number)})
                self._conclude()
            case {"done": True}:
                self.exit_code = int(bool(message.get("has_failed")))
                self.is_cut |= bool(message.get("is_cut"))
                self._facts = {n: message[n] for n in _FACTS if type(message.get(n)) is int}
                self._conclude()

    def result(self) -> dict[str, Any]:
        return super().result() | {"cell": self._facts}

    def _add_result(self, index: int, kind: str, data: bytes) -> None:
        self._bytes_left, self._parts_left = self._bytes_left - len(data), self._parts_left - 1
        if min(self._bytes_left, self._parts_left) < 0:
            self.is_cut = True
        else:
            self._results.setdefault(index, {})[kind] = data.decode(errors="replace")

    def _conclude(self) -> None:
        with suppress(DeskhandError):
            self._container.agent.ask({"op": "drain", "command": self.kernel.number})
        if self._results:
            self._save_results()
        if self.kernel.has_ended:
            self.output.close()
        else:
            self.output.leave_to_jobs()
        self._over.set()

    def _save_results(self) -> None:
        path = Path(self.asked.output_file).with_suffix(".results")
        try:
            with path.open("w") as file:
                json.dump(list(self._results.values()), file)
                file.flush()
                os.fsync(file.fileno())
        except OSError:
            path.unlink(missing_ok=True)
            self.is_cut = True

    def _abandon(self, why: str = "The kernel ended.") -> None:
        """Ends the cell with a kernel that is dead, or can no longer be trusted to answer."""
        kernel, agent = self.kernel, self._container.agent
        with suppress(DeskhandError):
            agent.ask({"op": "kill_marked", "signal": signal.SIGKILL, "grace": 0, **self._chosen()})
        if peer := kernel.socket:
            kernel.socket = None
            peer.close()
        kernel.has_ended = True
        if not agent.is_alive:
            self.status = self.status or "lost"
        elif kernel.pid is None:
            self._read_exit(kernel.exit)
        else:
            self.error = self.error or DeskhandError("EIO", f"{why} {_LOST}")
        self._conclude()

    def _chosen(self) -> dict[str, Any]:
        return {"marks": [self.number], "pid": self.kernel.pid}

    def _kill(self, number: int) -> None:
        """An interrupt keeps the kernel's variables, so only SIGKILL does more."""
        if number == signal.SIGKILL:
            request = {"op": "kill_marked", "signal": number, "grace": 0}
        else:
            request = {"op": "interrupt"}
            self._deadline = min(self._deadline, time.monotonic() + _INTERRUPT_SECONDS)
        self._container.agent.send(request | self._chosen())

    def _on_unheeded_kill(self) -> None:
        """The first interrupt may have come before the kernel listened for one."""
        self._interrupts += 1
        if self._interrupts == 1:
            self._deadline = time.monotonic() + _INTERRUPT_SECONDS
            self._kill(signal.SIGINT)
        else:
            self._abandon(
                "The cell did not stop when it was interrupted, so its kernel was killed."
            )


class Kernels:
    """Its caller holds the coordinator's lock."""

    def __init__(self, container: Container) -> None:
        self._container = container
        self._by_session: dict[str, Kernel] = {}

    def is_taken(self, session: str) -> bool:
        return session in self._by_session and self._by_session[session].is_taken

    def take(self, cell: Cell) -> None:
        living = {name: one for name, one in self._by_session.items() if not one.has_ended}
        for name in self._by_session.keys() - living.keys():
            if (ended := self._by_session[name]).socket and not ended.is_taken:
                ended.socket.close()
        self._by_session, name = living, cell.asked.session
        if name not in living:
            if len(living) >= (most := self._container.spec.options.kernels):
                pids = ", ".join(str(one.pid) for one in living.values())
                message = f"A container may have {most} kernels (DESKHAND_MAX_KERNELS)."
                raise DeskhandError("EDQUOT", f"{message} Kill one of the processes {pids}.")
            living[name] = Kernel(self._container.agent)
            cell.fresh.append("kernels")
        cell.kernel = living[name]
        cell.kernel.is_taken = True

    def pids(self) -> dict[str, int | None]:
        """Gives each living kernel's, by its session."""
        return {name: one.pid for name, one in list(self._by_session.items()) if not one.has_ended}

    def names(self) -> dict[int | None, str]:
        """Describes each kernel, by its pid."""
        return {
            pid: f"Python kernel{f' of the session {name}' * bool(name)}"
            for name, pid in self.pids().items()
        }

    def own_ports(self) -> list[object]:
        return [one.own_port for one in list(self._by_session.values()) if not one.has_ended]
