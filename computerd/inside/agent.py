"""Serves the host's requests from one thread. When the host goes away, the container ends."""

from __future__ import annotations

import ctypes
import errno
import os
import selectors
import signal
import socket
import stat
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from primitives import frames

from . import files, home, open_files, ports, processes, sharing, system
from .activity import Activity
from .commands import Command

CONTROL = "/run/deskhand"
WORKSPACE = "/workspace"
PROXY_PORT = 61080  # It lies above the ephemeral ports, and is no program's default.
_MOST_FILES = 4000  # So many fit in a message.
_PR_SET_DUMPABLE, _PR_SET_NAME, _PR_SET_SECCOMP, _SECCOMP_MODE_FILTER = 4, 15, 22, 2


class PendingKill(NamedTuple):
    tree: processes.ProcessTree
    deadline: float
    done: Callable[[], None]


def _is_chosen(request: dict[str, Any], process: processes.Process) -> bool:
    return process.command in request["marks"] or process.pid == request.get("pid")


class Agent:
    def __init__(self, host: socket.socket) -> None:
        self._host = host
        self._commands: dict[int, Command] = {}
        self._helpers: set[int] = set()  # These processes serve files, and are nobody's jobs.
        self._savers: set[int] = set()  # These helpers read the system files, even in a pause.
        self._kills: list[PendingKill] = []
        self._activity: Activity | None = None
        self._stopped: list[int] | None = None  # It is set during a pause.
        self._selector = selectors.DefaultSelector()
        self._selector.register(host, selectors.EVENT_READ, self._serve)
        woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._selector.register(woken, selectors.EVENT_READ, lambda: os.read(woken, 4096))
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def run(self) -> None:
        seen = os.stat(WORKSPACE)
        self._send({"device": seen.st_dev, "inode": seen.st_ino})
        while True:
            ending = self._kills or any(c.exit_code is not None for c in self._commands.values())
            seconds = 0.01 if ending else None
            if self._activity:
                if time.monotonic() >= self._activity.due:
                    self._activity.sample()
                seconds = min(self._activity.due - time.monotonic(), seconds or 1)
            for key, _ in self._selector.select(seconds):
                key.data()
            self._reap()
            self._kills = [killing for killing in self._kills if self._escalate(killing)]
            for command in [c for c in self._commands.values() if c.is_over()]:
                if command.ends_jobs:  # They could go on writing what is about to be dropped.
                    command.ends_jobs = False
                    self._end(command, {"signal": signal.SIGTERM, "grace": 1})
                    continue
                fields = command.finish()
                command.on_output_closed = partial(self._reply, command.id)
                del self._commands[command.id]
                self._reply(command.id, **fields)

    def _send(self, header: dict[str, Any], payload: bytes = b"", fd: int | None = None) -> None:
        """Gives `fd` away to the host."""
        frames.send(self._host, header, payload, fd)
        if fd is not None:
            os.close(fd)

    def _reply(self, request: int, fd: int | None = None, **fields: Any) -> None:
        self._send({"id": request, "done": True, "busy": self._reap(), **fields}, fd=fd)

    def _refuse(self, request: int, error: Exception) -> None:
        self._reply(request, error=errno.errorcode.get(getattr(error, "errno", 0), "EIO"))

    def _reap(self) -> bool:
        """Says whether any process is left. Every orphan is a child of process 1."""
        try:
            while True:
                pid, status = os.waitpid(-1, os.WNOHANG)
                if not pid:
                    return True
                self._helpers.discard(pid)
                self._savers.discard(pid)
                for command in self._commands.values():
                    if command.pid == pid and command.exit_code is None:
                        command.exited(status)
        except ChildProcessError:
            return False

    def _serve(self) -> None:
        request, payload = frames.receive(self._host)
        getattr(self, "_on_" + request["op"])(request, payload)

    def _on_run(self, request: dict[str, Any], payload: bytes) -> None:
        # This goes first, so that the host may safely try again if it has not seen it.
        self._send({"id": request["id"], "started": True})
        try:
            command = Command(request, payload, self._selector, self._send)
        except Exception as error:  # One bad request must not end the others.
            self._refuse(request["id"], error)
            return
        self._commands[command.id] = command
        self._send({"id": command.id, "pid": command.pid}, fd=command.for_host)
        if self._activity:
            self._activity.add(command.pid, command.mark)
        if self._stopped is not None:
            processes.pause(self._stopped, self._savers)

    def _on_kill(self, request: dict[str, Any], _: bytes) -> None:
        command = self._commands.get(request["command"])
        if command is not None:
            self._end(command, request)

    def _end(self, command: Command, request: dict[str, Any]) -> None:
        command.killing = True
        self._kill(
            request,
            lambda process: process.command == command.id or process.session == command.pid,
            lambda: setattr(command, "killing", False),
        )

    def _on_kill_job(self, request: dict[str, Any], _: bytes) -> None:
        if not any(process.pid == request["pid"] for process in self._jobs(request)):
            self._reply(request["id"], error="ESRCH")
            return
        self._kill(request, lambda p: p.pid == request["pid"], lambda: self._reply(request["id"]))

    def _on_kill_marked(self, request: dict[str, Any], _: bytes) -> None:
        self._kill(request, partial(_is_chosen, request), lambda: self._reply(request["id"]))

    def _on_interrupt(self, request: dict[str, Any], _: bytes) -> None:
        chosen = [process.pid for process in processes.table() if _is_chosen(request, process)]
        processes.send(chosen, signal.SIGINT)

    def _on_drain(self, request: dict[str, Any], _: bytes) -> None:
        if command := self._commands.get(request["command"]):
            command.drain()
        self._reply(request["id"])

    def _on_ports(self, request: dict[str, Any], _: bytes) -> None:
        self._reply(request["id"], ports=[row for row in ports.listening() if row[0] != PROXY_PORT])

    def _on_socket(self, request: dict[str, Any], _: bytes) -> None:
        """A socket belongs to the network in which it was made, whoever then connects it."""
        try:
            made = socket.socket(request["family"])
        except OSError as error:
            self._refuse(request["id"], error)
        else:
            self._reply(request["id"], made.detach())

    def _on_files(self, request: dict[str, Any], _: bytes) -> None:
        self._start_helper(request, files.Server(request["hides_processes"]).serve)

    def _on_system(self, request: dict[str, Any], _: bytes) -> None:
        self._start_helper(request, system.serve, self._savers)

    def _start_helper(
        self, request: dict[str, Any], serve: Callable[[socket.socket], None], *more: set[int]
    ) -> None:
        try:
            pid, fd = processes.fork_helper(serve)
        except OSError as error:
            self._refuse(request["id"], error)
        else:
            for pids in (self._helpers, *more):
                pids.add(pid)
            self._reply(request["id"], fd)

    def _on_kill_all(self, request: dict[str, Any], _: bytes) -> None:
        self._kill(request, lambda process: True, lambda: self._reply(request["id"]))

    def _on_jobs(self, request: dict[str, Any], _: bytes) -> None:
        found = self._jobs(request)
        jobs = [[p.pid, p.parent, p.command, processes.command_line(p.pid)] for p in found]
        self._reply(request["id"], jobs=jobs)

    def _on_activity(self, request: dict[str, Any], _: bytes) -> None:
        spans = self._activity.take() if self._activity else []
        self._activity = (self._activity or Activity(self._savers)) if request["goes_on"] else None
        self._reply(request["id"], spans=spans)

    def _on_open_files(self, request: dict[str, Any], _: bytes) -> None:
        found = open_files.below(request["tops"])
        self._reply(request["id"], files=found[:_MOST_FILES])

    def _on_pause(self, request: dict[str, Any], _: bytes) -> None:
        self._stopped = []
        processes.pause(self._stopped, self._savers)
        self._reply(request["id"])

    def _on_resume(self, request: dict[str, Any], _: bytes) -> None:
        processes.send(reversed(self._stopped or []), signal.SIGCONT)
        self._stopped = None

    def _on_chown_to_host(self, request: dict[str, Any], _: bytes) -> None:
        """Gives the files to the host's user, where that user could not otherwise read them."""
        owner = os.stat(CONTROL)
        todo = [WORKSPACE]
        while todo:
            with suppress(OSError):
                seen = os.lstat(path := todo.pop())
                if seen.st_uid != owner.st_uid:
                    os.lchown(path, owner.st_uid, owner.st_gid)
                if stat.S_ISDIR(seen.st_mode):
                    todo.extend(os.path.join(path, name) for name in os.listdir(path))
        self._reply(request["id"])

    def _jobs(self, request: dict[str, Any]) -> list[processes.Process]:
        """Leaves out the processes of running commands, unless the request has their marks."""
        running = self._commands.keys() - set(request["marks"])
        living = (p for p in processes.table() if not p.zombie and p.pid not in self._helpers)
        return [process for process in living if process.command not in running]

    def _kill(
        self,
        request: dict[str, Any],
        chosen: Callable[[processes.Process], bool],
        done: Callable[[], None],
    ) -> None:
        tree = processes.ProcessTree(chosen)
        tree.signal(request["signal"])
        self._kills.append(PendingKill(tree, time.monotonic() + request["grace"], done))

    def _escalate(self, killing: PendingKill) -> bool:
        if not killing.tree.living():
            killing.done()
            return False
        if time.monotonic() > killing.deadline:
            killing.tree.signal(signal.SIGKILL)
        return True


