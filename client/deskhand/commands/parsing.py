"""What the commands' arguments have in common."""

import argparse
import re
from typing import NoReturn

from deskhand.commands.printing import printable

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_ALL = "all"


class Parser(argparse.ArgumentParser):
    """Each example is what follows the command's name. `misuse` is the exit code for an error."""

    def __init__(
        self,
        name: str,
        description: str,
        *examples: str,
        workspace: bool = True,
        json: bool = True,
        misuse: int = 2,
    ) -> None:
        lines = [f"  deskhand {name} {example}".rstrip() for example in examples]
        super().__init__(
            prog=f"deskhand {name}",
            description=description,
            epilog="\n".join(["examples:", *lines]).replace("%", "%%"),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,  # A new option must not change what a script means.
        )
        self._misuse = misuse
        if workspace:
            self.add_argument("workspace", metavar="WORKSPACE")
        if json:
            self.flag("--json", "print JSON")

    def flag(self, names: str, help: str) -> None:
        self.add_argument(*names.split(), action="store_true", help=help)

    def repeatable(self, name: str, metavar: str, help: str) -> None:
        self.add_argument(name, action="append", metavar=metavar, help=f"{help}; repeatable")

    def pairs(self, name: str, metavar: str, help: str) -> None:
        help = f"{help}; repeatable"
        self.add_argument(name, action="append", type=_pair, default=[], metavar=metavar, help=help)

    def limit(self, default: int) -> None:
        help = f"the newest N, or `{_ALL}` (default: {default})"
        self.add_argument("-n", "--limit", type=_limit, default=default, metavar="N", help=help)

    def read(self, arguments: list[str]) -> argparse.Namespace:
        """Options may come anywhere before a `--`."""
        return self.parse_intermixed_args(arguments)

    def error(self, message: str) -> NoReturn:
        self.exit(self._misuse, f"{self.prog}: {printable(message)}. See `{self.prog} --help`.\n")


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"{text!r} is not like NAME=VALUE")
    return name, value


def _limit(text: str) -> int | None:
    if text != _ALL and not (text.isdecimal() and int(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is neither a count nor `{_ALL}`")
    return None if text == _ALL else int(text)


def duration(text: str) -> float:
    """Returns the duration in seconds."""
    found = re.fullmatch(r"(\d{1,10}(?:\.\d+)?)([smhd]?)", text)
    if not found or not float(found[1]):
        raise argparse.ArgumentTypeError(f"{text!r} is not a time like 90, 30s, 5m, 12h or 7d")
    return float(found[1]) * _SECONDS[found[2]]


def number_or_name(text: str) -> int | str:
    """A number is a revision. Any other text names a snapshot or an execution."""
    return int(text) if text.isdecimal() else text
