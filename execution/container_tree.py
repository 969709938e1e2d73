"""A container's own files, read and written through a helper process inside it.

The helper resolves every path, so none can lead to the host. Nothing that it says is trusted.
"""

import errno
import os
import stat
import time
from collections.abc import Callable, Iterator
from typing import Any

from computerd import client
from primitives import frames, paths
from primitives.errors import DeskhandError
from workspaces.store import Entry, Limits, Tree
from workspaces.store.nodes import DIRECTORY, FILE, SYMLINK, Node, storable_time
from workspaces.store.tree import Resolved

_PIECE_BYTES = 1 << 20
_MESSAGE_BYTES = 8 << 20
_ANSWER_SECONDS = 30
_KINDS = {stat.S_IFDIR: DIRECTORY, stat.S_IFLNK: SYMLINK}
_NOT_WALKED = (b"/proc", b"/sys", b"/dev", paths.MOUNT)
_CODES = "ENOENT ENOTDIR EISDIR ENOTEMPTY EEXIST ELOOP EACCES EROFS ENOSPC ENAMETOOLONG EBUSY"


class ContainerTree(Tree):
    """Its paths start with a slash. An inode's number only stands for a path that it has seen."""

    has_chunks = False

    def __init__(self, connection: client.Connection, limits: Limits, seconds: float) -> None:
        self.limits = limits
        self._connection, self._deadline = connection, time.monotonic() + seconds
        self._seen: list[Entry] = []
        self._is_walking = False
        connection.socket.settimeout(_ANSWER_SECONDS)

    def close(self) -> None:
        self._connection.close()

    def _ask(self, op: str, about: bytes, data: bytes = b"", **fields: Any) -> tuple[Any, bytes]:
        shown = paths.absolute(about)
        if time.monotonic() > self._deadline:
            raise DeskhandError("ETIMEDOUT", f"{shown} takes too long. Use a command.", about)
        try:
            frames.send(self._connection.socket, {"op": op, **fields}, data)
            reply, data = frames.receive(self._connection.socket, _MESSAGE_BYTES)
        except OSError as error:
            message = f"The container stopped, or did not answer, at {shown}."
            raise DeskhandError("EUNAVAILABLE", message) from error
        if name := str(reply.get("error", "")):
            number = getattr(errno, name, None) if name in errno.errorcode.values() else None
            why = "Not a regular file" if name == "EINVAL" else os.strerror(number or errno.EIO)
            code = name if name in _CODES.split() else "EACCES" if name == "EPERM" else "EINVAL"
            raise DeskhandError(code, f"{shown} in the container: {why}.", about)
        return reply, data

    def _node(self, path: bytes, described: Any) -> Node:
        match described:
            case [int(mode), int(mtime_ns), int(size), str(target)]:
                kind, time_ns = (
                    _KINDS.get(stat.S_IFMT(mode & 0xFFFF), FILE),
                    storable_time(mtime_ns),
                )
                node = Node(len(self._seen), kind, mode & 0o7777, time_ns, size, _raw(target), 1)
                self._seen.append(Entry(path, node))
                return node
        raise _garbled()

    def node(self, ino: int) -> Node:
        return self._seen[ino].node

    def child(self, directory: int, name: bytes) -> Node | None:
        return self.resolve(paths.join(self._seen[directory].path, name), follow=False).node

    def parents(self, ino: int) -> list[tuple[int, bytes]]:
        return []

    def resolve(self, path: bytes, *, follow: bool = True) -> Resolved:
        match self._ask("resolve", path, path=paths.text(path), follow=follow)[0]:
            case {"path": str(real), "node": described} if real.startswith("/"):
                return Resolved(_raw(real), described and self._node(_raw(real), described))
        raise _garbled()

    def children(self, directory: int, start: bytes = b"") -> Iterator[tuple[bytes, Node]]:
        path = self._seen[directory].path
        following: Any = paths.text(start)
        while isinstance(following, str):
            try:
                reply, _ = self._ask("list", path, path=paths.absolute(path), start=following)
            except DeskhandError as error:
                if self._is_skipped(error):
                    return
                raise
            for row in reply["entries"] if isinstance(reply.get("entries"), list) else [None]:
                match row:
                    case [str(name), *described]:
                        yield _raw(name), self._node(paths.join(path, _raw(name)), described)
                    case _:
                        raise _garbled()
            following = reply.get("next")

    def walk(
        self, top: Entry, start: bytes = b"", skip: Callable[[bytes], bool] | None = None
    ) -> Iterator[Entry]:
        """It leaves out the kernel's files and the workspace, unless it starts inside them."""

        def is_left_out(path: bytes) -> bool:
            return b"/" + path.lstrip(b"/") in _NOT_WALKED or bool(skip and skip(path))

        self._is_walking = True
        return super().walk(top, start, is_left_out)

    def _is_skipped(self, error: DeskhandError) -> bool:
        """A search passes over what it cannot read, as grep does."""
        return self._is_walking and error.code not in ("EUNAVAILABLE", "ETIMEDOUT")

    def read(self, node: Node, start: int = 0, end: int | None = None) -> Iterator[bytes]:
        """The size is no guide, since files in /proc claim to be empty."""
        path = self._seen[node.ino].path
        while size := _PIECE_BYTES if end is None else max(min(_PIECE_BYTES, end - start), 0):
            self.limits.check_file(start, path)
            try:
                _, data = self._ask(
                    "read", path, path=paths.absolute(path), offset=start, size=size
                )
            except DeskhandError as error:
                if self._is_skipped(error):
                    return
                raise
            if not data:
                return
            start += len(data)
            yield data

    def create(self, path: bytes) -> None:
        """Starts a file, which takes the place of any old one only at `replace`."""
        self._ask("create", path, path=paths.text(path))

    def write(self, path: bytes, data: bytes) -> None:
        for start in range(0, len(data), _PIECE_BYTES):
            self._ask("write", path, data[start : start + _PIECE_BYTES])

    def replace(self, path: bytes, mode: int | None = None) -> Entry:
        reply, _ = self._ask("replace", path, path=paths.text(path), mode=mode)
        return Entry(path, self._node(path, reply.get("node")))

    def delete(self, path: bytes, recursive: bool) -> None:
        self._ask("delete", path, path=paths.text(path), recursive=recursive)


def _raw(text: str) -> bytes:
    try:
        return paths.raw(text)
    except UnicodeEncodeError:
        raise _garbled() from None


def _garbled() -> DeskhandError:
    return DeskhandError("EUNAVAILABLE", "The container's answer makes no sense.")
