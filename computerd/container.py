"""Starts one container, with its volume and agent, and takes it down again."""

import base64
import logging
import os
import shutil
import socket
import struct
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import primitives
from computerd import inside, linux, memory, runtimes, seccomp
from computerd.agent_connection import MESSAGE_BYTES, AgentConnection, optional_int
from computerd.client import DIRECT_MARK, PID_FILE
from computerd.files import inotify
from computerd.files.attribution import Attribution, Span
from computerd.files.syncer import Syncer
from computerd.files.volume import Volume, remove_folder
from computerd.inside import open_files
from computerd.inside.open_files import OpenFile
from computerd.proxy_listener import ProxyListener
from computerd.runtimes import cgroups
from computerd.runtimes.runtime import MEMINFO
from computerd.spec import Spec
from primitives import frames, paths
from primitives.errors import DeskhandError
from workspaces.store import Store
from workspaces.store.allowance import check_announced

log = logging.getLogger(__name__)

_START_SECONDS = 60


def remove_leftovers(folder: Path) -> None:
    """Takes down the container and its mounts, even after a crash. The caller holds the lock."""
    for runtime in runtimes.RUNTIMES.values():
        runtime.remove_leftovers(folder)
    remove_folder(folder)


def _open_file(path: Any, pid: Any, mark: Any, line: Any, is_written: Any, ran: Any) -> OpenFile:
    path = paths.text(paths.plain(paths.raw(str(path))))
    mark, ran = optional_int(mark), optional_int(ran)
    return OpenFile(path, int(pid), mark, str(line)[:500], bool(is_written), ran)


def _span(start: Any, end: Any, ran: Any, forked: Any) -> Span:
    marks = (frozenset(map(optional_int, listed)) for listed in (ran, forked))
    return Span(float(start), float(end), *marks)


