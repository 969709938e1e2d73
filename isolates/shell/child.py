"""The shell's process, from the fork to its one script's end."""

import asyncio
import socket
from typing import NoReturn

from isolates import confine
from isolates.limits import MIB, PIECE_BYTES
from isolates.shell import attempt
from isolates.shell.interpreter import Interpreter
from isolates.shell.link import Files, Link
from isolates.shell.process import Context, nothing
from isolates.shell.rewrites import prelude
from primitives import frames

ENVIRONMENT = {"HOME": "/tmp", "LANG": "C.UTF-8", "PATH": "/usr/bin:/bin"}
_RESERVED_BYTES = 256 * MIB  # Thread stacks count against the kernel's limit, used or not.
_HOME = "/workspace"
_WARM_UP = 'echo "$PWD" | grep -v workspace || :'  # It leaves no trace and makes no host call.


def main(memory_bytes: int) -> None:
    confine.limit_process(memory_bytes + _RESERVED_BYTES)
    asyncio.run(_serve(socket.socket(fileno=0)))


async def _serve(peer: socket.socket) -> NoReturn:
    link = Link(peer)
    interpreter = Interpreter(link)

    async def write(stream: int, data: bytes) -> None:
        if stream == 2 and link.is_attempt:
            link.abort(attempt.error_message(data))
        for at in range(0, len(data), PIECE_BYTES):
            link.tell("output", stream, data=data[at : at + PIECE_BYTES])
        if stream == 2 and b": command not found" in data and data.endswith(b"\n"):
            hint = f"deskhand: The shell has few programs. {link.advice}\n"
            link.tell("output", 2, data=hint.encode())

    # The warm-up starts bashkit's threads and touches its pages while nobody is waiting.
    ready = interpreter.build(_HOME, ENVIRONMENT, 1)
    idle = Context(Files(link, _HOME), ENVIRONMENT, nothing, write)
    await interpreter.execute(idle, interpreter.prepare(_WARM_UP), b"", bash=ready)
    confine.limit_calls("shell")
    peer.sendall(frames.encode({}))

    request, stdin = frames.receive(peer)
    source, cwd = request["source"], request["cwd"]
    context = Context(Files(link, cwd), ENVIRONMENT | request["env"], nothing, write)
    link.is_attempt = request.get("is_attempt", False)
    link.advice = request.get("advice") or link.advice
    try:
        source = attempt.with_guards(source) if link.is_attempt else source
        # The clock of a shell starts when it is built.
        bash = ready if cwd == _HOME and not request["env"] and "SECONDS" not in source else None
        prepared = prelude() + interpreter.prepare(source, bool(stdin))
        status = await interpreter.execute(context, prepared, stdin, bash=bash)
        interpreter.file_system.flush()
    except Exception as error:
        link.abort(error)
    link.exit(status)
