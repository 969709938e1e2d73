"""The `artifacts` and `assets` commands.

They run on the host. The shell and the container only pass on the arguments and a file, so any
image has them.
"""

import json
import posixpath
import re
from typing import Any

from isolates.shell.errors import Failure, Unsupported
from isolates.shell.usage import Args, Options
from primitives.errors import DeskhandError
from sharing.modules import Sharing

_OPTIONS = {
    "artifacts": Options("json description= b|branch= h|help"),
    "assets": Options("json h|help"),
}
_USAGE = {
    "artifacts": """usage: artifacts create NAME [--description TEXT]
       artifacts import NAME URL [--branch NAME]
       artifacts list | get NAME | delete NAME
       artifacts token NAME [read|write] [EXPIRY]
Each prints the remote, or the token. With --json it prints all that is known.
Inside the workspace, git needs no token.
""",
    "assets": """usage: assets publish PATH [EXPIRY] [--json]
Prints a link to the file as it is now. EXPIRY is like 90s, 30m, 12h or 7d, and by default 1h.
""",
}
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def run(sharing: Sharing, argv: list[str]) -> tuple[int, str]:
    """Returns the exit status and the output, which is for stderr unless the status is 0."""
    name = "assets" if argv[0] == "assets" else "artifacts"
    try:
        args = _OPTIONS[name].parse(name, argv[1:])
        if "h" in args:
            return 0, _USAGE[name]
        value, lines = _dispatch(sharing, args)
    except Unsupported:
        return 2, _USAGE[name]
    except Failure as failure:
        return 2, f"{name}: {failure}\n"
    except DeskhandError as error:
        return 1, f"{name}: {error.message}\n"
    if "json" in args and value is not None:
        lines = [json.dumps(value, indent=2)]
    return 0, "".join(f"{line}\n" for line in lines)


def file_needed(argv: list[str], cwd: str) -> str | None:
    """Returns the path of the file that a container must send along with this command."""
    try:
        words = _OPTIONS["assets"].parse("assets", argv[1:]).operands
    except Unsupported:
        return None
    return posixpath.join(cwd, words[1]) if argv[0] == "assets" and words[1:] else None


def _dispatch(sharing: Sharing, args: Args) -> tuple[Any, list[str]]:
    """Returns the value that --json prints, and the lines to print without it."""
    # Whoever may read the output would get a token that was printed unasked.
    options = {"description": args.get("description"), "token": False}
    match args.name, *args.operands:
        case "artifacts", "create", name:
            made = sharing.create(name, options)
            return made, [made["remote"]]
        case "artifacts", "import", name, url:
            source = {"url": url} | ({"branch": args.get("b")} if "b" in args else {})
            made = sharing.import_url(name, options | source)
            return made, [made["remote"]]
        case "artifacts", "get", name:
            found = sharing.get(name)
            return found, [found["remote"]]
        case "artifacts", "list":
            found = sharing.list_all()
            return found, [f"{one['name']}\t{one['remote']}" for one in found]
        case "artifacts", "delete", name:
            sharing.delete(name)
            return None, []
        case "artifacts", "token", name, *rest if len(rest) <= 2:
            scope = {"scope": rest.pop(0)} if rest and not rest[0][:1].isdigit() else {}
            made = sharing.create_token(name, scope | _lifetime(rest))
            return made, [made["token"]]
        case "assets", "publish", path, *rest if len(rest) <= 1:
            made = sharing.publish(path, _lifetime(rest))
            return made, [made["url"]]
    raise args.lacks("with these arguments")


def _lifetime(words: list[str]) -> dict[str, int]:
    if not words:
        return {}
    if not re.fullmatch(r"([0-9]{1,9}[smhd]){1,4}|[0-9]{1,9}", words[0]):
        raise Failure(f"{words[0]}: not a time such as 90s, 30m, 12h or 7d")
    parts = re.findall(r"([0-9]+)([smhd]?)", words[0])
    return {"expires_in": sum(int(count) * _SECONDS[unit] for count, unit in parts)}
