"""ls, stat and du. Everything belongs to root and lies on a disk with 4 KiB blocks."""

import math
import re
import time

from isolates.shell import codec, escapes, modes, times
from isolates.shell.commands.entries import quoted
from isolates.shell.commands.paths import canonical, inside, required
from isolates.shell.errors import Unsupported
from isolates.shell.link import Stat
from isolates.shell.process import Process
from isolates.shell.usage import Args, command, no_input

_HALF_A_YEAR = 15_778_476 * times.SECOND
_FORMAT = re.compile(r"%(-?[0-9]{0,3})(.?)", re.S)
Entry = tuple[str, str, Stat]  # An entry has the name to show, and the path to reach it.


def blocks(stat: Stat) -> int:
    """Returns the space on disk in KiB."""
    return 0 if stat.is_link else -(-stat.size // 4096) * 4


def human(count: int) -> str:
    """Rounds up, as GNU does."""
    if count < 1024:
        return str(count)
    for power, unit in enumerate("KMGT", 1):
        if (tenths := math.ceil(count * 10 / 1024**power)) < 100:
            return f"{tenths / 10:.1f}{unit}"
        if (whole := math.ceil(count / 1024**power)) < 1024:
            break
    return f"{whole}{unit}"


def _mark(p: Process, stat: Stat) -> str:
    if stat.is_dir:
        return "/" * p.args.has("F", "p")
    return ("@" if stat.is_link else "*" * bool(stat.mode & 0o111)) if "F" in p.args else ""


def _links(p: Process, path: str, stat: Stat) -> int:
    if not stat.is_dir or not stat.ino:
        return stat.links
    return 2 + sum(child.is_dir for _, child in p.files.scan(path))


def _long_rows(p: Process, entries: list[Entry], also_measured: list[Entry]) -> list[str]:
    p.require_utc()
    size = human if "h" in p.args else str
    cells = [(str(_links(p, path, s)), size(s.size)) for _, path, s in entries + also_measured]
    link_width, size_width = (max(len(row[column]) for row in cells) for column in (0, 1))
    rows, now = [], time.time_ns()
    for (name, path, stat), (links, length) in zip(entries, cells, strict=False):
        is_recent = now - _HALF_A_YEAR < stat.mtime_ns <= now
        when = times.show(stat.mtime_ns, "%b %e %H:%M" if is_recent else "%b %e  %Y")
        tail = _mark(p, stat)
        if stat.is_link:
            behind = p.files.try_stat(path) if "F" in p.args else None
            tail = f" -> {p.files.call('readlink', path)}{_mark(p, behind) if behind else ''}"
        owner = f"{modes.shown(stat)} {links:>{link_width}} root root"
        rows.append(f"{owner} {length:>{size_width}} {when} {name}{tail}")
    return rows


def _ordered(args: Args, entries: list[Entry]) -> list[Entry]:
    by = {"t": "mtime_ns", "S": "size"}.get(args.last_of("t", "S"))
    return sorted(
        entries,
        key=lambda e: (-getattr(e[2], by) if by else 0, codec.raw(e[0])),
        reverse="r" in args,
    )


def _show(p: Process, entries: list[Entry], also_measured: list[Entry]) -> None:
    if "l" in p.args and entries:
        p.print("\n".join(_long_rows(p, entries, also_measured)))
        return
    for name, _, stat in entries:
        p.print(name + _mark(p, stat))


async def _list_directory(p: Process, path: str, has_title: bool) -> None:
    found = [e for e in p.files.scan(path) if p.args.has("a", "A") or not e[0].startswith(".")]
    if p.args.last_of("a", "A") == "a":
        here = p.files.stat(path)
        is_top = canonical(p.files, path, "all").count("/") == 1
        found += [
            (".", here),
            ("..", here._replace(ino=0) if is_top else p.files.stat(f"{path}/..")),
        ]
    entries = _ordered(p.args, [(name, inside(path, name), stat) for name, stat in found])
    if has_title:
        p.print(f"{path}:")
    if "l" in p.args:
        total = sum(blocks(stat) for _, stat in found)
        p.print(f"total {human(total * 1024) if 'h' in p.args else total}")
    _show(p, entries, [])
    await p.drain()
    for name, below, stat in entries if "R" in p.args else ():
        if stat.is_dir and name not in (".", ".."):
            p.print("")
            await _list_directory(p, below, True)


@command(
    "ls",
    "1 a|all A|almost-all l h|human-readable d|directory R|recursive r|reverse t S F p color?",
    no_input,
    error_status=2,
)
async def ls(p: Process) -> None:
    if any(value not in ("never", "auto") for value in p.args.all("color")):
        raise p.args.lacks("--color")
    named: list[Entry] = []
    paths = p.args.operands or ["."]
    for path in paths:
        with p.continue_on_error():
            stat = p.files.stat(path, follow=False)
            is_entered = stat.is_link and not p.args.has("l", "d", "F") and p.files.is_dir(path)
            named.append((path, path, p.files.stat(path) if is_entered else stat))
    named = _ordered(p.args, named)
    directories = [entry for entry in named if entry[2].is_dir and "d" not in p.args]
    others = [entry for entry in named if not entry[2].is_dir or "d" in p.args]
    _show(p, others, directories)
    for index, (path, _, _) in enumerate(directories):
        if index or others:
            p.print("")
        await _list_directory(p, path, len(paths) > 1 or "R" in p.args)


def padded(width: str, value: object) -> str:
    return f"%{width}{'d' if isinstance(value, int) else 's'}" % value


def _stat_field(p: Process, path: str, stat: Stat, letter: str) -> object:
    if letter == "N":
        return quoted(p, path) + (
            f" -> {quoted(p, p.files.call('readlink', path))}" if stat.is_link else ""
        )
    if letter == "y":
        p.require_utc()
        return times.show(stat.mtime_ns, "%F %T.%N %z")
    file_kind = ("regular file" if stat.size else "regular empty file") if stat.is_file else ""
    return {
        "n": path,
        "s": stat.size,
        "a": int(f"{stat.mode:o}"),
        "A": modes.shown(stat),
        "F": "directory" if stat.is_dir else "symbolic link" if stat.is_link else file_kind,
        "Y": stat.mtime_ns // times.SECOND,
        "h": _links(p, path, stat) if letter == "h" else 0,
        "%": "%",
    }[letter]


@command("stat", "c|format= printf= L|dereference", no_input)
async def stat_(p: Process) -> None:
    args = p.args
    template = escapes.expand(args.get("printf")) if "printf" in args else args.get("c") + "\n"
    if not args.has("c", "printf"):
        raise args.lacks("without a format")
    for found in _FORMAT.finditer(template):
        if not found[2] or found[2] not in "nNsaAFyYh%":
            raise Unsupported(f"the format {found[0]} of `stat`")

    def describe(path: str) -> str:
        stat = p.files.stat(path, follow="L" in p.args)
        return _FORMAT.sub(lambda f: padded(f[1], _stat_field(p, path, stat, f[2])), template)

    for path in required(p):
        with p.continue_on_error():
            p.print(describe(path), end="")


@command("du", "s|summarize h|human-readable a|all b|bytes c|total k d|max-depth=", no_input)
async def du(p: Process) -> None:
    args, seen = p.args, set()
    deepest = 0 if "s" in args else args.number("d", 1 << 30)

    def show(count: int, path: str) -> None:
        units = {"h": human(count), "b": str(count)}
        p.print(f"{units.get(args.last_of('h', 'b', 'k'), -(-count // 1024))}\t{path}")

    def measure(path: str, stat: Stat, depth: int) -> int:
        if stat.ino in seen:
            return 0
        seen.add(stat.ino)
        count = stat.size if "b" in args else blocks(stat) * 1024
        for name, child in p.files.scan(path) if stat.is_dir else ():
            count += measure(inside(path, name), child, depth + 1)
        if depth <= deepest and (stat.is_dir or not depth or "a" in args):
            show(count, path)
        return count

    total = 0
    for path in args.operands or ["."]:
        with p.continue_on_error():
            total += measure(path, p.files.stat(path, follow=False), 0)
    if "c" in args:
        show(total, "total")
