"""audit list. `audit verify` belongs to the server."""

from argparse import ArgumentTypeError
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from deskhand.commands.connecting import connect
from deskhand.commands.parsing import Parser, duration
from deskhand.commands.printing import say_list
from deskhand.records import Event

_FILTERS = ("action", "actor", "outcome", "execution", "since", "until", "text", "hide_reads")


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
    add("--until", type=_moment, metavar="TIME")
    add("--text", help="anywhere in the event")
    parser.flag("--hide-reads", "leave out reads that were allowed")
    parser.limit(50)
    args = parser.read(arguments)
    filters = {name: vars(args)[name] for name in _FILTERS}
    with connect() as client:
        events = client.audit.list(args.limit, workspace=args.name or args.workspace, **filters)
        say_list(events, _row, "TIME ACTOR ACTION OUTCOME WORKSPACE TARGET", as_json=args.json)


def _moment(text: str) -> datetime:
    """A time without an offset is local time, as in the listing."""
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text).astimezone()
    try:
        return datetime.now(UTC) - timedelta(seconds=duration(text))
    except (ArgumentTypeError, OverflowError):
        raise ArgumentTypeError(
            f"{text!r} is not like 2026-03-01, 2026-03-01T14:30 or 2h"
        ) from None


def _row(event: Event) -> list[object]:
    what = [event.action, event.outcome, event.workspace, event.target or event.execution]
    return [event.time, event.actor, *what]
