"""artifacts and assets. They are Deskhand's own, so the container has neither."""

import asyncio
import itertools
import json
import re
from typing import Any

from isolates.shell.errors import Failure
from isolates.shell.process import Process
from isolates.shell.usage import Args, Needs, command

_ARTIFACTS = """usage: artifacts create NAME [--description TEXT]
       artifacts import NAME URL [--branch NAME]
       artifacts list | get NAME | delete NAME
       artifacts token NAME [read|write] [EXPIRY]
Each prints the remote, or the token. With --json it prints all that is known.
Inside the workspace, git needs no token."""
_ASSETS = """usage: assets publish PATH [EXPIRY] [--json]
Prints a link to the file as it is now. EXPIRY is like 90s, 30m, 12h or 7d, and by default 1h."""
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_MOST_AT_ONCE = 8

_numbers = itertools.count(1)
_open: dict[int, Any] = {}  # The commands of a pipeline collect each other's answers.


async def _call(process: Process, module: str, name: str, *arguments: Any) -> Any:
    link, number = process.files.link, next(_numbers)
    while len(_open) >= _MOST_AT_ONCE:
        await asyncio.sleep(0.005)
    _open[number] = None
    link.ask("begin", number, module, name, data=json.dumps(arguments).encode())
    while _open[number] is None:
        await asyncio.sleep(0.003)
        reply, data = link.ask("poll")
        if reply["value"] is not None:
            _open[reply["value"]] = json.loads(data)
    if "code" in (outcome := _open.pop(number)):
        raise Failure(outcome["message"])
    return outcome["value"]


def _lifetime(words: list[str]) -> dict[str, int]:
    if not words:
        return {}
    if not re.fullmatch(r"([0-9]{1,9}[smhd]){1,4}|[0-9]{1,9}", words[0]):
        raise Failure(f"{words[0]}: not a time such as 90s, 30m, 12h or 7d", 2)
    parts = re.findall(r"([0-9]+)([smhd]?)", words[0])
    return {"expires_in": sum(int(count) * _SECONDS[unit] for count, unit in parts)}


def _show(process: Process, value: Any, *lines: str) -> None:
    for line in [json.dumps(value, indent=2)] if "json" in process.args else lines:
        process.print(line)


def _usage(process: Process, text: str) -> int:
    if "h" in process.args:
        process.print(text)
        return 0
    process.write(f"{text}\n".encode(), 2)
    return 2


def _nothing(args: Args) -> Needs:
    """Whatever its file is like, no other backend could do better."""
    return Needs()


@command("artifacts", "json description= b|branch= h|help", vet=_nothing)
async def artifacts(process: Process) -> int | None:
    args = process.args
    # Whoever may read the output would get a token that was printed unasked.
    options = {"description": args.get("description"), "token": False}
    match args.operands * ("h" not in args):
        case ["create", name]:
            made = await _call(process, "artifacts", "create", name, options)
            _show(process, made, made["remote"])
        case ["import", name, url]:
            source = {"url": url} | ({"branch": args.get("b")} if "b" in args else {})
            made = await _call(process, "artifacts", "importArtifact", name, options | source)
            _show(process, made, made["remote"])
        case ["get", name]:
            found = await _call(process, "artifacts", "get", name)
            _show(process, found, found["remote"])
        case ["list"]:
            found = await _call(process, "artifacts", "list")
            _show(process, found, *(f"{one['name']}\t{one['remote']}" for one in found))
        case ["delete", name]:
            await _call(process, "artifacts", "deleteArtifact", name)
        case ["token", name, *rest] if len(rest) <= 2:
            scope = {"scope": rest.pop(0)} if rest and not rest[0][:1].isdigit() else {}
            made = await _call(process, "artifacts", "createToken", name, scope | _lifetime(rest))
            _show(process, made, made["token"])
        case _:
            return _usage(process, _ARTIFACTS)
    return None


@command("assets", "json h|help", vet=_nothing)
async def assets(process: Process) -> int | None:
    match process.args.operands * ("h" not in process.args):
        case ["publish", path, *rest] if len(rest) <= 1:
            whole = process.files.absolute(path)
            made = await _call(process, "assets", "publish", whole, _lifetime(rest))
            _show(process, made, made["url"])
            return None
    return _usage(process, _ASSETS)
