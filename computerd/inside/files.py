"""Serves the container's files to the host, from a process of its own.

Every path is resolved here, inside the container, so no link can lead to the host. A
file that blocks holds up only this process.
"""

from __future__ import annotations

import errno
import os
import re
import shutil
import socket
import stat
from contextlib import suppress
from typing import Any, BinaryIO

from primitives import frames

_NAMES_AT_ONCE = 1000
_OF_A_PROCESS = re.compile(r"/proc/\d+(/|$)")


def _described(path: str) -> list[Any]:
    seen = os.lstat(path)
    target = os.readlink(path) if stat.S_ISLNK(seen.st_mode) else ""
    return [seen.st_mode, seen.st_mtime_ns, seen.st_size, target]


class Server:
    def __init__(self, hides_processes: bool) -> None:
        self._hides_processes = hides_processes
        self._reading: tuple[str, BinaryIO] | None = None
        self._listed: tuple[str, list[str]] = "", []
        self._writing: BinaryIO | None = None

    def serve(self, host: socket.socket) -> None:
        try:
            while True:
                request, payload = frames.receive(host)
                try:
                    reply, data = getattr(self, "_on_" + request.pop("op"))(payload, **request)
                except OSError as error:
                    reply, data = {"error": errno.errorcode.get(error.errno or 0, "EIO")}, b""
                frames.send(host, reply, data)
        finally:
            if self._writing:
                os.unlink(self._writing.name)

    def _require_visible(self, real_path: str) -> None:
        if self._hides_processes and _OF_A_PROCESS.match(real_path):
            raise OSError(errno.EACCES, real_path)

    def _on_resolve(self, _: bytes, path: str, follow: bool) -> Any:
        above, name = os.path.split(path.rstrip("/") or "/")
        is_followed = follow or name in ("", ".", "..")
        real = (
            os.path.realpath(path) if is_followed else os.path.join(os.path.realpath(above), name)
        )
        self._require_visible(real)
        with suppress(FileNotFoundError):
            (os.stat if follow else os.lstat)(path)  # This finds a loop of links.
            return {"path": real, "node": _described(real)}, b""
        return {"path": real, "node": None}, b""

    def _on_list(self, _: bytes, path: str, start: str) -> Any:
        self._require_visible(os.path.realpath(path))
        if not start or self._listed[0] != path:
            self._listed = path, sorted(os.listdir(path), key=os.fsencode)
        first = os.fsencode(start)
        names = [name for name in self._listed[1] if os.fsencode(name) >= first]
        entries = []
        for name in names[:_NAMES_AT_ONCE]:
            with suppress(OSError):
                entries.append([name, *_described(os.path.join(path, name))])
        return {"entries": entries, "next": next(iter(names[_NAMES_AT_ONCE:]), None)}, b""

    def _on_read(self, _: bytes, path: str, offset: int, size: int) -> Any:
        if not self._reading or self._reading[0] != path:
            if not stat.S_ISREG(os.stat(path).st_mode):  # Opening a device may have effects.
                raise OSError(errno.EINVAL, path)
            file = open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", 0)  # noqa: SIM115
            self._require_visible(os.readlink(f"/proc/self/fd/{file.fileno()}"))
            self._reading = path, file
        return {}, os.pread(self._reading[1].fileno(), size, offset)

    def _on_create(self, _: bytes, path: str) -> Any:
        """The data goes to a new file, so that the old one is whole until `replace`."""
        above = os.path.dirname(path)
        os.makedirs(above, exist_ok=True)
        self._writing = open(f"{above}/.deskhand-{os.urandom(8).hex()}", "xb")  # noqa: SIM115
        return {}, b""

    def _on_write(self, data: bytes) -> Any:
        assert self._writing
        self._writing.write(data)
        return {}, b""

    def _on_replace(self, _: bytes, path: str, mode: int | None) -> Any:
        assert self._writing
        self._writing.flush()
        made = self._writing.name
        with suppress(FileNotFoundError):
            old = os.stat(path)
            os.chown(made, old.st_uid, old.st_gid)
            os.chmod(made, stat.S_IMODE(old.st_mode))
        if mode is not None:
            os.chmod(made, mode)
        try:
            os.replace(made, path)
        except OSError as error:
            if error.errno != errno.EBUSY:
                raise
            shutil.copyfile(made, path)  # Docker mounts files such as /etc/hosts one by one.
            os.unlink(made)
        self._writing = None
        return {"node": _described(path)}, b""

    def _on_delete(self, _: bytes, path: str, recursive: bool) -> Any:
        if not stat.S_ISDIR(os.lstat(path).st_mode):
            os.unlink(path)
        else:
            (shutil.rmtree if recursive else os.rmdir)(path)
        return {}, b""