class Container:
    """Start it before any other thread: it forks."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.runtime = runtimes.choose(spec.options)
        if not spec.system.stack:
            self.runtime.prepare_image()
        self.image = spec.system.image or self.runtime.image_id()
        path = Path(spec.store_path)
        self.store = Store(path, replace(spec.limits, check_team=partial(check_announced, path)))
        spec.folder.mkdir(0o700)
        self.proxy_listener: ProxyListener | None = None
        if spec.network and spec.is_direct:
            (spec.folder / DIRECT_MARK).write_text(spec.network.backend)
        self.volume = Volume(spec, self.store, self.runtime.owner)
        try:
            self.syncer = Syncer(self.store, self.volume, Attribution(self.volume, self.activity))
            self.syncer.push(clean=True)
            peer = self._start_agent()
        except BaseException:
            self.close()
            raise
        pid = struct.unpack("3i", peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
        (spec.folder / PID_FILE).write_text(str(pid))
        # Only then can a command get a private overlay.
        self.can_overlay = self.volume.mode == "fuse" and linux.can_copy_mounts()
        if self.can_overlay:
            self.mount_namespace = os.open(f"/proc/{pid}/ns/mnt", os.O_RDONLY)
        self._proc: str | None = None  # This is its own /proc, unless that is another user's.
        with suppress(OSError):
            self._proc = f"/proc/self/fd/{os.open(f'/proc/{pid}/root/proc', os.O_DIRECTORY)}"
        # In a group shared with the server, another's kill would be counted.
        group = memory.group_of(pid)
        self._memory = group if group != memory.group_of("self") else None
        self.agent = AgentConnection(peer)
        if self.volume.watch:
            self.volume.watch.start_reading()
        if self.proxy_listener:
            self.proxy_listener.start()

    def _start_agent(self) -> socket.socket:
        control = self.spec.folder / "control"
        for package in (inside, primitives):
            sources = Path(package.__path__[0])
            shutil.copytree(sources, control / sources.name, ignore=shutil.ignore_patterns("__py*"))
        (control / seccomp.FILTER).write_bytes(seccomp.compile_filter(self.runtime.has_one_user))
        (control / MEMINFO).write_bytes(memory.meminfo(self.spec.options.memory_bytes, None))
        network = self.spec.network
        for name, text in network.files.items() if network else ():
            (control / name).write_bytes(base64.b64decode(text))
        with closing(socket.socket(socket.AF_UNIX)) as listener:
            with linux.fd_path(control) as short:
                listener.bind(f"{short}/agent.sock")
            listener.listen(1)
            for path in (control, *control.rglob("*")):
                path.chmod(0o777 if path.is_socket() else 0o755)
            self.runtime.start(self.volume, control, self.spec.system.stack, self.spec.is_direct)
            peer = self._accept(listener)
        (control / "agent.sock").unlink()
        peer.settimeout(_START_SECONDS)
        frames.receive(peer, MESSAGE_BYTES, fds := list[int]())
        for fd in fds:
            port = socket.socket(fileno=fd)
            self.proxy_listener = ProxyListener(port, network) if network else None
        hello, _ = frames.receive(peer, MESSAGE_BYTES)
        peer.settimeout(None)
        ours = os.stat(self.volume.view)
        # An engine in another mount namespace would run commands on some other directory.
        if (hello.get("device"), hello.get("inode")) != (ours.st_dev, ours.st_ino):
            message = "The container runtime cannot see the server's mounts in its data folder."
            raise DeskhandError("EUNAVAILABLE", message)
        if self.spec.is_direct:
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
        if self.spec.system.stack:
            message += " If its system files have broken those, reset the container."
        raise DeskhandError("EUNAVAILABLE", message.strip())

    def is_healthy(self) -> bool:
        return self.agent.is_alive and self.volume.is_healthy()

    def show_memory_in_use(self) -> None:
        if self._memory:
            with suppress(OSError), (self.spec.folder / "control" / MEMINFO).open("r+b") as file:
                file.write(memory.meminfo(self.spec.options.memory_bytes, self._memory))

    def oom_kills(self) -> int:
        return cgroups.oom_kills(self._memory) if self._memory else 0

    def is_over_disk_limit(self) -> bool:
        used = self.volume.unenforced_bytes() + self.runtime.unenforced_bytes()
        return used > self.spec.options.disk_bytes

    def chown_to_host(self) -> None:
        """Makes /workspace readable for a server that is not root, where the runtime needs that."""
        if self.runtime.needs_chown and self.agent.is_alive:
            with self.volume.own_writes(lambda mask, _: mask == inotify.ATTRIBUTES):
                self.agent.ask({"op": "chown_to_host"})

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Both ways of pausing end with computerd, so a crash leaves no container frozen."""
        if self.runtime.freezer:
            with cgroups.frozen(self.runtime.freezer):
                yield
            return
        with self.signalled_to_pause():
            yield

    def try_pause(self) -> str | None:
        """Says by what means it paused, if it did."""
        with suppress(OSError), self.paused():
            if (freezer := self.runtime.freezer) is None:
                return "SIGSTOP"
            return "its control group" if cgroups.is_frozen(freezer) else None
        return None

    @contextmanager
    def signalled_to_pause(self) -> Iterator[None]:
        """Unlike the freezer, this spares the helper that reads the system files."""
        self.agent.ask({"op": "pause"})
        try:
            yield
        finally:
            self.agent.send({"op": "resume"})

    def open_files(self) -> list[OpenFile]:
        """The host reads /proc itself where it can, since a process can hide from the agent."""
        if self._proc:
            return open_files.below(self.volume.targets, self._proc)
        request = {"op": "open_files", "tops": self.volume.targets}
        return self.agent.rows(request, "files", _open_file)

    def activity(self, goes_on: bool) -> list[Span]:
        if not self.agent.is_alive:
            return []
        return self.agent.rows({"op": "activity", "goes_on": goes_on}, "spans", _span)

    def halt(self) -> None:
        """Ends every process, and leaves the files to be read."""
        try:
            self.runtime.stop()
        except DeskhandError as error:
            log.warning("%s", error)

    def close(self) -> None:
        self.halt()
        self.volume.close()
        if hasattr(self, "syncer"):
            self.syncer.tracker.close()
        self.store.close()
