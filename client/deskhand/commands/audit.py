"""audit list. `audit verify` belongs to the server."""

from argparse import ArgumentTypeError
from datetime import datetime
from functools import partial

from deskhand import times
from deskhand.commands.connecting import connect
from deskhand.commands.parsing import Parser
from deskhand.commands.printing import say_list
from deskhand.records import Event

_FILTERS = "action actor outcome execution since until text review seq hide_reads".split()


def list_events(arguments: list[str]) -> None:
    parser = Parser(
        "audit list",
        "List the team's audit events, newest first. The token needs the `audit` scope.",
        "project --hide-reads",
        "--outcome denied --since 2h",
        "--action egress --since 2026-03-01 -n all --json",
        workspace=False,
    )
    add = parser.add_argument
    add("name", nargs="?", metavar="WORKSPACE", help="default: all")
    add("--workspace", help="the same")
    add("--action", help="such as file.write, or `file` for the family")
    add("--actor", help="as events show it, or the name of a token or a person")
    add("--outcome", choices=("allowed", "denied", "error"))
    add("--execution", metavar="ID")
    add("--since", type=_moment, metavar="TIME", help="a date, a date and time, or an age like 2h")
    add("--until", type=partial(_moment, is_end=True), metavar="TIME", help="a date is included")
    add("--review", choices=("flagged", "reviewed"), help="the latest verdict")
    add("--seq", type=int, metavar="N", help="the event of that number, as `audit verify` names it")
    add("--text", help="anywhere in the event")
    parser.flag("--hide-reads", "leave out reads that were allowed")
    parser.limit(50)
    args = parser.read(arguments)
    filters = {name: vars(args)[name] for name in _FILTERS}
    with connect() as client:
        events = client.audit.list(args.limit, workspace=args.name or args.workspace, **filters)
        say_list(events, _row, "TIME ACTOR ACTION OUTCOME WORKSPACE TARGET", as_json=args.json)


def _moment(text: str, is_end: bool = False) -> datetime:
    """A time without an offset is local time, as in the listing."""
    try:
        return times.read(text, None, is_end=is_end)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def _row(event: Event) -> list[object]:
    what = [event.action, event.outcome, event.workspace, event.target or event.execution]
    return [event.time, event.actor, *what]
