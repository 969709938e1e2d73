"""The process that owns one container, and answers workers on a socket in its folder."""

import json
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psutil

from computerd import linux
from computerd.client import SOCKET, lock_path
from computerd.command import Command
from computerd.container import Container, remove_leftovers
from computerd.coordinator import Coordinator, NotStarted
from computerd.spec import Spec
from primitives import frames, paths
from primitives.errors import DeskhandError
from telemetry import logs
from workspaces.store import locks

_TICK_SECONDS = 0.25


class Daemon:
    def __init__(self, container: Container) -> None:
        self._container = container
        self._coordinator = Coordinator(container)
        self._threads: list[threading.Thread] = []
        self._listener = socket.socket(socket.AF_UNIX)
        with linux.fd_path(container.spec.folder) as short:
            self._listener.bind(f"{short}/{SOCKET}")
        self._listener.listen(128)

    def status(self) -> dict[str, Any]:
        runtime, volume = self._container.runtime, self._container.volume
        return {
            "runtime": runtime.name,
            "files": volume.mode,
            "local_paths": self._container.spec.limits.local_paths,
            "is_capped": volume.is_capped,
            "network": "direct, unaudited" if self._container.spec.is_direct else "gateway",
        }

    def serve(self, is_wanted: Callable[[], bool]) -> None:
        threading.Thread(target=self._accept, daemon=True).start()
        try:
            while not self._coordinator.stopping.wait(_TICK_SECONDS) and is_wanted():
                self._coordinator.tick()
        finally:
            # From here a worker starts a new daemon, which waits for this one's lock.
            (self._container.spec.folder / SOCKET).unlink(missing_ok=True)
            self._coordinator.stop()
            for thread in list(self._threads):
                thread.join(5)
            self._container.close()

    def _accept(self) -> None:
        while True:
            thread = threading.Thread(target=self._answer, args=self._listener.accept()[:1])
            thread.daemon = True
            thread.start()
            self._threads = [*(t for t in self._threads if t.is_alive()), thread]

    def _answer(self, worker: socket.socket) -> None:
        # While the execution's lock is held here, nobody takes the execution for lost.
        held: list[int] = []
        with worker, suppress(ConnectionError):
            try:
                held = socket.recv_fds(worker, 1, 1)[1]
                worker.sendall(frames.encode(self._reply(worker, *frames.receive(worker))))
            finally:
                for fd in held:
                    os.close(fd)

    def _reply(self, worker: socket.socket, request: dict[str, Any], payload: bytes) -> Any:
        coordinator, container = self._coordinator, self._container
        result: Any = None
        try:
            match request["op"]:
                case "run":
                    worker.sendall(frames.encode({"accepted": True}))
                    command = Command(container, worker, request)
                    result = coordinator.run(command, payload) | {"ended_ns": command.ended_ns}
                case "status" if container.is_healthy() and not coordinator.stopping.is_set():
                    result = self.status()
                case "idle_seconds" if not coordinator.stopping.is_set():
                    result = coordinator.idle_seconds()
                case "stop_if_idle":
                    result = coordinator.stop_if_idle()
                case "require_room_to_hold_back":
                    coordinator.require_can_hold_back()
                case "jobs" if container.is_healthy():
                    result = coordinator.jobs.listed()
                case "kill_job":
                    coordinator.jobs.kill(request["pid"])
                case "job_owners":
                    result = coordinator.jobs.owners()
                case "kill_jobs_of":
                    result = coordinator.jobs.kill_those_of(request["actor"])
                case "commit_work_at":
                    coordinator.commit_work_at(list(map(paths.raw, request["paths"])))
                case "being_written":
                    result = coordinator.being_written(request["thorough"])
                case "abort" if not coordinator.stopping.is_set():
                    coordinator.abort(DeskhandError(request["code"], request["message"]))
                case "sync":
                    result = coordinator.sync(request["actor"])
                case _:
                    coordinator.stopping.set()
                    raise NotStarted
        except NotStarted:
            return {"stopping": True}
        except DeskhandError as error:
            return {"error": error.as_json()}
        return {"result": result}


def _watch_supervisor(supervisor: int | None) -> Callable[[], bool]:
    """Returns a test that fails after a SIGTERM or once the supervisor has died."""
    terminated = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: terminated.set())
    process = psutil.Process(supervisor) if supervisor else None

    def is_wanted() -> bool:
        with suppress(psutil.NoSuchProcess):
            if not process or (process.is_running() and process.status() != psutil.STATUS_ZOMBIE):
                return not terminated.is_set()
        return False

    return is_wanted


def _announce(message: dict[str, Any]) -> bool:
    """Says whether the worker that started this process is still there."""
    try:
        os.write(1, json.dumps(message).encode() + b"\n")
    except BrokenPipeError:
        return False
    return True


def main() -> None:
    logs.set_up("computerd")
    spec = Spec.loads(sys.stdin.buffer.read())
    is_wanted = _watch_supervisor(spec.supervisor)
    os.umask(0o022)
    # A scan holds one descriptor for each level of the deepest path.
    linux.raise_descriptor_limit()
    with locks.held(lock_path(spec.folder)):
        try:
            remove_leftovers(spec.folder)
            try:
                daemon = Daemon(Container(spec))
            except DeskhandError as error:
                _announce({"error": error.as_json()})
                return
            # If the worker has gone, it must not keep the lock that a successor waits for.
            daemon.serve(is_wanted if _announce(daemon.status()) else lambda: False)
        finally:
            remove_leftovers(spec.folder)


if __name__ == "__main__":
    main()
