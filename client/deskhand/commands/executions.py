"""executions, kill, ps and logs."""

import sys
from contextlib import closing

from deskhand.commands.connecting import opened
from deskhand.commands.parsing import Parser
from deskhand.commands.printing import emit, say_list, say_result, warn
from deskhand.records import Process, Summary

_SOURCE_WIDTH = 60
_EVERYTHING = 1 << 60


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
    parser = Parser(
        "kill", "End a command or the jobs that it left, and wait for that.", "project build-7"
    )
    parser.add_argument("id", metavar="EXECUTION", help="as `deskhand executions` shows it")
    parser.add_argument("--signal", default="SIGTERM", help="default: SIGTERM")
    args = parser.read(arguments)
    with opened(args.workspace) as workspace:
        signal = f"SIG{args.signal.upper().removeprefix('SIG')}"
        result = workspace.execution(args.id).kill(signal, jobs=True)
    say_result(args.json, result.json, f"{result.id}: {result.status}")


def ps(arguments: list[str]) -> None:
    description = "List the container's background processes, with the ports that they listen on."
    parser = Parser("ps", description, "project")
    parser.add_argument("--backend", help="a container backend")
    args = parser.read(arguments)
    with opened(args.workspace) as workspace:
        ports, found = list(workspace.container.ports(args.backend)), []
        for process in workspace.container.processes(args.backend):
            own = [one.port for one in ports if one.pid == process.pid]
            found.append(Process(process.json | {"ports": own}))

    def row(one: Process) -> list[object]:
        return [one.pid, ",".join(map(str, one.json["ports"])) or None, one.execution, one.command]

    say_list(found, row, "PID PORTS EXECUTION COMMAND", as_json=args.json)


def logs(arguments: list[str]) -> None:
    description = "Print the output of a command, and of the jobs that it left."
    parser = Parser(
        "logs", description, "project server", "project server -f --tail 2000", json=False
    )
    parser.add_argument("id", metavar="EXECUTION", help="as `deskhand ps` or `executions` shows it")
    parser.flag("-f --follow", "go on until it ends")
    parser.add_argument("--tail", type=int, metavar="BYTES", help="only about so much of its end")
    args = parser.read(arguments)
    with opened(args.workspace) as workspace:
        tail = _EVERYTHING if args.tail is None else args.tail
        with closing(workspace.execution(args.id).attach(tail)) as attachment:
            for event in attachment.events():
                emit(event.data, sys.stderr if event.type == "stderr" else sys.stdout)
                if event.type == "gap":
                    warn("Older output is left out here. A log keeps only its newest part.")
                elif event.type == "live" and not args.follow:
                    return
