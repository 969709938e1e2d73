"""exec: a command in a workspace, made to behave like a local one."""

import json
import os
import shlex
import sys
import threading
import uuid
from argparse import ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deskhand.commands.connecting import opened
from deskhand.commands.endings import guarded, uninterrupted
from deskhand.commands.outcomes import TROUBLE, conclude
from deskhand.commands.parsing import Parser, duration
from deskhand.commands.printing import emit, warn
from deskhand.errors import DeskhandError, NotFound, Unreachable, error
from deskhand.records import Result

if TYPE_CHECKING:
    from deskhand import Execution

_MOST_STDIN_BYTES = 128 << 20  # Far over the server's default limit. It stops `yes |`.
_STDIN_PATIENCE_SECONDS = 3
_DESCRIPTION = f"""Run a bash script or a JavaScript module, and show its output as it comes.

Piped stdin is read to its end before the command starts. Ctrl-C kills the command.
The exit code is the command's: 124 after a timeout, 130 after a kill, and {TROUBLE} for
trouble that is not the command's."""


def execute(arguments: list[str]) -> int:
    asked = _read(arguments)
    return guarded(lambda: _run(asked), TROUBLE)


def _read(arguments: list[str]) -> Namespace:
    parser = Parser(
        "exec",
        _DESCRIPTION,
        "project 'make test'",
        "project -- grep -rn 'two words' src",
        "project 'sort > sorted.txt' < names.txt",
        "project --commit never --id trial 'rm -r build'",
        "project --backend javascript --file sum.js --input '[1, 2]'",
        misuse=TROUBLE,
    )
    add = parser.add_argument
    add("source", nargs="*", metavar="SOURCE", help="a script; or after `--`, a command's words")
    add("-f", "--file", help="read the script from a local file, or from stdin with `-`")
    add("--backend", help="auto (the default), shell, javascript, container, or a named one")
    add("--cwd", metavar="PATH", help="a directory in the workspace")
    parser.pairs("--env", "NAME=VALUE", "set a variable")
    add("--timeout", type=duration, metavar="TIME", help="such as 90, 5m or 2h")
    add("--commit", choices=("always", "on_success", "never"), help="when changes are kept")
    add("--input", type=_json, metavar="JSON", help="for a JavaScript module's function")
    add("--id", help="names the execution; a repeat shows it again, and runs nothing")
    parser.flag("-n --no-stdin", "do not read stdin, for callers that never close it")
    # argparse's own `--` differs between versions of Python.
    end = arguments.index("--") if "--" in arguments else len(arguments)
    asked = parser.read(arguments[:end])
    asked.source = [*asked.source, *arguments[end + 1 :]]
    if bool(asked.source) == (asked.file is not None):
        parser.error("give either SOURCE or --file")
    return asked


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as problem:
        raise ArgumentTypeError(f"it is not JSON ({problem})") from None


def _source(asked: Namespace) -> str:
    if asked.file is None:
        return asked.source[0] if len(asked.source) == 1 else shlex.join(asked.source)
    data = sys.stdin.buffer.read() if asked.file == "-" else Path(asked.file).read_bytes()
    try:
        return data.decode("utf-8-sig")
    except UnicodeError:
        raise error("EINVAL", f"{asked.file} is not UTF-8 text.") from None


def _stdin(asked: Namespace) -> bytes:
    if asked.no_stdin or asked.file == "-" or sys.stdin is None or sys.stdin.isatty():
        return b""
    # Giving up instead would lose the input of a slow producer.
    advice = "Waiting for stdin to end. If it holds nothing for the command, pass --no-stdin."
    hint = threading.Timer(_STDIN_PATIENCE_SECONDS, warn, [advice])
    hint.daemon = True
    hint.start()
    data = bytearray()
    try:
        while piece := os.read(sys.stdin.fileno(), 1 << 20):
            hint.cancel()
            data += piece
            if len(data) > _MOST_STDIN_BYTES:
                raise error("E2BIG", "stdin is too large. Send it as a file, with `deskhand push`.")
    finally:
        hint.cancel()
    return bytes(data)


class _Relay:
    """Passes output on. After an interruption it goes on where it stopped."""

    def __init__(self, execution: "Execution", is_silent: bool) -> None:
        self._execution, self._is_silent, self._position = execution, is_silent, 0

    def to_the_end(self) -> None:
        for output in () if self._is_silent else self._execution.stream(self._position):
            self._position = output.position
            emit(output.data, sys.stdout if output.stream == "stdout" else sys.stderr)


def _run(asked: Namespace) -> int:
    options = {name: vars(asked)[name] for name in ("backend", "cwd", "timeout", "commit", "input")}
    options |= {"id": asked.id or uuid.uuid4().hex, "env": dict(asked.env), "binary": True}
    # Once it runs, a lost connection is worth waiting out.
    with opened(asked.workspace) as workspace, opened(asked.workspace, patient=True) as patient:
        source, options["stdin"] = _source(asked), _stdin(asked)
        execution = patient.execution(options["id"])
        relay, has_started = _Relay(execution, is_silent=asked.json), False
        try:
            with uninterrupted():  # Or the kill could arrive before the command.
                workspace.start(source, **options)
                has_started = True
            relay.to_the_end()
            result = execution.wait() if asked.json else execution.result()
        except DeskhandError as problem:
            if isinstance(problem, Unreachable) and (has_started or problem.code != "ECONNREFUSED"):
                raise error(problem.code, f"{problem}. {_may_still_run(execution)}") from None
            raise
        except KeyboardInterrupt:
            if killed := _kill(execution):
                relay.to_the_end()
                conclude(workspace, killed, as_json=asked.json)
            raise
        except OSError:  # Its output has nowhere to go.
            _kill(execution)
            raise
        return conclude(workspace, result, as_json=asked.json)


def _kill(execution: "Execution") -> Result | None:
    try:
        return execution.kill()
    except NotFound:
        return None
    except DeskhandError as problem:
        warn(f"{_may_still_run(execution)} {problem}")
        return None


def _may_still_run(execution: "Execution") -> str:
    return f"Execution {execution.id} may still be running."
