"""The shell's end of its socket, and the workspace's files as seen through it."""

import marshal
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn

from isolates.files import HELD, OUTSIDE, PAGE
from isolates.limits import PIECE_BYTES
from isolates.shell.errors import FileError, Unsupported
from primitives import frames
from workspaces.store.nodes import DIRECTORY, FILE, SYMLINK

DEVICE = 4
Inode = tuple[int, int, int, int, int, bytes]  # These are the first six fields of a store's Node.
_BATCH, _BATCH_CHARACTERS = 500, 100_000
_DIRECTORY_BYTES = 4096  # `[ -s ]` and `ls -l` see this size on a disk.


class Link:
    """The link has a lock because bashkit calls it from threads of its own."""

    def __init__(self, peer: socket.socket) -> None:
        self.is_attempt = False  # `auto` is trying the script, and has a container to fall back on.
        self.advice = 'Use "backend": "container".'
        self._peer = peer
        self._lock = threading.RLock()

    def tell(self, name: str, *arguments: Any, data: bytes = b"") -> None:
        with self._lock:
            self._peer.sendall(frames.encode({"call": name, "args": arguments}, data))

    def ask(self, name: str, *arguments: Any, data: bytes = b"") -> tuple[dict[str, Any], bytes]:
        with self._lock:
            self.tell(name, *arguments, data=data)
            return frames.receive(self._peer)

    def exit(self, status: int, code: str = "", message: str = "") -> NoReturn:
        with suppress(OSError):
            if message:
                self.tell("output", 2, data=f"deskhand: {message}\n".encode(errors="replace"))
            self.tell("exit", status, code, message)
            with self._lock:
                self._peer.recv(1)  # The host ends this process, when it has time.
        os._exit(0)

    def refuse(self, error: Unsupported, status: int = 126) -> NoReturn:
        if self.is_attempt:
            self.exit(status, "ENOTSUP", f"the shell lacks {error}")
        self.exit(status, "ENOTSUP", f"The shell lacks {error}. {self.advice}")

    def abort(self, error: BaseException) -> NoReturn:
        """Ends the execution for an error that escaped a command or a file call."""
        if isinstance(error, MemoryError):
            self.exit(137, "ENOMEM")
        if not isinstance(error, Unsupported):
            error = Unsupported(f"a way to handle this input ({type(error).__name__}: {error})")
        self.refuse(error)


class Stat(NamedTuple):
    kind: int
    mode: int
    mtime_ns: int
    size: int
    links: int
    ino: int

    @classmethod
    def of(cls, fields: list[int]) -> "Stat":
        if fields[0] == DIRECTORY:
            fields[3] = _DIRECTORY_BYTES
        return cls._make(fields)

    @property
    def is_file(self) -> bool:
        return self.kind == FILE

    @property
    def is_dir(self) -> bool:
        return self.kind == DIRECTORY

    @property
    def is_link(self) -> bool:
        return self.kind == SYMLINK


