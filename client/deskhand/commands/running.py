"""exec: a command in a workspace, made to behave like a local one."""

import json
import shlex
import sys
import time
import uuid
from argparse import ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deskhand.commands import terminal
from deskhand.commands.connecting import connect, opened
from deskhand.commands.exits import OWN_ERROR_CODE, run_command, uninterrupted
from deskhand.commands.parsing import Parser, duration
from deskhand.commands.printing import (
    changes_in_words,
    emit,
    printable,
    say_json,
    say_result,
    some_paths,
    warn,
    warn_of_paths,
)
from deskhand.commands.stdin import Stdin
from deskhand.errors import DeskhandError, NotFound, Unreachable, error
from deskhand.records import Result

if TYPE_CHECKING:
    from deskhand import Execution, Workspace

_RECENT_EXECUTIONS = 200
_START_SECONDS = 1
_DESCRIPTION = f"""Run a bash script or a JavaScript module, and show its output as it comes.

Piped stdin is passed on as it comes. With --id or --background, or without a container, it is
read to its end before the command starts. Ctrl-C kills the command.
The exit code is the command's: 124 after a timeout, 130 after a kill, and {OWN_ERROR_CODE} for
trouble that is not the command's."""


def execute(arguments: list[str]) -> int:
    parser = Parser(
        "exec",
        _DESCRIPTION,
        "project 'make test'",
        "project -- grep -rn 'two words' src",
        "project 'sort > sorted.txt' < names.txt",
        "project --background --id server 'npm run dev'",
        "project -t 'vi notes.txt'",
        "project --commit never --id trial 'rm -r build'",
        "project --backend javascript --file sum.js --input '[1, 2]'",
        misuse=OWN_ERROR_CODE,
    )
    add = parser.add_argument
    add("source", nargs="*", metavar="SOURCE", help="a script; or after `--`, a command's words")
    add("-f", "--file", help="read the script from a local file, or from stdin with `-`")
    add("--backend", help="auto (the default), shell, javascript, container, or a named one")
    add("--cwd", metavar="PATH", help="a directory in the workspace, or elsewhere in the container")
    parser.pairs("--env", "NAME=VALUE", "set a variable")
    add("--timeout", type=duration, metavar="TIME", help="such as 90, 5m or 2h")
    add("--commit", choices=("always", "on_success", "never"), help="when changes are kept")
    add("--input", type=_json, metavar="JSON", help="for a JavaScript module's function")
    add("--id", help="names the execution; a repeat shows it again, and runs nothing")
    parser.flag("-n --no-stdin", "do not read stdin, for callers that never close it")
    parser.flag("-i --interactive", "pass stdin on as it comes, even from the keyboard")
    parser.flag("-t --tty", "run it on a terminal, joined to this one")
    parser.flag("--background", "print its id and leave it running, as for a server")
    add("--session", metavar="NAME", help="cd and export carry over within it")
    add("--kernel", choices=("python",), help="run SOURCE as a cell of a lasting interpreter")
    # argparse's own `--` differs between versions of Python.
    end = arguments.index("--") if "--" in arguments else len(arguments)
    args = parser.read(arguments[:end])
    args.source = [*args.source, *arguments[end + 1 :]]
    if bool(args.source) == (args.file is not None):
        parser.error("give either SOURCE or --file")
    if args.tty and (args.json or args.no_stdin or args.file == "-"):
        parser.error("--tty needs stdin and stdout for itself")
    return run_command(lambda: _run(args), OWN_ERROR_CODE)


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as problem:
        raise ArgumentTypeError(f"it is not JSON ({problem})") from None


def _source(args: Namespace) -> str:
    if args.file is None:
        return args.source[0] if len(args.source) == 1 else shlex.join(args.source)
    return read_script(args.file)


def read_script(file: str) -> str:
    data = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
    try:
        return data.decode("utf-8-sig")
    except UnicodeError:
        raise error("EINVAL", f"{file} is not UTF-8 text.") from None


def _stdin(args: Namespace, options: dict[str, Any]) -> Stdin:
    """Adds to the options what has come of stdin so far, and whether more will follow."""
    has_none = args.no_stdin or args.file == "-" or sys.stdin is None or args.tty
    stdin = Stdin(not has_none and (args.interactive or not sys.stdin.isatty()))
    data = stdin.available(0) if args.interactive else stdin.available()
    # A repeat of an id is known by its whole request, so that must hold all of the input.
    can_stream = not (args.id or args.background or args.kernel)
    if not (stdin.has_ended or args.interactive or (can_stream and _has_container(args))):
        data += stdin.rest(has_begun=bool(data))
    is_open = not stdin.has_ended or (args.interactive and args.background)
    live = {
        "interactive": is_open,
        "background": args.background,
        "tty": args.tty and terminal.size(),
    }
    options |= {"stdin": data} | {name: value for name, value in live.items() if value}
    return stdin


