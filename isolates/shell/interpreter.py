"""Runs scripts in bashkit, with our commands in place of its own."""

import itertools
import posixpath
import re
import shlex
from contextlib import nullcontext
from typing import Any

import bashkit

from isolates.limits import SHELL_OUTPUT_BYTES
from isolates.shell import (
    allowlist,
    attempt,
    codec,
    guards,
    programs,
    rewrites,
    rounding,
    syntax,
    unsupported_syntax,
)
from isolates.shell.commands import COMMANDS
from isolates.shell.errors import Failure, Unsupported
from isolates.shell.file_system import INPUTS, FileSystem, too_much_output
from isolates.shell.file_system_abi import FileSystemAbi
from isolates.shell.link import Files, Link
from isolates.shell.process import Context, Process, ScriptRun
from isolates.shell.stdin import may_be_read

_PIPE = re.compile(r"/dev/fd/[0-9]{2,}")
_INTERNAL = re.compile(r"__(?:[0-9]+|[a-z]|merged|status|zero|source)")  # `set -a` exports them.
_UNSET = re.compile(r"bash: line \d+: (\w+): (?:(unbound variable)|.*)\n\Z")
_MAX_DEPTH = 16
_BROKEN_PIPE = 141
_OVERRIDDEN = (COMMANDS.keys() | programs.UNTRUSTED) - {"bash", "sh"}  # `rewrites` redirects those.


class Interpreter:
    def __init__(self, link: Link) -> None:
        self._link = link
        self.file_system = FileSystem(Files(link), self.prepare)
        self._abi = FileSystemAbi(self.file_system, link.abort)
        self._numbers = itertools.count()

    def prepare(self, source: str, has_stdin: bool = False) -> str:
        prepared = rewrites.Rewriter(source, has_stdin)
        self.file_system.has_dot_dot |= prepared.has_dot_dot
        return prepared.result

    def build(self, cwd: str, env: dict[str, str], depth: int, native: str = "") -> Any:
        """`native` is the one command that stays bashkit's own."""
        bash = bashkit.Bash(
            username="root",
            hostname="deskhand",
            cwd=codec.name_in(cwd),
            env={codec.word_in(name): codec.word_in(value) for name, value in env.items()},
            profile=bashkit.ExecutionProfile.Interactive,  # The host limits time and memory.
        )
        bash.mount("/", bashkit.FileSystem.from_capsule(self._abi.capsule))

        async def enter(call: Any) -> int:
            return await self._enter(call, depth)

        for name in _OVERRIDDEN - {native}:
            bash.add_command(name, enter)
        return bash

    async def _enter(self, call: Any, depth: int) -> int:
        """bashkit calls this to run one of our commands."""
        incoming, outgoing = codec.Outward(), {1: codec.Inward(), 2: codec.Inward()}
        is_merged = "__merged" in call.env
        streams = {1: call.stdout, 2: call.stdout if is_merged else call.stderr}

        async def read() -> bytes:
            while (chunk := await call.stdin.read_chunk()) is not None:
                if data := incoming.feed(chunk):
                    return data
            return incoming.feed(b"", last=True)

        async def write(stream: int, data: bytes, last: bool = False) -> None:
            if stream == 2 and data and self._link.is_attempt:
                raise attempt.error_message(data)
            if data := outgoing[stream].feed(data, last=last):
                await streams[stream].write(data)

        try:
            env = {codec.word_out(name): codec.word_out(value) for name, value in call.env.items()}
            env = {name: value for name, value in env.items() if not _INTERNAL.fullmatch(name)}
            files = Files(self._link, posixpath.normpath(codec.word_out(call.cwd)))
            context = Context(files, env, read, write, call.fs, depth, is_merged)
            status = await self.spawn(context, [call.name, *map(codec.word_out, call.argv)])
            for stream in streams:
                await write(stream, b"", last=True)
        except BrokenPipeError:
            return _BROKEN_PIPE
        except Exception as error:
            self._link.abort(error)
        return status

    async def spawn(self, context: Context, argv: list[str]) -> int:
        """Runs a program as execvp does, which finds no function and no special builtin."""
        name = argv[0].removeprefix("/usr").removeprefix("/bin/") if argv[0][:1] == "/" else argv[0]
        if not programs.exists(name):
            name, argv = "__script", ["", *argv]
        if name == "echo" and not any(word.startswith("-") for word in argv[1:2]):
            await context.write(1, codec.raw(" ".join(argv[1:]) + "\n"))  # xargs does this often.
            return 0
        if name not in COMMANDS:
            if name not in programs.BUILTINS:
                self._link.refuse(Unsupported(f"`{name}`"), 127)
            if name == "printf":
                rounding.check_printf(argv[1:])
            return await self.run_builtin(context, [name, *argv[1:]], False)
        usage = COMMANDS[name]
        process = Process(self, context, usage.parse(name, argv[1:]), usage.error_status)
        status, changes_files = None, False
        if self._link.is_attempt and not name.startswith("__"):
            changes_files = allowlist.changes_files(allowlist.arguments(name, argv[1:]))
        try:
            with attempt.in_one_directory(context.files) if changes_files else nullcontext():
                status = await usage.run(process)
        except Failure as failure:
            process.fail(failure)
        await process.drain()
        return process.status if status is None else status

    async def run_script(self, context: Context, script: ScriptRun) -> int:
        """Runs a script in a new shell. bashkit's own `bash -c` would lose `exec >FILE`."""
        source, argv, options, is_file, is_sh = script
        if is_sh:
            unsupported_syntax.check_sh(source)
        stdin = await _read_all(context) if may_be_read(syntax.parse(source)) else b""
        body = self.prepare(source, bool(stdin))
        if context.is_merged and "exec" not in source:
            body = f"{{ :; {body}\n}} 2>&1"  # Its two sinks keep no order between them.
        settings = shlex.join(["set", *options, "--", *map(codec.word_in, argv[1:])])
        prelude = rewrites.prelude(argv[0], is_file) + guards.ECHO_OF_SH * is_sh
        return await self.execute(context, f"{prelude}{settings}; {body}", stdin, is_file=is_file)

    async def run_builtin(self, context: Context, argv: list[str], reads_stdin: bool) -> int:
        stdin = await _read_all(context) if reads_stdin else b""
        words, input_paths = [], []
        for word in argv:
            if context.pipes and _PIPE.fullmatch(word):  # Only the shell that made it has it.
                input_paths.append(self._add_input(bytes(context.pipes.read_file(word))))
                word = input_paths[-1]
            words.append(codec.word_in(word))
        try:
            return await self.execute(context, shlex.join(words), stdin, native=argv[0])
        finally:
            for path in input_paths:
                del self.file_system.inputs[path]

    def _add_input(self, content: bytes) -> str:
        self.file_system.inputs[path := f"{INPUTS}{next(self._numbers)}"] = content
        return path

    async def execute(
        self,
        context: Context,
        source: str,
        stdin: bytes,
        native: str = "",
        bash: Any = None,
        is_file: bool = False,
    ) -> int:
        if context.depth >= _MAX_DEPTH:
            raise Unsupported(f"room for more than {_MAX_DEPTH} shells inside each other")
        bash = bash or self.build(context.files.cwd, context.env, context.depth + 1, native)
        path = self._add_input(codec.inward(stdin))
        if stdin:
            source = f"exec <{path}; {source}"
        sinks = {stream: _Sink(context, stream, self._link) for stream in (1, 2)}
        try:
            result = await bash.execute(source, stdout=sinks[1].write, stderr=sinks[2].write)
        finally:
            del self.file_system.inputs[path]
        for sink in sinks.values():
            await sink.close()
        if result.error:
            raise Unsupported(f"the means to finish this script ({result.error[:200]})")
        if result.exit_code == 1 and not is_file and (name := _unset_name(source, sinks[2].last)):
            self._link.refuse(Unsupported(f"bash's exit status for the unset ${name}"), 127)
        return int(result.exit_code)


