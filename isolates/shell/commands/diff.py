"""diff and cmp."""

import re
import shlex
import time
from collections.abc import Iterator

from isolates.shell import codec, patterns, times
from isolates.shell.commands.paths import inside, last_name
from isolates.shell.link import Stat
from isolates.shell.process import Process
from isolates.shell.usage import Args, command, two_files
from workspaces.store.lines import Change, marked, unified, with_ends
from workspaces.store.lines import changes as changed_lines

_ABSENT = Stat(0, 0, 0, 0, 0, 0)


def _normal(old: list[bytes], new: list[bytes], changes: list[Change]) -> Iterator[bytes]:
    def lines(span: range) -> str:
        return f"{span.start + 1},{span.stop}" if len(span) > 1 else str(span.stop)

    for was, now in changes:
        yield f"{lines(was)}{'c' if was and now else 'd' if was else 'a'}{lines(now)}\n".encode()
        yield marked(b"< ", old, was) + b"---\n" * bool(was and now) + marked(b"> ", new, now)


def _comparable(args: Args, line: bytes) -> bytes:
    if "w" in args:
        line = b"".join(line.split())
    elif "b" in args:
        line = re.sub(rb"\s+", b" ", line.rstrip())
    return line.lower() if "i" in args else line


class _Comparison:
    def __init__(self, p: Process) -> None:
        self._p, self._args = p, p.args
        self.differs = False

    def _say(self, line: str) -> None:
        self._p.print(line)
        self.differs = True

    def _title(self, side: int, path: str, stat: Stat) -> bytes:
        labels = self._args.all("label")
        self._p.require_utc()
        if not re.fullmatch(r"[ -~]*", path) or {*'"\\'} & {*path}:
            raise self._args.lacks("-u on a name that GNU's would escape")
        dated = f"{_c_quoted(path)}\t{times.show(stat.mtime_ns, '%F %T.%N %z')}"
        return codec.raw(f"{('---', '+++')[side]} {labels[side] if labels[side:] else dated}\n")

    async def files(self, paths: list[str], stats: list[Stat], is_nested: bool) -> None:
        p, args = self._p, self._args
        data = [b"" if s is _ABSENT else await p.read(x) for x, s in zip(paths, stats, strict=True)]
        if "strip-trailing-cr" in args:
            data = [content.replace(b"\r\n", b"\n") for content in data]
        names = " and ".join([*args.all("label"), *paths[len(args.all("label")) :]])
        is_binary = any(b"\0" in content[:4096] for content in data)
        is_loose = args.has("w", "b", "i") and not is_binary
        around = args.number("U", 3 * ("u" in args))
        changes = []
        if data[0] != data[1] and (is_loose or not (is_binary or "q" in args)):
            old, new = (with_ends(content) for content in data)
            keys = [
                [_comparable(args, x) for x in lines] if is_loose else lines for lines in (old, new)
            ]
            changes = changed_lines(keys[0], keys[1], around)
        if data[0] == data[1] or (is_loose and not changes):
            if "s" in args:
                p.print(f"Files {names} are identical")
        elif "q" in args or is_binary:
            self._say(f"{'Files' if 'q' in args else 'Binary files'} {names} differ")
        else:
            self.differs = True
            if is_nested:
                typed = [word for word in args.typed if word not in args.operands]
                p.print(" ".join(["diff", *map(_shell_quoted, typed), *map(_c_quoted, paths)]))
            if args.has("u", "U"):
                p.write(b"".join(self._title(side, paths[side], stats[side]) for side in (0, 1)))
                p.write(b"".join(unified(old, new, changes, around)))
            else:
                p.write(b"".join(_normal(old, new, changes)))
        await p.drain()

    async def directories(self, paths: list[str], stats: list[Stat]) -> None:
        p, args = self._p, self._args
        sides = [
            {} if s is _ABSENT else dict(p.files.scan(x)) for x, s in zip(paths, stats, strict=True)
        ]
        for name in sorted(sides[0].keys() | sides[1].keys(), key=codec.raw):
            if any(patterns.wildcard(glob).fullmatch(name) for glob in args.all("x")):
                continue
            if "N" not in args and not all(name in side for side in sides):
                self._say(f"Only in {paths[name in sides[1]]}: {name}")
                continue
            below = [inside(path, name) for path in paths]
            with p.continue_on_error():
                found = [side.get(name, _ABSENT) for side in sides]
                found = [
                    p.files.stat(x) if s.is_link else s for x, s in zip(below, found, strict=True)
                ]
                await self._entries(below, found)

    async def _entries(self, paths: list[str], stats: list[Stat]) -> None:
        kinds = {stat.is_dir for stat in stats if stat is not _ABSENT}
        if len(kinds) > 1:
            a, b = (
                "directory" if s.is_dir else f"regular {'' if s.size else 'empty '}file"
                for s in stats
            )
            self._say(f"File {paths[0]} is a {a} while file {paths[1]} is a {b}")
        elif kinds == {False}:
            await self.files(paths, stats, True)
        elif "r" in self._args:
            await self.directories(paths, stats)
        else:
            self._p.print(f"Common subdirectories: {paths[0]} and {paths[1]}")


def _shell_quoted(word: str) -> str:
    return f"'{word}'" if "=" in word else shlex.quote(word)


def _c_quoted(path: str) -> str:
    return f'"{path}"' if " " in path else path


@command(
    "diff",
    "u U|unified= q|brief s|report-identical-files r|recursive N|new-file x|exclude= label= "
    "i|ignore-case b|ignore-space-change w|ignore-all-space strip-trailing-cr",
    two_files,
    error_status=2,
)
async def diff(p: Process) -> int:
    def look(path: str) -> Stat:
        if path == "-" or path.startswith("/dev/"):
            return Stat(0, 0, time.time_ns(), 0, 1, 0)
        return (p.files.try_stat(path) or _ABSENT) if "N" in p.args else p.files.stat(path)

    paths, comparison = list(two_files(p.args)), _Comparison(p)
    stats = [look(path) for path in paths]
    if stats[0] is stats[1]:
        p.files.stat(paths[0])
    if all(stat.is_dir or stat is _ABSENT for stat in stats):
        await comparison.directories(paths, stats)
    else:
        for side in (side for side in (0, 1) if stats[side].is_dir):
            paths[side] = inside(paths[side], last_name(paths[1 - side]))
            stats[side] = look(paths[side])
        await comparison.files(paths, stats, False)
    return p.status or int(comparison.differs)


@command("cmp", "s|silent|quiet", two_files, error_status=2)
async def cmp(p: Process) -> int:
    paths = two_files(p.args)
    a, b = [await p.read(path) for path in paths]
    if a == b or "s" in p.args:
        return int(a != b)
    shorter = min(len(a), len(b))
    block = next(
        (i for i in range(0, shorter, 4096) if a[i : i + 4096] != b[i : i + 4096]), shorter
    )
    at = next((i for i in range(block, shorter) if a[i] != b[i]), shorter)
    if at == shorter:
        p.warn(f"EOF on {paths[len(b) < len(a)]} after byte {shorter}")
    else:
        line = a.count(b"\n", 0, at) + 1
        p.print(f"{paths[0]} {paths[1]} differ: byte {at + 1}, line {line}")
    return 1
