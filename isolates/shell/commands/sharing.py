"""artifacts and assets. The host carries them out, as it does for the container."""

import asyncio
import itertools
import json
from typing import Any

from isolates.shell import codec
from isolates.shell.errors import Failure
from isolates.shell.process import Process
from isolates.shell.usage import command, no_input

_MAX_CONCURRENT = 8

_numbers = itertools.count(1)
_open: dict[int, Any] = {}  # The commands of a pipeline collect each other's answers.


@command("artifacts assets", None, no_input)
async def sharing(p: Process) -> int:
    link, number = p.files.link, next(_numbers)
    while len(_open) >= _MAX_CONCURRENT:
        await asyncio.sleep(0.005)
    _open[number] = None
    arguments = [[p.args.name, *p.args.operands], p.files.cwd]
    link.ask("begin", number, "commands", "run", data=json.dumps(arguments).encode())
    while _open[number] is None:
        await asyncio.sleep(0.003)
        reply, data = link.ask("poll")
        if reply["value"] is not None:
            _open[reply["value"]] = json.loads(data)
    if "code" in (outcome := _open.pop(number)):
        raise Failure(outcome["message"])
    status, text = outcome["value"]
    p.write(codec.raw(text), 2 if status else 1)
    return int(status)