def _harden() -> None:
    os.closerange(3, 1024)  # The runtime may have left some open.
    libc = ctypes.CDLL(None, use_errno=True)
    with open(CONTROL + "/seccomp.bpf", "rb") as file:
        rules = ctypes.create_string_buffer(file.read())
    program = struct.pack("HP", len(rules) // 8, ctypes.addressof(rules))
    if libc.prctl(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, program, 0, 0):
        raise OSError(ctypes.get_errno(), "the seccomp filter was refused")
    # Process 1 gets only the signals that it handles, and now cannot be traced or read either.
    libc.prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)
    libc.prctl(_PR_SET_NAME, b"deskhand-agent", 0, 0, 0)
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def _send_proxy_port(host: socket.socket) -> None:
    """The host accepts on it, so traffic passes through no process of the container."""
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", PROXY_PORT))
        listener.listen(1024)
        frames.send(host, {}, fd=listener.fileno())


def main() -> None:
    _harden()
    os.umask(0o022)
    home.enter(WORKSPACE)
    sharing.install(CONTROL, WORKSPACE, PROXY_PORT)
    system.note_start()
    host = socket.socket(socket.AF_UNIX)
    host.connect(CONTROL + "/agent.sock")
    with suppress(ConnectionError):
        _send_proxy_port(host)
        Agent(host).run()
