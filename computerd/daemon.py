"""The process that owns one container, and answers workers on a socket in its folder."""

import json
import os
import signal
import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

import psutil

from computerd import client, linux
from computerd.client import SOCKET, lock_path
from computerd.command import Command
from computerd.container import Container, remove_leftovers
from computerd.coordinator import Coordinator
from computerd.kernel import Cell
from computerd.output import Output
from computerd.shared_files import NotStarted
from computerd.spare import Spare
from computerd.spec import Shape, Spec
from primitives import frames, paths
from primitives.errors import DeskhandError
from workspaces.store import locks

_TICK_SECONDS = 0.25
_INPUT_SECONDS = 2


class Daemon:
    def __init__(self, container: Container) -> None:
        self.supervisor = container.spec.supervisor
        self._container = container
        self._coordinator = Coordinator(container)
        self._commands: dict[str, Command] = {}  # Those that wait for their turn are here too.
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
            self._coordinator.connections.close()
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
        with worker, suppress(ConnectionError), ExitStack() as held:
            # While the execution's lock is held here, nobody takes the execution for lost.
            fds = socket.recv_fds(worker, 1, 1)[1]
            for fd in fds:
                held.callback(os.close, fd)
            request, payload = frames.receive(worker)
            if request["op"] == "run":
                self._run(worker, client.Command.of_request(request, payload), fds[0], held)
            else:
                frames.send(worker, _reply(lambda: self._serve(worker, request, payload)))

    def _run(
        self, worker: socket.socket, asked: client.Command, lock: int, held: ExitStack
    ) -> None:
        frames.send(worker, {"accepted": True})
        output = Output(self._container.spec, asked, lock)
        command = (Cell if asked.is_cell else Command)(self._container, worker, asked, output)
        self._commands[asked.execution] = command
        try:
            reply = _reply(lambda: self._coordinator.run(command))
            if command.is_detached:
                with suppress(OSError):  # Without the file, the execution counts as lost.
                    path = client.result_path(Path(asked.output_file))
                    path.write_text(json.dumps(reply.get("result")))
                held.close()
                output.announce_end()
                return
        finally:
            del self._commands[asked.execution]
            command.close()
        if "result" in reply:
            reply["result"] |= {"ended_ns": command.ended_ns, "fresh": command.fresh}
        frames.send(worker, reply)

    def _command(self, request: dict[str, Any]) -> Command:
        if (command := self._commands.get(request["execution"])) is None:
            raise NotStarted
        return command

    def _serve(self, worker: socket.socket, request: dict[str, Any], payload: bytes) -> Any:
        coordinator, container = self._coordinator, self._container
        connections, is_up = coordinator.connections, not coordinator.stopping.is_set()
        match request["op"]:
            case "status" if container.is_healthy() and is_up:
                return self.status()
            case "idle_seconds" if is_up:
                return coordinator.idle_seconds()
            case "stop_if_idle":
                return coordinator.stop_if_idle()
            case "require_room_to_hold_back":
                return coordinator.require_room_to_hold_back()
            case "signal":
                return self._command(request).end("cancelled", request["signal"])
            case "input":
                coordinator.shared.catch_up()
                return self._command(request).send_input(payload, request["close"], _INPUT_SECONDS)
            case "resize":
                return self._command(request).resize(*request["size"])
            case "attach":
                return connections.attach(worker, self._command(request))
            case "connect" if is_up:
                return connections.connect(worker, request["port"])
            case "files" if is_up:
                if request["sees_workspace"]:
                    coordinator.shared.catch_up(even_if_idle=True)
                return connections.files(worker, request["hides_processes"])
            case "ports" if container.is_healthy():
                return connections.ports(coordinator.execution_of, coordinator.kernels.own_ports())
            case "jobs" if container.is_healthy():
                return coordinator.list_jobs()
            case "pids":
                commands = {name: one.pid for name, one in list(self._commands.items()) if one.pid}
                return {"commands": commands, "kernels": coordinator.kernels.pids()}
            case "commit_jobs":
                return coordinator.shared.commit_jobs()
            case "kill_job":
                return coordinator.jobs.kill(request["pid"])
            case "job_owners":
                return coordinator.jobs.owners()
            case "kill_jobs_of_actor":
                return coordinator.jobs.kill_those_of(request["actor"])
            case "commit_work_at":
                return coordinator.shared.commit_work_at(list(map(paths.raw, request["paths"])))
            case "being_written":
                return coordinator.shared.being_written(request["thorough"])
            case "abort" if is_up:
                return coordinator.abort(DeskhandError(request["code"], request["message"]))
            case "try_pause":
                return container.try_pause()
            case "save_system":
                return coordinator.shared.save_system()
            case "keep_system":
                coordinator.shared.saver.is_kept = request["is_kept"]
                return None
            case "sync":
                return coordinator.shared.sync(request["actor"])
        coordinator.stopping.set()
        raise NotStarted


def _reply(work: Callable[[], Any]) -> dict[str, Any]:
    try:
        return {"result": work()}
    except NotStarted:
        return {"stopping": True}
    except DeskhandError as error:
        return {"error": error.as_json()}


def _watch_supervisor(supervisor: int | None) -> Callable[[], bool]:
    """Returns a test that fails after a SIGTERM or once the supervisor has died."""
    terminated = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: terminated.set())
    try:
        process = psutil.Process(supervisor) if supervisor else None
    except psutil.NoSuchProcess:
        return lambda: False

    def is_wanted() -> bool:
        with suppress(psutil.NoSuchProcess):
            if not process or (process.is_running() and process.status() != psutil.STATUS_ZOMBIE):
                return not terminated.is_set()
        return False

    return is_wanted


def _announce(link: socket.socket, message: dict[str, Any]) -> bool:
    """Says whether the worker that started this process is still there."""
    with link, suppress(ConnectionError):
        frames.send(link, message)
        return True
    return False


def _own(folder: Path, held: ExitStack) -> None:
    held.enter_context(locks.held(lock_path(folder)))
    held.callback(remove_leftovers, folder)
    remove_leftovers(folder)


def _claimed(link: socket.socket, held: ExitStack) -> Daemon:
    """Starts a container, and waits to be told whose it is."""
    first, _ = frames.receive(link)
    _own(folder := Path(first["folder"]), held)
    with ExitStack() as on_failure:
        spare = on_failure.enter_context(closing(Spare(Shape.of(first["shape"]), folder)))
        spec = Spec.of(frames.receive(link)[0])
        if spec.folder != folder:
            spare.require_fresh()
            _own(spec.folder, held)
            spare.volume.move_to(spec.folder)
            lock_path(folder).unlink()
        linux.name_process("computerd")
        daemon = Daemon(on_failure.enter_context(closing(Container(spare, spec))))
        on_failure.pop_all()
    return daemon


def main(link: socket.socket) -> None:
    """`link` leads to the worker's `Pool`."""
    linux.name_process("spare")
    signal.signal(signal.SIGTERM, lambda *_: link.shutdown(socket.SHUT_RDWR))
    with ExitStack() as held:
        try:
            daemon = _claimed(link, held)
        except ConnectionError:  # Nobody has claimed it.
            return
        except DeskhandError as error:
            _announce(link, {"error": error.as_json()})
            return
        is_wanted = _watch_supervisor(daemon.supervisor)
        # If the worker has gone, it must not keep the lock that a successor waits for.
        daemon.serve(is_wanted if _announce(link, daemon.status()) else lambda: False)
