"""The process that serves a container's FUSE mounts, with a thread for each.

It is apart from computerd, which writes through those mounts: a process that waits on a mount that
it serves cannot be killed.
"""

import gc
import os
import signal
import socket
import threading
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from computerd import linux
from computerd.files.fuse_server import Server
from primitives import frames
from telemetry import logs
from workspaces.store import RevisionTree, Store


class Process:
    """It forks, so no other thread may run, and no store may be open."""

    def __init__(self) -> None:
        self._link, theirs = socket.socketpair()
        with theirs:
            self._pid = linux.fork(_main, theirs)
        self._lock = threading.Lock()

    def _ask(self, request: dict[str, Any], fd: int | None = None) -> dict[str, Any]:
        with self._lock:
            frames.send(self._link, request, fd=fd)
            return frames.receive(self._link)[0]

    def mount(self, mountpoint: Path, owner: int, probe: str) -> int:
        """Returns the mount's number. It can be neither listed nor read until `attach`."""
        with open("/dev/fuse", "r+b", 0) as device:
            flags = linux.MS_RDONLY | linux.MS_NOSUID | linux.MS_NODEV
            ids = f"user_id={os.getuid()},group_id={os.getgid()}"
            options = f"fd={device.fileno()},rootmode=40000,{ids}"
            linux.mount("deskhand", mountpoint, "fuse.deskhand", flags, options)
            return int(self._ask({"owner": owner, "probe": probe}, device.fileno())["mount"])

    def attach(self, mount: int, tree: RevisionTree) -> None:
        """The caller keeps the revision pinned."""
        self._ask({"mount": mount, "store": str(tree.db.path), "revision": tree.number})

    def is_alive(self) -> bool:
        return os.waitid(os.P_PID, self._pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None

    def close(self) -> None:
        os.kill(self._pid, signal.SIGKILL)
        os.waitpid(self._pid, 0)
        self._link.close()


def _open_tree(opened: ExitStack, store: str, revision: int) -> RevisionTree:
    return opened.enter_context(closing(Store(Path(store)))).tree(revision)


def _main(link: socket.socket) -> None:
    linux.die_with_parent()  # If the parent is gone already, the link says so.
    linux.name_process("fuse")
    logs.adopt("fuse")
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    gc.freeze()  # The parent's files are closed here, so their objects must never be collected.
    os.closerange(3, link.fileno())
    os.closerange(link.fileno() + 1, os.sysconf("SC_OPEN_MAX"))
    mounts: dict[int, tuple[Server, ExitStack]] = {}

    def serve(device: int) -> None:
        try:
            mounts[device][0].serve()
        finally:  # Closing the device fails whatever waits on the mount.
            mounts.pop(device)[1].close()
            os.close(device)

    with suppress(ConnectionError):
        while True:
            request, _ = frames.receive(link, fds=(fds := list[int]()))
            for device in fds:
                server = Server(device, request["owner"], request["probe"].encode())
                mounts[device] = server, ExitStack()
                threading.Thread(target=serve, args=(device,), daemon=True).start()
            if not fds:
                server, opened = mounts[device := request["mount"]]
                server.attach(partial(_open_tree, opened, request["store"], request["revision"]))
            frames.send(link, {"mount": device})
