"""executions and kill."""

from deskhand.commands.connecting import opened
from deskhand.commands.parsing import Parser
from deskhand.commands.printing import say_list, say_result
from deskhand.records import Summary

_SOURCE_WIDTH = 60


def executions(arguments: list[str]) -> None:
    parser = Parser("executions", "List a workspace's commands, newest first.", "project -n 5")
    parser.limit(20)
    args = parser.read(arguments)
    with opened(args.workspace) as workspace:
        heading = "ID TIME BACKEND STATUS EXIT REVISION SOURCE"
        say_list(workspace.executions(args.limit), _row, heading, as_json=args.json)


def _row(found: Summary) -> list[object]:
    source = " ".join(found.source.split())
    source = source if len(source) <= _SOURCE_WIDTH else f"{source[:_SOURCE_WIDTH]}..."
    revision = f"{found.revision or ''}(uncertain)" if found.uncertain else found.revision
    outcome = [found.status, found.exit_code, revision]
    return [found.id, found.created_at, found.backend, *outcome, source]


def kill(arguments: list[str]) -> None:
    parser = Parser("kill", "End a command, and wait until it has ended.", "project build-7")
    parser.add_argument("id", metavar="EXECUTION", help="as `deskhand executions` shows it")
    parser.add_argument("--signal", default="SIGTERM", help="default: SIGTERM")
    args = parser.read(arguments)
    with opened(args.workspace) as workspace:
        signal = f"SIG{args.signal.upper().removeprefix('SIG')}"
        result = workspace.execution(args.id).kill(signal)
    say_result(args.json, result.json, f"{result.id}: {result.status}")
