"""find. It visits names in byte order."""

import re
import time
from dataclasses import dataclass
from typing import Any

from isolates.shell import escapes, modes, patterns, times
from isolates.shell.commands.listing import padded
from isolates.shell.commands.paths import inside, last_name, parent
from isolates.shell.errors import Failure, Unsupported
from isolates.shell.link import Stat
from isolates.shell.process import Process
from isolates.shell.usage import Args, command, no_input

_FORMAT = re.compile(r"%(-?[0-9]{0,3})(T.|.?)", re.S)
_SIZES = {"c": 1, "b": 512, "": 512, "k": 1 << 10, "M": 1 << 20, "G": 1 << 30}
_PLAIN = "-true -false -empty -executable -prune -quit -print -print0 -delete".split()
_VALUED = """
    -name -iname -path -ipath -wholename -regex -type -xtype -size -perm -mtime -mmin -newer
    -newermt -printf
""".split()
_ACTIONS = ("-print", "-print0", "-printf", "-delete", "-exec")
_BATCH_BYTES = 128 * 1024

Node = tuple[Any, ...]  # A node is a word of the expression, then its operands.


@dataclass
class _Visit:
    path: str
    top: str
    depth: int
    stat: Stat
    is_pruned: bool = False


class _Query:
    def __init__(self, args: Args) -> None:
        self._args, self._words = args, list(args.operands)
        self.follows = self._skip("-L")
        self.tops = []
        while self._words and not re.fullmatch(r"-.+|[(!]", self._words[0]):
            self.tops.append(self._words.pop(0))
        self.tops = self.tops or ["."]
        self.depths = {"-mindepth": 0, "-maxdepth": 1 << 30}
        self.is_depth_first = False
        self.leaves: list[Node] = []
        self.root = self._expression() if self._words else ("-true",)
        if self._words:
            raise Failure(f"unexpected '{self._words[0]}'")
        if not any(leaf[0] in _ACTIONS for leaf in self.leaves):
            self.root = ("-a", self.root, ("-print",))

    def _skip(self, *words: str) -> bool:
        return bool(self._words and self._words[0] in words and self._words.pop(0))

    def _next(self) -> str:
        if not self._words:
            raise Failure("the expression ends too soon")
        return self._words.pop(0)

    def _expression(self) -> Node:
        node = self._term()
        while self._words and self._words[0] not in ("-o", "-or", ")"):
            self._skip("-a", "-and")
            node = ("-a", node, self._term())
        return ("-o", node, self._expression()) if self._skip("-o", "-or") else node

    def _term(self) -> Node:
        word = self._next()
        if word in ("!", "-not"):
            return ("!", self._term())
        if word == "(":
            node = self._expression()
            self._next()
            return node
        if word in self.depths:
            self.depths[word] = Args("find", [(word, self._next())]).number(word)
        self.is_depth_first |= word in ("-depth", "-delete")
        if word in (*self.depths, "-depth"):
            return ("-true",)
        if not word.startswith("-"):
            raise Failure(f"paths must precede expression: '{word}'")
        if word not in (*_PLAIN, *_VALUED, "-exec"):
            raise self._args.lacks(word)
        if word == "-exec":
            self.leaves.append(self._exec())
        else:
            self.leaves.append((word, self._next()) if word in _VALUED else (word,))
        return self.leaves[-1]

    def _exec(self) -> Node:
        argv: list[str] = []
        while (word := self._next()) != ";":
            if word == "+" and argv[-1:] == ["{}"]:
                return ("-exec", argv[:-1], [])  # The list collects the paths that wait for it.
            argv.append(word)
        return ("-exec", argv, None)


def _comparison(text: str, units: str = "") -> tuple[str, int, str]:
    if not (found := re.fullmatch(rf"([-+]?)([0-9]{{1,15}})([{units}\n]?)", text)):
        raise Unsupported(f"a reading of {text[:20]!r} in `find`")
    return found[1], int(found[2]), found[3]


def _holds(sign: str, actual: int, wanted: int) -> bool:
    return actual > wanted if sign == "+" else actual < wanted if sign else actual == wanted


def _emacs(pattern: str) -> str:
    """In find's default dialect, + and ? are operators and groups need backslashes."""
    if re.search(r"\\[{}]|\[:", pattern):
        raise Unsupported("this pattern in `find -regex`")
    swap = {"+": "\\+", "?": "\\?", "\\+": "+", "\\?": "?"}
    basic = re.sub(r"\[\^?\]?[^]]*\]|\\.|[+?]", lambda found: swap.get(found[0], found[0]), pattern)
    return patterns.translate(basic, extended=False, by_line=False)


def _kind(stat: Stat) -> str:
    return "d" if stat.is_dir else "l" if stat.is_link else "f"


def _field(visit: _Visit, letter: str) -> object:
    stat = visit.stat
    if letter == "T@":
        return times.show(stat.mtime_ns, "%s.%N0")
    if len(letter) == 2 and letter[1] in "YmdHMF":
        return times.show(stat.mtime_ns, f"%{letter[1]}")
    fields = {
        "p": visit.path,
        "f": last_name(visit.path) + "/" * visit.path.endswith("/"),
        "h": parent(visit.path),
        "P": visit.path[len(visit.top) :].lstrip("/"),
        "s": stat.size,
        "y": _kind(stat),
        "m": int(f"{stat.mode:o}"),
        "M": modes.shown(stat),
        "d": visit.depth,
        "%": "%",
    }
    if letter not in fields:
        raise Unsupported(f"the format %{letter} of `find`")
    return fields[letter]


def _formatted(template: str, visit: _Visit) -> str:
    return _FORMAT.sub(lambda f: padded(f[1], _field(visit, f[2])), escapes.expand(template))