class Files:
    """Paths are relative to `cwd`. The host resolves links and `..`, as a kernel would."""

    def __init__(self, link: Link, cwd: str = "/") -> None:
        self.link = link
        self.cwd = cwd

    def absolute(self, path: str) -> str:
        if not path:
            raise FileError("ENOENT", "''")
        if len(path) > 8192:
            raise FileError("ENAMETOOLONG", path[:100])
        return path if path.startswith("/") else f"{self.cwd.rstrip('/')}/{path}"

    def _ask(self, path: str, name: str, *arguments: Any, data: bytes = b"") -> tuple[Any, bytes]:
        reply, data = self.link.ask(name, *arguments, data=data)
        if "code" not in reply:
            return reply["value"], data
        if reply["code"] == OUTSIDE:
            raise Unsupported(f"{path}, since it sees only /workspace and an empty /tmp")
        if reply["code"] == HELD:
            raise Unsupported(f"a way to use {path} inside a block whose output goes to it")
        # A command may take an error for a missing file, or carry on in another way than GNU's.
        if self.link.is_attempt and reply["code"] != "ENOENT" and name != "realpath":
            raise Unsupported(f"the real outcome of an error ({reply['message'][:120]})")
        if reply["code"] in ("EDQUOT", "EFBIG"):
            self.link.tell("output", 2, data=f"deskhand: {reply['message']}\n".encode())
        raise FileError(reply["code"], path)

    def call(self, name: str, path: str, *arguments: Any, data: bytes = b"") -> Any:
        return self._ask(path, name, self.absolute(path), *arguments, data=data)[0]

    def call_on_two(self, name: str, source: str, path: str, *arguments: Any) -> None:
        self._ask(path, name, self.absolute(source), self.absolute(path), *arguments)

    def remove(self, path: str, stat: Stat, recursive: bool = False) -> None:
        if stat.is_dir:
            self.call("rmdir", path, recursive)
        else:
            self.call("unlink", path)

    def symlink(self, target: str, path: str) -> None:
        self._ask(path, "symlink", target[:8192], self.absolute(path))

    def stat(self, path: str, follow: bool = True) -> Stat:
        if path == "/dev/null":
            return Stat(DEVICE, 0o666, 0, 0, 1, 0)
        return Stat.of(self.call("stat", path, follow))

    def try_stat(self, path: str, follow: bool = True) -> Stat | None:
        try:
            return self.stat(path, follow)
        except FileError:
            return None

    def is_dir(self, path: str, follow: bool = True) -> bool:
        return bool((found := self.try_stat(path, follow)) and found.is_dir)

    def scan(self, path: str) -> list[tuple[str, Stat]]:
        """Returns a directory's entries in byte order."""
        found: list[tuple[str, Stat]] = []
        while True:
            page = self.call("scan", path, found[-1][0] if found else "")
            found += [(row[0], Stat.of(row[1:])) for row in page]
            if len(page) < PAGE:
                return found

    def scan_many(self, directories: list[str]) -> dict[str, dict[str, Inode]]:
        """Lists many directories below `cwd` in few calls. A path that is not a directory, or lies
        behind a link, is listed as empty."""
        found: dict[str, dict[str, Inode]] = {directory: {} for directory in directories}
        done, after = 0, ""
        while batch := directories[done : done + _BATCH]:
            while len(batch) > 1 and sum(map(len, batch)) > _BATCH_CHARACTERS:
                del batch[len(batch) // 2 :]
            is_cut, data = self._ask(self.cwd, "scan_many", self.cwd, batch, after)
            listings = marshal.loads(data)
            for directory, listing in zip(batch, listings, strict=False):
                found[directory] |= listing
            done += len(listings) - is_cut
            after = next(reversed(listings[-1])) if is_cut else ""
        return found

    def pieces(self, path: str, start: int = 0) -> Iterator[bytes]:
        while True:
            size, piece = self._ask(path, "read", self.absolute(path), start)
            if piece:
                yield piece
            if (start := start + len(piece)) >= size:
                return

    def read(self, path: str) -> bytes:
        return b"".join(self.pieces(path))

    def read_small(self, directory: str, names: list[str]) -> Iterator[bytes | None]:
        """Reads many files in few calls. It yields None for a file that must be read by itself."""
        done = 0
        while done < len(names):
            batch = names[done : done + _BATCH]
            sizes, data = self._ask(directory, "read_small", self.absolute(directory), batch)
            done, at = done + len(sizes), 0
            for size in sizes:
                yield None if size < 0 else data[at : at + size]
                at += max(size, 0)

    def containing(self, top: str, literal: bytes, ignore_case: bool) -> Iterator[str]:
        """Yields every file below `top` that contains the literal, and some that do not."""
        after = ""
        while True:
            *found, after = self.call("containing", top, after, ignore_case, data=literal)
            yield from found
            if not after:
                return

    def write(self, path: str, data: bytes = b"", mode: int = 0o644, new: bool = False) -> None:
        self.call("write", path, mode, new, data=data[:PIECE_BYTES])
        self.append(path, data[PIECE_BYTES:])

    def replace(self, path: str, data: bytes, mode: int) -> None:
        """Follows no link at the end of the path, and never leaves half a file there."""
        if len(data) <= PIECE_BYTES:
            self.call("replace", path, mode, data=data)
            return
        partial = f"{os.path.dirname(self.absolute(path))}/tmp_{os.urandom(8).hex()}"
        self.write(partial, data, mode, new=True)
        self.call_on_two("rename", partial, path)

    def append(self, path: str, data: bytes) -> None:
        for at in range(0, len(data), PIECE_BYTES):
            self.call("append", path, data=data[at : at + PIECE_BYTES])

    def make_directories(self, path: str) -> list[str]:
        """Returns the directories that it made."""
        made = []
        names = path.split("/")
        for count in range(1, len(names) + 1):
            step = "/".join(names[:count])
            if names[count - 1] and not self.is_dir(step):
                self.call("mkdir", step, 0o755)
                made.append(step)
        return made