def _has_container(args: Namespace) -> bool:
    with connect() as client:
        offered = client.workspaces.get(args.workspace).info().backends
        usable = {one.id for one in client.backends() if one.kind == "container" and one.available}
    if args.backend not in (None, "auto"):
        return args.backend in usable
    return bool(usable if offered is None else usable.intersection(offered))


def _run(args: Namespace) -> int:
    names = "backend cwd timeout commit input session kernel".split()
    options = {name: vars(args)[name] for name in names}
    options |= {"id": args.id or uuid.uuid4().hex, "env": dict(args.env), "binary": True}
    # Once it runs, a lost connection is worth waiting out.
    with (
        opened(args.workspace) as workspace,
        opened(args.workspace, wait_for_restart=True) as retrying,
    ):
        source = _source(args)
        stdin = _stdin(args, options)
        execution = retrying.execution(options["id"])
        position, has_started = 0, False

        def relay() -> None:
            """Passes output on. After an interruption it goes on where it stopped."""
            nonlocal position
            for output in () if args.json or args.tty else execution.stream(position):
                position = output.position
                emit(output.data, sys.stdout if output.stream == "stdout" else sys.stderr)

        try:
            with uninterrupted():  # Otherwise the kill could arrive before the command.
                workspace.start(source, **options)
                has_started = True
            if args.background:
                return _report_start(workspace, execution, as_json=args.json)
            if args.tty and terminal.interact(execution, workspace.name) is None:
                return 0
            stdin.stream_to(execution)
            relay()
            result = execution.wait() if args.json else execution.result()
            if stdin.failure:
                warn(f"It was killed, since its input could not be passed on: {stdin.failure}")
        except DeskhandError as problem:
            if isinstance(problem, Unreachable) and (has_started or problem.code != "ECONNREFUSED"):
                raise error(problem.code, f"{problem}. {_may_still_run(execution)}") from None
            raise
        except KeyboardInterrupt:
            if killed := _kill(execution):
                relay()
                _report(workspace, killed, as_json=args.json)
            raise
        except OSError:  # Its output has nowhere to go.
            _kill(execution)
            raise
        return _report(workspace, result, as_json=args.json)


def _report_start(workspace: "Workspace", execution: "Execution", *, as_json: bool) -> int:
    """Waits a moment, so that a command which cannot start is not taken for a running one."""
    deadline = time.monotonic() + _START_SECONDS
    while not (result := execution.result()).is_final and time.monotonic() < deadline:
        time.sleep(0.1)
    if result.is_final and not result.ok:
        emit(b"" if as_json else result.stdout_bytes + result.stderr_bytes, sys.stderr)
        return _report(workspace, result, as_json=as_json)
    say_result(as_json, result.json, execution.id)
    return 0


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


def _report(workspace: "Workspace", result: Result, *, as_json: bool) -> int:
    """Prints what there is to say beside the output, and returns the exit code."""
    if as_json:
        text = {"stdout": result.stdout, "stderr": result.stderr, "encoding": "utf8"}
        say_json(result.json | text)
    else:
        _describe(workspace, result)
    is_ours = result.error and result.status not in ("cancelled", "timed_out")
    return OWN_ERROR_CODE if is_ours or result.exit_code is None else result.exit_code


def _describe(workspace: "Workspace", result: Result) -> None:
    if result.value is not None:
        print(json.dumps(result.value))
    for shown in result.results or ():
        print(printable(str(shown.get("text/plain", list(shown))), keep="\n\t"))
    if result.restarted:
        warn(result.restarted.message)
    if result.truncated:
        # A result is also `truncated` when it merely quotes a part. A list quotes none.
        recent = workspace.executions(_RECENT_EXECUTIONS)
        if next((found.truncated for found in recent if found.id == result.id), False):
            warn("The output passed the server's limit, and the rest was dropped.")
    for denial in result.denied:
        warn(f"Denied {denial.host}:{denial.port}: {denial.message}")
    for failure in result.network_errors:
        warn(f"Could not reach {failure.host}:{failure.port}: {failure.message}")
    warn_of_paths(result)
    if result.uncertain:
        warn(f"Its work could not be told from another's at {some_paths(result.uncertain)}.")
    if result.error:
        if result.error.message not in result.stderr:  # The shell says it there too.
            warn(result.error.message)
    elif result.status == "cancelled":
        warn("The command was killed.")
    elif result.status == "timed_out":
        warn("The command timed out.")
    if result.held_until:
        apply = f"`deskhand apply {workspace.name} {result.id}`"
        warn(f"Held back: {changes_in_words(result.changes)}. {apply} commits that.")
    elif not result.committed and any(result.changes.json.values()):
        warn(f"Not kept: {changes_in_words(result.changes)}.")
