"""Starts a container, with its volume and agent, before anything is known of its workspace."""

import logging
import marshal
import os
import socket
import struct
import time
from contextlib import closing, suppress
from functools import cache
from importlib import util
from pathlib import Path

import primitives
from computerd import inside, linux, memory, runtimes, seccomp
from computerd.agent_connection import MESSAGE_BYTES, AgentConnection
from computerd.files.volume import Volume
from computerd.inside.agent import CONTROL
from computerd.runtimes.runtime import MEMINFO, Runtime
from computerd.spec import Shape
from primitives import frames
from primitives.errors import DeskhandError

log = logging.getLogger(__name__)

_START_SECONDS = 60
_UNCHECKED = struct.pack("<I8x", 1)  # With this header, Python does not compare it to the source.


@cache
def _agent_files() -> dict[str, bytes]:
    """Compiling would take a third of the agent's start. An image whose Python is of another
    version passes over the compiled files."""
    files = {}
    for package in (Path(inside.__path__[0]), Path(primitives.__path__[0])):
        for path in package.glob("*.py"):
            name = f"{package.name}/{path.name}"
            files[name] = source = path.read_bytes()
            code = marshal.dumps(compile(source, f"{CONTROL}/{name}", "exec", dont_inherit=True))
            files[util.cache_from_source(name)] = util.MAGIC_NUMBER + _UNCHECKED + code
    return files


def preload(runtime: Runtime) -> None:
    """Does once what every start needs."""
    _agent_files()
    runtime.preload()
    linux.can_copy_mounts()
    seccomp.compile_filter(runtime.has_one_user)


class Spare:
    """Start it before any other thread: it forks."""

    def __init__(self, shape: Shape, folder: Path) -> None:
        self._shape = shape
        self.runtime = runtimes.choose(shape.options)
        if not shape.stack:
            self.runtime.prepare_image()
        self.image = "" if shape.stack else self.runtime.image_id()
        self.volume = Volume(shape, folder, self.runtime.owner)
        try:
            peer = self._start_agent()
        except BaseException:
            self.close()
            raise
        credentials = peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        self.pid: int = struct.unpack("3i", credentials)[0]  # It is the agent's, on the host.
        self.agent = AgentConnection(peer)

    @property
    def control(self) -> Path:
        """The container has this folder, read-only, as CONTROL."""
        return self.volume.folder / "control"

    def _add_files(self, files: dict[str, bytes]) -> None:
        for folder in {(self.control / name).parent for name in files}:
            folder.mkdir(parents=True, exist_ok=True)
        for name, data in files.items():
            (self.control / name).write_bytes(data)

    def _start_agent(self) -> socket.socket:
        shape, control = self._shape, self.control
        rules = seccomp.compile_filter(self.runtime.has_one_user)
        meminfo = memory.meminfo(shape.options.memory_bytes, None)
        self._add_files(_agent_files() | {seccomp.FILTER: rules, MEMINFO: meminfo})
        with closing(socket.socket(socket.AF_UNIX)) as listener:
            with linux.fd_path(control) as short:
                listener.bind(f"{short}/agent.sock")
            listener.listen(1)
            (control / "agent.sock").chmod(0o777)
            self.runtime.start(self.volume, control, list(shape.stack), shape.is_direct)
            peer = self._accept(listener)
        (control / "agent.sock").unlink()
        peer.settimeout(_START_SECONDS)
        frames.receive(peer, MESSAGE_BYTES, fds := list[int]())
        self.proxy_port = socket.socket(fileno=fds[0]) if fds else None
        hello, _ = frames.receive(peer, MESSAGE_BYTES)
        peer.settimeout(None)
        ours = os.stat(self.volume.view)
        # An engine in another mount namespace would run commands on some other directory.
        if (hello.get("device"), hello.get("inode")) != (ours.st_dev, ours.st_ino):
            message = "The container runtime cannot see the server's mounts in its data folder."
            raise DeskhandError("EUNAVAILABLE", message)
        if shape.is_direct:
            self.runtime.connect()
        return peer

    def _accept(self, listener: socket.socket) -> socket.socket:
        listener.settimeout(0.2)
        deadline = time.monotonic() + _START_SECONDS
        said = None
        while said is None and time.monotonic() < deadline:
            with suppress(TimeoutError):
                return listener.accept()[0]
            said = self.runtime.why_stopped()
        message = f"The container did not start; its image needs python3 and bash. {said or ''}"
        if self._shape.stack:
            message += " If its system files have broken those, reset the container."
        raise DeskhandError("EUNAVAILABLE", message.strip())

    def require_fresh(self) -> None:
        """It may have waited for days."""
        is_alive = self.agent.is_alive and self.volume.is_healthy()
        if not is_alive or self.runtime.image_id() != self.image:
            raise DeskhandError("EUNAVAILABLE", "The spare container is dead or outdated.")

    def halt(self) -> None:
        """Ends every process, and leaves the files to be read."""
        try:
            self.runtime.stop()
        except DeskhandError as error:
            log.warning("%s", error)

    def close(self) -> None:
        self.halt()
        self.volume.close()
