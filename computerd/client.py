"""How the server talks to computerd."""

import socket
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from computerd import linux
from computerd.spec import Spec, System
from primitives import frames, paths
from primitives.errors import DeskhandError
from workspaces.store import locks

SOCKET = "daemon.sock"
DIRECT_MARK = "direct"  # This file names the backend of a container with a network interface.
PID_FILE = "agent.pid"  # This file holds the agent's process id on the host.
_ANSWER_SECONDS = 90
_SECONDS = {"sync": None, "save_system": None, "idle_seconds": 2}


class NotRunning(Exception):
    """There is no container, or it is stopping. The request had no effect."""


def lock_path(folder: Path) -> Path:
    """This lock is held for as long as anything of the container exists. The file outlives it, as a
    sign that its last revisions may still lack their audit events. Anyone but computerd takes it
    shared, so as not to pass for a container."""
    return folder.with_name(folder.name + ".lock")


@dataclass(frozen=True)
class Command:
    execution: str
    actor: str
    source: bytes
    output_file: str
    timeout_ms: int | None
    cwd: str | None = None  # None means the session's, or else /workspace.
    env: dict[str, str] = field(default_factory=dict)
    own_env: list[str] = field(default_factory=list)  # These names win over the session's.
    stdin: bytes = b""
    is_direct: bool = False
    denial_file: str = ""
    local_paths: list[str] = field(default_factory=list)
    reserved_bytes: int = 0  # Artifacts and system files take this much of the quota now.
    commit: str = "always"
    hold_seconds: float = 0
    is_text: bool = True
    is_background: bool = False  # Once it has started, it needs no worker.
    is_interactive: bool = False
    terminal: tuple[int, int] | None = None  # It has columns and rows.
    session: str = ""
    is_cell: bool = False

    @classmethod
    def of_request(cls, request: dict[str, Any], payload: bytes) -> "Command":
        size = request["source_size"]
        return cls(**request["fields"], source=payload[:size], stdin=payload[size:])


def result_path(output_file: Path) -> Path:
    """computerd leaves a background execution's result here, before it lets go of its lock."""
    return output_file.with_suffix(".result")


class Call:
    """A call is one request and its answer."""

    def __init__(self, folder: Path, seconds: float | None = None) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(seconds)
        self._accepted = False
        try:
            with linux.fd_path(folder) as short:
                self.socket.connect(f"{short}/{SOCKET}")
        except (FileNotFoundError, ConnectionRefusedError):
            self.close()
            raise NotRunning from None

    def send(self, request: dict[str, Any], payload: bytes = b"", lock: int | None = None) -> None:
        try:
            socket.send_fds(self.socket, [b"\0"], [] if lock is None else [lock])
            self.socket.sendall(frames.encode(request, payload))
        except ConnectionError:
            raise NotRunning from None

    def send_command(self, command: Command, lock: int) -> None:
        """`lock` is the output file, open and locked."""
        fields = dict(vars(command))
        request = {"op": "run", "source_size": len(command.source), "fields": fields}
        self.send(request, fields.pop("source") + fields.pop("stdin"), lock)

    def signal(self, number: int) -> None:
        with suppress(OSError):
            self.socket.sendall(frames.encode({"signal": number}))

    def result(self, fds: list[int] | None = None) -> Any:
        """Raises ConnectionError if computerd dies after it has accepted a command."""
        while True:
            try:
                message, _ = frames.receive(self.socket, fds=fds)
            except ConnectionError:
                if self._accepted:
                    raise
                raise NotRunning from None
            if "stopping" in message:
                raise NotRunning
            if "error" in message:
                raise error_of(message["error"])
            if "result" in message:
                return message["result"]
            self._accepted = True

    def close(self) -> None:
        self.socket.close()


def error_of(fields: dict[str, str]) -> DeskhandError:
    named = fields.get("path")
    path = paths.below_mount(paths.raw(named)) if named else None
    return DeskhandError(fields["code"], fields["message"], path)


