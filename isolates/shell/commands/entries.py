"""Commands that make, change or remove one entry at a time."""

import re
import secrets
import string
import time

from isolates.shell import modes, times
from isolates.shell.commands.paths import inside, last_name, parent, required
from isolates.shell.errors import Failure, FileError
from isolates.shell.link import Stat
from isolates.shell.process import Process
from isolates.shell.usage import Args, command, no_input, size

_MODE_WORD = re.compile(r"-[rwxXst]+(?:[-+=,][-+=,ugoarwxXst]*)?")
_STAMP = re.compile(r"([0-9]{4})([0-9]{2})([0-9]{2})([0-9]{2})([0-9]{2})(?:\.([0-5][0-9]))?")


@command("mkdir", "p|parents m|mode= v|verbose", no_input)
async def mkdir(p: Process) -> None:
    mode = modes.changed(p.args.get("m"), 0o777, True) if "m" in p.args else 0o755
    for path in required(p):
        with p.continue_on_error():
            p.files.absolute(path)
            made = p.files.make_directories(path) if "p" in p.args else [path]
            if "p" not in p.args:
                p.files.call("mkdir", path, mode)
            elif "m" in p.args and made:
                p.files.call("chmod", path, mode)
            for name in made if "v" in p.args else ():
                p.print(f"mkdir: created directory {quoted(p, name)}")


def quoted(p: Process, name: str) -> str:
    if "'" in name or not name.isprintable():
        raise p.args.lacks("with a name that GNU's would escape")
    return f"'{name}'"


@command("rmdir", "p|parents", no_input)
async def rmdir(p: Process) -> None:
    for path in required(p):
        with p.continue_on_error():
            p.files.call("rmdir", path, False)
            while "p" in p.args and "/" in path.rstrip("/"):
                p.files.call("rmdir", path := parent(path), False)


def _remove(p: Process, path: str, stat: Stat) -> None:
    is_loud = "v" in p.args
    if stat.is_dir and not p.args.has("r", "d"):
        raise FileError("EISDIR", path)
    for name, child in p.files.scan(path) if stat.is_dir and is_loud and "r" in p.args else ():
        _remove(p, inside(path, name), child)
    p.files.remove(path, stat, recursive="r" in p.args)
    if is_loud:
        p.print(f"removed {'directory ' * stat.is_dir}{quoted(p, path)}")


@command("rm", "r|R|recursive f|force d|dir v|verbose", no_input)
@command("unlink", "", no_input)
async def rm(p: Process) -> None:
    for path in required(p, "f" not in p.args):
        try:
            if last_name(path) in (".", ".."):
                raise Failure(f"refusing to remove '.' or '..' directory: skipping '{path}'")
            stat = p.files.stat(path, follow=False)
            if path.endswith("/") and p.files.stat(path.rstrip("/"), follow=False).is_link:
                raise p.args.lacks("through a link with a slash after it")
            _remove(p, path, stat)
        except Failure as failure:
            if "f" not in p.args or getattr(failure, "code", "") not in ("ENOENT", "ENOTDIR"):
                p.fail(failure)


def _date_text(args: Args) -> str | None:
    if "-" in args.operands:
        raise args.lacks("-")
    if "t" not in args:
        return args.get("d") if "d" in args else None
    if args.has("d", "r"):
        raise args.lacks("-t with another source of time")
    if not (found := _STAMP.fullmatch(args.get("t"))):
        raise args.lacks("-t without a whole year, or with a leap second")
    return "{}-{}-{} {}:{}:{}".format(*found.groups("00"))


@command("touch", "c|no-create m d|date= t= r|reference=", no_input)
async def touch(p: Process) -> None:
    moment = p.files.stat(p.args.get("r")).mtime_ns if "r" in p.args else None
    if (text := _date_text(p.args)) is not None:
        p.require_utc()
        if not -(1 << 62) <= (moment := times.parse(text, moment)) < 1 << 63:
            raise p.args.lacks("with a time that cannot be stored")
    for path in required(p):
        with p.continue_on_error():
            try:
                p.files.stat(path)
            except FileError as error:
                if error.code != "ENOENT":
                    raise
                if "c" in p.args:
                    continue
                p.files.write(path)
                if moment is None:
                    continue
            if path != "/dev/null":
                p.files.call("utime", path, time.time_ns() if moment is None else moment, True)


@command("chmod", None, no_input)
async def chmod(p: Process) -> None:
    # The arguments are read here, since a mode such as -x looks like an option.
    words = [word for word in p.args.operands if word not in ("-R", "--recursive", "--")]
    for word in words:
        if word.startswith("-") and not _MODE_WORD.fullmatch(word):
            raise p.args.lacks(word)
    if len(words) < 2:
        raise Failure("missing operand")
    spelling, *paths = words
    is_recursive = bool({"-R", "--recursive"} & {*p.args.operands})
    modes.changed(spelling, 0, False)

    def change(path: str, stat: Stat) -> None:
        if (mode := modes.changed(spelling, stat.mode, stat.is_dir)) != stat.mode:
            p.files.call("chmod", path, mode)
        for name, child in p.files.scan(path) if is_recursive and stat.is_dir else ():
            if not child.is_link:
                change(inside(path, name), child)

    for path in paths:
        with p.continue_on_error():
            change(path, p.files.stat(path))


@command("truncate", "s|size=", no_input)
async def truncate(p: Process) -> None:
    spelling = p.args.get("s")
    amount, sign = size(spelling.lstrip("+-")), {"+": 1, "-": -1}.get(spelling[0], 0)
    if sign >= 0 and len(required(p)) > 1:
        p.files.link.ask("expect", min(amount * len({*p.args.operands}), 1 << 62))
    for path in required(p):
        with p.continue_on_error():
            p.files.call("append", path)
            length = p.files.stat(path).size + sign * amount if sign else amount
            p.files.call("truncate", path, length)


@command("mktemp", "d|directory u|dry-run t p= suffix=", no_input)
async def mktemp(p: Process) -> None:
    args, temporary = p.args, p.context.env.get("TMPDIR") or "/tmp"
    directory = args.get("p") or (temporary if args.has("t", "p") or not args.operands else "")
    name = (args.operands or ["tmp.XXXXXXXXXX"])[0] + args.get("suffix")
    template = inside(directory, name) if directory else name
    found = re.fullmatch(r"(.*?)(X{3,})([^X/]*)", template, re.S)
    if not found or len(p.args.operands) > 1:
        raise Failure(f"too few X's in template '{template}'")
    letters = (secrets.choice(string.ascii_letters + string.digits) for _ in found[2])
    path = found[1] + "".join(letters) + found[3]
    if "u" not in args and "d" in args:
        p.files.call("mkdir", path, 0o700)
    elif "u" not in args:
        p.files.write(path, b"", 0o600, new=True)
    p.print(path)