class _Finder:
    def __init__(self, p: Process, query: _Query) -> None:
        self._p, self._query, self._now = p, query, time.time_ns()
        self.has_quit = False
        self._moments = {
            value: p.files.stat(value, query.follows).mtime_ns
            if word == "-newer"
            else times.parse(value)
            for word, value, *_ in (leaf for leaf in query.leaves if leaf[0].startswith("-newer"))
        }

    async def walk(self, visit: _Visit, above: tuple[int, ...] = ()) -> None:
        p, query = self._p, self._query
        if query.follows and visit.stat.is_link:
            visit.stat = p.files.try_stat(visit.path) or visit.stat
        if visit.stat.ino in above:
            raise Failure(f"File system loop detected at '{visit.path}'")
        is_evaluated = visit.depth >= query.depths["-mindepth"]
        if is_evaluated and not query.is_depth_first:
            await self._evaluate(query.root, visit)
        if visit.stat.is_dir and not visit.is_pruned and visit.depth < query.depths["-maxdepth"]:
            for name, stat in p.files.scan(visit.path):
                below = _Visit(inside(visit.path, name), visit.top, visit.depth + 1, stat)
                try:
                    if not self.has_quit:
                        await self.walk(below, (*above, visit.stat.ino))
                except Failure as failure:
                    p.fail(failure)
            if p.is_full:
                await p.drain()
        if is_evaluated and query.is_depth_first:
            await self._evaluate(query.root, visit)

    async def _evaluate(self, node: Node, visit: _Visit) -> bool:
        word = node[0]
        if self.has_quit:
            return False
        if word == "-a":
            return await self._evaluate(node[1], visit) and await self._evaluate(node[2], visit)
        if word == "-o":
            return await self._evaluate(node[1], visit) or await self._evaluate(node[2], visit)
        if word == "!":
            return not await self._evaluate(node[1], visit)
        if word == "-exec":
            return await self._exec(node, visit.path)
        return self._test(word, node[1], visit) if node[1:] else self._plain(word, visit)

    def _plain(self, word: str, visit: _Visit) -> bool:
        files, path, stat = self._p.files, visit.path, visit.stat
        if word in ("-print", "-print0"):
            self._p.print(path, "\n" if word == "-print" else "\0")
        elif word == "-empty":
            return not files.scan(path) if stat.is_dir else stat.is_file and not stat.size
        elif word == "-executable":
            return bool((found := files.try_stat(path)) and (found.is_dir or found.mode & 0o111))
        elif word == "-delete" and path != ".":
            files.remove(path, stat)
        visit.is_pruned |= word == "-prune"
        self.has_quit |= word == "-quit"
        return word != "-false"

    def _test(self, word: str, value: str, visit: _Visit) -> bool:
        path, stat = visit.path, visit.stat
        if word.endswith(("name", "path")):
            subject = last_name(path) if word in ("-name", "-iname") else path
            return bool(patterns.wildcard(value, word[1] == "i").fullmatch(subject))
        if word.endswith("type"):
            behind = self._p.files.try_stat(path) if word == "-xtype" and stat.is_link else None
            return _kind(behind or stat) in value
        if word == "-regex":
            return bool(patterns.compile_posix(_emacs(value)).fullmatch(path))
        if word == "-size":
            sign, count, unit = _comparison(value, "cbkMG")
            return _holds(sign, -(-stat.size // _SIZES[unit]), count)
        if word == "-perm":
            wanted = modes.changed(value.lstrip("-/"), 0, stat.is_dir, umask=0)
            shared = stat.mode & wanted
            return {"-": shared == wanted, "/": bool(shared or not wanted)}.get(
                value[0], stat.mode == wanted
            )
        if word in ("-mtime", "-mmin"):
            (sign, count, _), age = _comparison(value), (self._now - stat.mtime_ns) // times.SECOND
            return _holds(
                sign, age // 86400 if word == "-mtime" else age // 60 + (sign != "-"), count
            )
        if word == "-printf":
            self._p.print(_formatted(value, visit), "")
            return True
        return stat.mtime_ns > self._moments[value]

    async def _exec(self, node: Node, path: str) -> bool:
        _, argv, waiting = node
        if waiting is None:
            return not await self._spawn([word.replace("{}", path) for word in argv])
        waiting.append(path)
        if not len(waiting) % 64 and sum(map(len, waiting)) + len(waiting) > _BATCH_BYTES:
            await self.flush(node)
        return True

    async def flush(self, node: Node) -> None:
        _, argv, waiting = node
        if waiting and await self._spawn(argv + waiting):
            self._p.status = 1
        del (waiting or [])[:]

    async def _spawn(self, argv: list[str]) -> int:
        await self._p.drain()
        return await self._p.shell.spawn(self._p.context, argv)


@command("find", None, no_input)
async def find(p: Process) -> None:
    query = _Query(p.args)
    # What is not supported is refused before anything is printed or deleted.
    sample = _Visit(".", ".", 0, Stat(1, 0, 0, 0, 1, 1))
    for word, *values in query.leaves:
        if word in ("-size", "-mtime", "-mmin"):
            _comparison(values[0], "cbkMG" if word == "-size" else "")
        elif word == "-regex":
            _emacs(values[0])
        elif word == "-printf":
            _formatted(values[0], sample)
        elif word in ("-type", "-xtype") and not re.fullmatch("[fdlpsbc](,[fdlpsbc])*", values[0]):
            raise p.args.lacks(f"{word} {values[0]}")
    finder = _Finder(p, query)
    for top in query.tops:
        with p.continue_on_error():
            await finder.walk(_Visit(top, top, 0, p.files.stat(top, follow=False)))
    for leaf in query.leaves:
        if leaf[0] == "-exec":
            await finder.flush(leaf)
