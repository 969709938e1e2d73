"""Starts containers, and keeps spares so that a start need not wait for one.

A spare is a computerd whose container runs, with a /workspace that shows nothing yet. One workspace
claims it, once. It ends if its link to this process closes first.
"""

import json
import os
import secrets
import socket
import subprocess
import sys
import threading
from collections import deque
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from computerd import client
from computerd.container import remove_leftovers
from computerd.runtimes import RUNTIMES
from computerd.spec import Options, Shape, Spec
from primitives import frames
from primitives.errors import DeskhandError
from telemetry import logs
from workspaces.store import locks

SPARES = "spares"  # This folder lies beside those of the containers.
_MOST_SHAPES = 3
_PASSED_ON = (
    "PATH",
    "HOME",
    "LANG",
    "PYTHONPATH",
    "LD_LIBRARY_PATH",
    "TMPDIR",
    "XDG_RUNTIME_DIR",  # These two lead to the user's systemd, which gives a control group.
    "DBUS_SESSION_BUS_ADDRESS",
    logs.FORMAT_VARIABLE,
)


def _start_fork_server(options: Options) -> socket.socket:
    ours, theirs = socket.socketpair()
    module = ["-m", "computerd.forkserver", json.dumps(asdict(options))]
    with theirs:
        process = subprocess.Popen(
            [*RUNTIMES[options.runtime].launcher(), sys.executable, "-P", *module],
            env={k: v for k, v in os.environ.items() if k in _PASSED_ON or k.startswith("DOCKER_")},
            cwd="/",
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        )
    threading.Thread(target=process.wait, daemon=True).start()
    return ours


def _claim(link: socket.socket, spec: Spec) -> dict[str, Any]:
    with link:
        with suppress(ConnectionError):  # If its container did not start, it has said why.
            frames.send(link, asdict(spec))
        try:
            answer, _ = frames.receive(link)
        except ConnectionError as error:
            message = "The container did not start; see the server's log."
            raise DeskhandError("EUNAVAILABLE", message) from error
    if "error" in answer:
        raise client.error_of(answer["error"])
    return answer


def _was_killed(link: socket.socket) -> bool:
    """One that could not start has left its error to be read, and is not tried again and again."""
    try:
        return not link.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
    except OSError as error:
        return isinstance(error, ConnectionError)


class Pool:
    def __init__(self, folder: Path, spares: int = 0) -> None:
        """`folder` has the containers' folders. It keeps so many spares of each recent shape."""
        self._folder, self._count = folder / SPARES, spares
        self._spares: dict[Shape, deque[socket.socket]] = {}
        self._fork_servers: dict[str, socket.socket] = {}
        self._lock = threading.RLock()

    def _fork(self, shape: Shape, folder: Path) -> socket.socket:
        """Returns the link to a new computerd, without waiting for it."""
        ours, theirs = socket.socketpair()
        frames.send(ours, {"shape": asdict(shape), "folder": str(folder)})
        with self._lock, theirs:
            servers, runtime = self._fork_servers, shape.options.runtime
            for _ in range(2):  # The first may have died.
                servers[runtime] = servers.get(runtime) or _start_fork_server(shape.options)
                with suppress(ConnectionError):
                    frames.send(servers[runtime], {}, fd=theirs.fileno())
                    break
                servers.pop(runtime).close()
        return ours

    def start(self, spec: Spec) -> dict[str, Any]:
        """Returns the container's status."""
        with self._lock:
            spares = self._spares.get(spec.shape)
            spare = spares.popleft() if spares else None
        status = None
        if spare:
            with suppress(DeskhandError):  # It may have died, or have an image that is outdated.
                status = _claim(spare, spec)
        status = status or _claim(self._fork(spec.shape, spec.folder), spec)
        self.expect(spec.shape)
        return status

    def expect(self, shape: Shape) -> None:
        """Makes `refill` keep spares of this shape. Layers could put anyone's code in place of the
        agent's Python, and no interface may be up before a policy allows it, so those get none."""
        if shape.stack or shape.is_direct:
            return
        with self._lock:
            self._spares[shape] = self._spares.pop(shape, deque())
            for unused in list(self._spares)[:-_MOST_SHAPES]:
                for link in self._spares.pop(unused):
                    link.close()

    def is_short(self) -> bool:
        """Forgets the spares that were killed."""
        with self._lock:
            for spares in self._spares.values():
                for link in [*filter(_was_killed, spares)]:
                    spares.remove(link)
                    link.close()
            return any(len(spares) < self._count for spares in self._spares.values())

    def refill(self) -> None:
        with self._lock, suppress(OSError):  # The next start says what is wrong.
            self._folder.parent.mkdir(0o700, exist_ok=True)
            self._folder.mkdir(exist_ok=True)
            for shape, spares in self._spares.items():
                while len(spares) < self._count:
                    spares.append(self._fork(shape, self._folder / secrets.token_hex(6)))

    def close(self) -> None:
        with self._lock:
            for links in (*self._spares.values(), self._fork_servers.values()):
                for link in links:
                    link.close()
            self._spares, self._fork_servers = {}, {}


def sweep_spares(folder: Path, *, wait: bool = False) -> None:
    """Clears up after those that have died. `wait` also waits for the others to end."""
    for lock in (folder / SPARES).glob("*.lock"):
        with locks.held(lock, wait=wait) as is_gone:
            if is_gone:
                remove_leftovers(lock.with_suffix(""))
                lock.unlink()