def _answered(call: Call, request: dict[str, Any], payload: bytes, fds: list[int]) -> Any:
    try:
        call.send(request, payload)
        return call.result(fds)
    except TimeoutError as error:
        raise DeskhandError("EUNAVAILABLE", "The container does not answer.") from error


def ask(folder: Path, op: str, payload: bytes = b"", **fields: Any) -> Any:
    seconds = _SECONDS.get(op, _ANSWER_SECONDS)
    with closing(Call(folder, seconds)) as call:
        return _answered(call, {"op": op, **fields}, payload, [])


class Connection:
    """It leads into the container, and keeps that from stopping as idle until it is closed."""

    def __init__(self, folder: Path, op: str, **fields: Any) -> None:
        self._call, fds = Call(folder, _ANSWER_SECONDS), list[int]()
        try:
            _answered(self._call, {"op": op, **fields}, b"", fds)
        except BaseException:
            self._call.close()
            raise
        self.socket = socket.socket(fileno=fds[0]) if fds else self._call.socket
        self.socket.setblocking(False)

    def close(self) -> None:
        self.socket.close()
        self._call.close()


def idle_seconds(folder: Path) -> float | None:
    seconds: float | None = ask(folder, "idle_seconds")
    return seconds


def stop(folder: Path) -> None:
    """Returns once the container is gone and its last work is committed."""
    _stop(folder, "stop")


def stop_if_idle(folder: Path) -> bool:
    """Says whether this call stopped it. It also waits for one that was stopping anyway."""
    return _stop(folder, "stop_if_idle")


def _stop(folder: Path, op: str) -> bool:
    if not lock_path(folder).exists():
        return False
    has_agreed = False
    with locks.held(_start_lock_path(folder)):
        if not lock_path(folder).exists():  # It was forgotten, and locking would bring it back.
            _start_lock_path(folder).unlink()
            return False
        with suppress(NotRunning):
            if not (has_agreed := bool(ask(folder, op))):
                return False
        _wait_until_gone(folder)
        return has_agreed


@contextmanager
def stopped(folder: Path) -> Iterator[None]:
    """Stops the container, and lets no other start in its place during the block."""
    folder.parent.mkdir(0o700, exist_ok=True)
    with locks.held(_start_lock_path(folder)):
        with suppress(NotRunning):
            ask(folder, "stop")
        _wait_until_gone(folder)
        try:
            yield
        finally:
            _tidy_start_lock(folder)


def wait_if_stopping(folder: Path) -> None:
    if lock_path(folder).exists():
        with locks.held(_start_lock_path(folder)):
            try:
                ask(folder, "status")
            except NotRunning:
                _wait_until_gone(folder)
            _tidy_start_lock(folder)


def _tidy_start_lock(folder: Path) -> None:
    if not lock_path(folder).exists():
        _start_lock_path(folder).unlink()


def _wait_until_gone(folder: Path) -> None:
    """The caller holds the start lock, so the file cannot go meanwhile."""
    if lock_path(folder).exists():
        with locks.held(lock_path(folder), shared=True):
            pass


def _start_lock_path(folder: Path) -> Path:
    return folder.with_name(folder.name + ".start")


def forget(folder: Path, clear: Callable[[Path], None]) -> bool:
    """Clears up after a container that is gone, unless its successor is about to. The caller
    holds its lock, and is the only one to do this."""
    with locks.held(_start_lock_path(folder), wait=False) as is_free:
        if is_free:
            clear(folder)
            lock_path(folder).unlink()  # It goes first, or a `stop` could make it anew.
            _start_lock_path(folder).unlink()
    return is_free


def start(
    spec: Spec, system: AbstractContextManager[System], launch: Callable[[Spec], dict[str, Any]]
) -> dict[str, Any] | None:
    """Returns the container's status if this call started it, and None if it was running.
    `system` is entered once the last container has made its last save."""
    with locks.held(_start_lock_path(spec.folder)):
        with suppress(NotRunning):
            ask(spec.folder, "status")
            return None
        _wait_until_gone(spec.folder)
        with system as found:
            return launch(replace(spec, system=found))
