"""`artifacts` and `assets` in the container. The gateway carries them out, and gives the output."""

from __future__ import annotations

import errno
import json
import os
import stat
import sys
from contextlib import ExitStack, suppress
from typing import IO, Any

from . import home

COMMAND_URL = "http://artifacts.internal/command"


def install(control: str, workspace: str, port: int) -> None:
    """The agent writes the two programs, so any image has them. An image's own are left alone."""
    for name in ("artifacts", "assets"):
        with suppress(OSError):
            os.makedirs("/usr/local/bin", exist_ok=True)
            with open(f"/usr/local/bin/{name}", "x") as file:
                file.write(
                    f"#!{sys.executable} -ISB\nimport sys; sys.path.insert(0, {control!r})\n"
                    f"from inside.sharing import main; main({name!r}, {workspace!r}, {port})\n"
                )
                os.fchmod(file.fileno(), 0o755)


def _ask(port: int, request: list[Any], file: IO[bytes] | None = None) -> Any:
    """The body is one line of JSON, and then the file, whose size ends that line."""
    from http.client import HTTPConnection  # The agent itself starts sooner without it.

    line, size = json.dumps(request).encode() + b"\n", request[-1] if file else 0
    connection = HTTPConnection("127.0.0.1", port)
    connection.request("POST", COMMAND_URL, line, {"Content-Length": str(len(line) + size)})
    with suppress(ConnectionError):  # A refusal comes before the file has been read.
        if file and size and connection.sock.sendfile(file, 0, size) < size:
            return 1, f"{request[0][0]}: The file shrank while it was being read.\n"
    reply = connection.getresponse()
    text = reply.read().decode()
    return json.loads(text) if reply.status == 200 else (1, f"{request[0][0]}: {text}")


def _send(port: int, request: list[Any], path: str, workspace: str) -> Any:
    with ExitStack() as stack:
        try:
            if not f"{os.path.realpath(path)}/".startswith(f"{workspace}/"):
                raise OSError(errno.EACCES, path)
            if stat.S_ISFIFO(os.stat(path).st_mode):  # Opening it would wait for a writer.
                raise OSError(errno.EINVAL, path)
            file = stack.enter_context(open(path, "rb"))
        except OSError as error:
            return _ask(port, [*request, errno.errorcode[error.errno or errno.EIO]])
        return _ask(port, [*request, os.fstat(file.fileno()).st_size], file)


def main(name: str, workspace: str, port: int) -> None:
    try:
        if home.is_entered() and f"{os.getcwd()}/".startswith(f"{home.USER_HOME}/"):
            os.chdir(workspace + os.getcwd()[len(home.USER_HOME) :])
        request = [[name, *sys.argv[1:]], os.getcwd()]
        answer = _ask(port, [*request, None])
        status, text = _send(port, request, answer, workspace) if type(answer) is str else answer
    except OSError as error:
        status, text = 1, f"{name}: {error}\n"
    (sys.stderr if status else sys.stdout).buffer.write(text.encode(errors="surrogateescape"))
    sys.exit(status)