class _Sink:
    def __init__(self, context: Context, stream: int, link: Link) -> None:
        self._context = context
        self._stream = stream
        self._link = link
        self._codec = codec.Outward()
        self.last = b""
        self._size = 0
        self._is_broken = False

    async def write(self, data: bytes) -> None:
        self._size += len(data)
        self.last = data[-1000:]
        try:
            if not self._is_broken:
                await self._context.write(self._stream, self._codec.feed(data))
            if self._size >= SHELL_OUTPUT_BYTES:
                raise too_much_output()
        except BrokenPipeError:
            self._is_broken = True
        except Exception as error:
            self._link.abort(error)

    async def close(self) -> None:
        if self._is_broken:
            raise BrokenPipeError
        if rest := self._codec.feed(b"", last=True):
            await self._context.write(self._stream, rest)


def _unset_name(source: str, last_error: bytes) -> str:
    """An unset variable ends `bash -c` with 127, unless it is in a subshell or under `set -e`."""
    found = _UNSET.search(codec.text(last_error))
    if not found or {*re.findall(r"\bset (?:-\w+ )*?([-+])(?:\w*e|o errexit)", source)} == {"-"}:
        return ""
    return found[1] if found[2] or re.search(rf"\$\{{{found[1]}:?\?", source) else ""


async def _read_all(context: Context) -> bytes:
    data = bytearray()
    while chunk := await context.read():
        data += chunk
    return bytes(data)
