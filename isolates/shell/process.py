"""One running command: its arguments, its three streams, and its view of the files."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from isolates.shell import allowlist, codec
from isolates.shell.errors import Failure, Unsupported
from isolates.shell.link import Files
from isolates.shell.usage import Args

BLOCK_BYTES = 1 << 16
STDIN = ("-", "/dev/stdin", "/dev/fd/0")
ENDLESS = {"/dev/zero": bytes, "/dev/urandom": os.urandom, "/dev/random": os.urandom}
_OUTPUTS = {"/dev/stdout": 1, "/dev/fd/1": 1, "/dev/stderr": 2, "/dev/fd/2": 2}
DEVICES = {"/dev/null", *STDIN, *ENDLESS, *_OUTPUTS}


async def nothing() -> bytes:
    return b""


class Pipes(Protocol):
    """bashkit keeps the /dev/fd files of a process substitution behind this interface."""

    def read_file(self, path: str) -> bytes: ...
    def append_file(self, path: str, content: bytes) -> None: ...


@dataclass(frozen=True)
class Context:
    """A command inherits this from whatever starts it."""

    files: Files
    env: dict[str, str]
    read: Callable[[], Awaitable[bytes]]  # It returns nothing at the end of stdin.
    write: Callable[[int, bytes], Awaitable[None]]
    pipes: Pipes | None = None
    depth: int = 0  # This counts the shells above the command.
    is_merged: bool = False  # Both streams lead to one place, so their order matters.


class ScriptRun(NamedTuple):
    """A script with these settings runs in a shell of its own."""

    source: str
    argv: list[str]  # It starts with $0.
    options: list[str]
    is_file: bool
    is_sh: bool  # In the container, dash would run it.


class Shell(Protocol):
    def prepare(self, source: str) -> str: ...

    async def spawn(self, context: Context, argv: list[str]) -> int: ...

    async def run_script(self, context: Context, script: ScriptRun) -> int: ...

    async def run_builtin(self, context: Context, argv: list[str], reads_stdin: bool) -> int: ...


class Process:
    def __init__(self, shell: Shell, context: Context, args: Args, error_status: int) -> None:
        self.shell = shell
        self.context = context
        self.files = context.files
        self.args = args
        self.status = 0
        self._trouble = error_status
        self._pending: list[tuple[int, bytearray]] = []

    def write(self, data: bytes, stream: int = 1) -> None:
        """Buffers output until `drain` is called, which also happens as input is read."""
        if self._pending and self._pending[-1][0] == stream:
            self._pending[-1][1].extend(data)
        elif data:
            self._pending.append((stream, bytearray(data)))

    def print(self, line: str, end: str = "\n") -> None:
        self.write(codec.raw(line + end))

    def write_lines(self, lines: list[bytes]) -> None:
        if lines:
            self.write(b"\n".join(lines) + b"\n")

    def warn(self, message: str) -> None:
        self.write(codec.raw(f"{self.args.name}: {message}\n"), 2)

    def fail(self, failure: Failure) -> None:
        self.warn(str(failure))
        self.status = self._trouble if failure.status is None else failure.status

    @contextmanager
    def continue_on_error(self) -> Iterator[None]:
        """An error is reported and counts in the exit status, and the command goes on."""
        try:
            yield
        except Failure as failure:
            self.fail(failure)

    @property
    def is_full(self) -> bool:
        return bool(self._pending) and len(self._pending[-1][1]) >= BLOCK_BYTES

    async def drain(self) -> None:
        pending, self._pending = self._pending, []
        for stream, data in pending:
            await self.context.write(stream, bytes(data))

    @property
    def inputs(self) -> list[str]:
        return self.args.operands or ["-"]

    async def chunks(self, path: str) -> AsyncIterator[bytes]:
        if path in STDIN:
            await self.drain()
            while chunk := await self.context.read():
                yield chunk
                await self.drain()
            return
        for chunk in self._pieces(path):
            yield chunk
            if self.is_full:
                await self.drain()

    def _pieces(self, path: str) -> Iterator[bytes]:
        while path in ENDLESS:
            yield ENDLESS[path](BLOCK_BYTES)
        if path.startswith("/dev/fd/"):
            yield codec.outward(bytes(self._pipes(path).read_file(path)))
        elif path != "/dev/null":
            yield from self.files.pieces(path)

    def _pipes(self, path: str) -> Pipes:
        if self.context.pipes is None or len(path) < len("/dev/fd/10"):
            raise Unsupported(f"{path} here")
        return self.context.pipes

    async def read(self, path: str) -> bytes:
        return b"".join([chunk async for chunk in self.chunks(path)])

    async def blocks(self, path: str, end: bytes = b"\n") -> AsyncIterator[bytes]:
        """Yields blocks of whole lines. Only the last block may lack its line end."""
        held: list[bytes] = []
        async for chunk in self.chunks(path):
            cut = chunk.rfind(end) + 1
            if cut:
                yield b"".join((*held, chunk[:cut]))
                held.clear()
            held.append(chunk[cut:])
        if rest := b"".join(held):
            yield rest

    async def input_blocks(self) -> AsyncIterator[bytes]:
        """Yields the blocks of every input. One that cannot be read is reported and skipped."""
        for path in self.inputs:
            with self.continue_on_error():
                async for block in self.blocks(path):
                    yield block

    async def lines(self, path: str, end: bytes = b"\n") -> list[bytes]:
        """Returns the lines without their ends."""
        blocks = self.blocks(path, end)
        return [line async for block in blocks for line in block.removesuffix(end).split(end)]

    def save(self, path: str, data: bytes = b"", *, append: bool = False) -> None:
        if path in _OUTPUTS:
            self.write(data, _OUTPUTS[path])
        elif path.startswith("/dev/fd/"):
            self._pipes(path).append_file(path, codec.inward(data))
        elif path != "/dev/null" and append:
            self.files.call("append", path)
            self.files.append(path, data)
        elif path != "/dev/null":
            self.files.write(path, data)

    def text(self, data: bytes) -> str:
        """Decodes input for a command that counts characters, which depends on the locale."""
        if not data.isascii():
            env = self.context.env
            locale = env.get("LC_ALL") or env.get("LC_CTYPE") or env.get("LANG") or "C"
            if locale.lower().replace("-", "") != "c.utf8":
                raise Unsupported(f"the locale {locale} for text that is not ASCII")
        text = codec.text(data)
        if self.files.link.is_attempt:
            is_odd = not data.isascii() and allowlist.needs_ascii(self.args)
            if is_odd or b"\0" in data or codec.has_invalid(text):
                raise Unsupported(f"the C library's reading of this text in `{self.args.name}`")
        return text

    def require_utc(self) -> None:
        if (zone := self.context.env.get("TZ", "")) not in ("", "UTC", "UTC0", "Etc/UTC"):
            raise Unsupported(f"the time zone {zone}")
