"""Each command's options. An option that is not listed is refused, never ignored."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from isolates.shell.errors import Failure, Unsupported
from isolates.shell.nodes import UNKNOWN

OPERAND = "operand"  # As `digits`, this makes -NUMBER an operand and not an option.
_SIZE = re.compile(r"([0-9]{1,18})(?:([kKMG])(iB|B)?)?")


@dataclass
class Args:
    """Options go by the first of their names. Before a script runs, a value may hold UNKNOWN."""

    name: str
    given: list[tuple[str, str]] = field(default_factory=list)
    operands: list[str] = field(default_factory=list)
    typed: list[str] = field(default_factory=list)

    def __contains__(self, option: str) -> bool:
        return any(name == option for name, _ in self.given)

    def has(self, *options: str) -> bool:
        return bool(self.last_of(*options))

    def last_of(self, *options: str) -> str:
        return next((name for name, _ in reversed(self.given) if name in options), "")

    def all(self, option: str) -> list[str]:
        return [value for name, value in self.given if name == option]

    def get(self, option: str, default: str = "") -> str:
        return [default, *self.all(option)][-1]

    def number(self, option: str, default: int = 0, least: int = 0) -> int:
        found = size(self.get(option)) if option in self else default
        if option in self and found < least:
            raise self.lacks(f"-{option} {found}")
        return found

    def lacks(self, what: str) -> Unsupported:
        return Unsupported(f"`{self.name} {what[:60]}`")


def size(text: str) -> int:
    if not (found := _SIZE.fullmatch(text)):
        raise Unsupported(f"a reading of {text[:40]!r} as a number")
    power = " KMG".index((found[2] or " ").upper())
    return int(int(found[1]) * (1000 if found[3] == "B" else 1024) ** power)


def named_files(args: Args) -> list[str]:
    return args.operands or ["-"]


def two_files(args: Args) -> list[str]:
    if len(args.operands) != 2:
        raise Failure("expected two files")
    return args.operands


def no_input(args: Args) -> list[str]:
    return []


def only_stdin(args: Args) -> list[str]:
    return ["-"]


Inputs = Callable[[Args], list[str]]  # It returns what a command will read. "-" is stdin.
# A command takes a `Process`, which holds its `Args` and so cannot be imported here.
Handler = Callable[[Any], Awaitable[int | None]]
Run = TypeVar("Run", bound=Handler)


class Options:
    """`spec` is like "q|quiet n|lines= i|in-place?": = takes a value, and ? may have one attached.
    `digits` is the option that -NUMBER stands for. With `in_order`, options end at an operand."""

    def __init__(self, spec: str, digits: str = "", in_order: bool = False) -> None:
        self.digits, self.in_order = digits, in_order
        self.spellings = {
            spelling: (entry.rstrip("=?").split("|")[0], entry[-1] if entry[-1] in "=?" else "")
            for entry in spec.split()
            for spelling in entry.rstrip("=?").split("|")
        }

    def parse(self, name: str, argv: list[str]) -> Args:
        args, rest = Args(name, typed=argv), argv[::-1]
        while rest:
            word = rest.pop()
            if word == "--":
                break
            is_negative = self.digits == OPERAND and word[1:2] in ".0123456789"
            if word == "-" or not word.startswith("-") or is_negative:
                args.operands.append(word)
                if self.in_order:
                    break
            elif self.digits and word[1:].replace(UNKNOWN, "1").isdigit():
                args.given.append((self.digits, word[1:]))
            else:
                self._option(args, word, rest)
        args.operands += reversed(rest)
        return args

    def _option(self, args: Args, word: str, rest: list[str]) -> None:
        is_long, tail = word.startswith("--"), word[1:]
        while tail:
            spelling, equals, tail = tail[1:].partition("=") if is_long else (tail[0], "", tail[1:])
            if spelling not in self.spellings or is_long != (len(spelling) > 1):
                raise args.lacks(("--" if is_long else "-") + spelling)
            name, kind = self.spellings[spelling]
            if (not kind and equals) or (kind == "=" and not (tail or equals or rest)):
                raise args.lacks(word)
            if not kind or (kind == "?" and not tail):
                args.given.append((name, ""))
                continue
            args.given.append((name, tail if tail or equals or kind != "=" else rest.pop()))
            return


@dataclass(frozen=True)
class Usage:
    run: Handler
    options: Options | None
    inputs: Inputs
    error_status: int  # The command exits with this status after an error.

    def parse(self, name: str, argv: list[str]) -> Args:
        return self.options.parse(name, argv) if self.options else Args(name, [], list(argv))


COMMANDS: dict[str, Usage] = {}


def command(
    names: str,
    options: str | None = "",
    inputs: Inputs = named_files,
    *,
    error_status: int = 1,
    digits: str = "",
    in_order: bool = False,
) -> Callable[[Run], Run]:
    """With None for `options`, the command reads its arguments itself."""
    table = None if options is None else Options(options, digits, in_order)

    def register(run: Run) -> Run:
        usage = Usage(run, table, inputs, error_status)
        COMMANDS.update(dict.fromkeys(names.split(), usage))
        return run

    return register
