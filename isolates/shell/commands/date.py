"""date."""

import time

from isolates.shell import times
from isolates.shell.process import Process
from isolates.shell.usage import Args, command, no_input

_ISO = {"": "%F", "date": "%F", "minutes": "%FT%H:%M%:z", "seconds": "%FT%T%:z"}


def _template(args: Args) -> str:
    given = [word[1:] if word.startswith("+") else None for word in args.operands]
    given += [_ISO.get(precision) for precision in args.all("I")]
    given += ["%a, %d %b %Y %T %z" for _ in args.all("R")]
    if len(given) > 1 or None in given:
        raise args.lacks("with these arguments")
    return (given[0] or "") if given else "%a %b %e %T %Z %Y"


@command("date", "u|utc d|date= r|reference= I|iso-8601? R|rfc-email", no_input)
async def date(p: Process) -> None:
    if "u" not in p.args:
        p.require_utc()
    if "r" in p.args:
        moment = p.files.stat(p.args.get("r")).mtime_ns
    else:
        moment = times.parse(p.args.get("d")) if "d" in p.args else time.time_ns()
    p.print(times.show(moment, _template(p.args)))
