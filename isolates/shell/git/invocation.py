"""One run of git: its directory, its command line and its output."""

import posixpath
import re
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import NamedTuple

from isolates.shell import codec
from isolates.shell.errors import FileError, Unsupported
from isolates.shell.git import config, unsupported
from isolates.shell.git.config import Config
from isolates.shell.git.errors import GitError, fatal
from isolates.shell.git.names import quoted
from isolates.shell.git.pathspec import Pathspec
from isolates.shell.git.repository import Repository, find_top
from isolates.shell.git.revisions import Revisions, unknown
from isolates.shell.link import Files
from isolates.shell.process import Process
from isolates.shell.usage import Options

_GLOBAL = Options("C= c= P|no-pager no-optional-locks v|version", in_order=True)
_VALUES = {
    "M": r"[0-9]{0,2}|[0-9]{1,3}%",
    "color": "never|auto",
    "decorate": "|short|no|auto",
    "diff-filter": "(?i)[acdmrtu]+",
    "porcelain": "|v1",
    "short": "[0-9]{0,2}",
    "sort": "-?(refname|v:refname|version:refname)",
    "X": "ours|theirs",
    "U": "[0-9]{1,9}",
    "depth": "[1-9][0-9]{0,8}",
    "skip": "[0-9]{1,9}",
}


def _override(word: str) -> tuple[str, str]:
    key, equals, value = word.partition("=")
    try:
        return config.normal(key), value if equals else "true"
    except GitError:
        raise Unsupported(f"`git -c {key[:60]}`") from None


class Git:
    def __init__(self, process: Process) -> None:
        """Raises Unsupported for a command line or a variable that only real git would take."""
        first = _GLOBAL.parse("git", process.args.operands)
        self.command, *rest = ["version"] if "v" in first else first.operands or ["help"]
        if self.command not in SUBCOMMANDS:
            raise first.lacks(self.command)
        cut = rest.index("--") if "--" in rest else len(rest)
        self.args = SUBCOMMANDS[self.command].options.parse(f"git {self.command}", rest[:cut])
        self.paths = rest[cut + 1 :] if cut < len(rest) else None  # They follow `--`.
        self.words = self.args.operands + (self.paths or [])
        self.process, self._overrides = process, [*map(_override, first.all("c"))]
        self._check()
        path = posixpath.join(process.files.cwd, *first.all("C"))
        try:
            self.files = Files(process.files.link, process.files.call("realpath", f"{path}/."))
        except FileError as problem:
            raise fatal(f"cannot change to '{path}': {problem.reason}") from None

    def _check(self) -> None:
        for option, value in self.args.given:
            if value and not re.fullmatch(_VALUES.get(option, ".*"), value, re.S):
                raise self.args.lacks(f"{'-' * min(len(option), 2)}{option}={value}")
        if ("color", "") in self.args.given:
            raise self.args.lacks("--color")
        if len(self.words) > SUBCOMMANDS[self.command].most_words:
            raise self.args.lacks(f"with {len(self.words)} operands")
        unsupported.check_variables(self.process.context.env)
        unsupported.check_settings(self._overrides)

    def open(self, top: str) -> Repository:
        repo = Repository(self.files, top, self.process.context.env, self._overrides)
        unsupported.check_repository(repo.git_dir, repo.config.pairs)
        return repo

    @cached_property
    def repo(self) -> Repository:
        if (top := find_top(self.files)) is None:
            raise fatal("not a git repository (or any of the parent directories): .git")
        return self.open(top)

    @property
    def outer_config(self) -> Config:
        """These settings hold outside any repository."""
        return Config(config.SYSTEM + self._overrides)

    @property
    def prefix(self) -> str:
        return self.files.cwd[len(self.repo.top) + 1 :]

    @cached_property
    def revisions(self) -> Revisions:
        return Revisions(self.repo, self.prefix)

    def pathspec(self, words: list[str]) -> Pathspec:
        return Pathspec(words, self.repo.top, self.prefix)

    def revisions_and_paths(self) -> tuple[list[str], Pathspec]:
        words, paths = self.args.operands, self.paths
        count = next((n for n, w in enumerate(words) if not self.revisions.range(w)), len(words))
        for word in words[count:]:
            if paths is not None:
                raise fatal(f"bad revision '{word}'")
            if not (
                word[:2] in (":!", ":^", ":(", ":/")
                or {*word} & {*"*?["}
                or self.files.try_stat(word, False)
            ):
                raise unknown(word)
        return words[:count], self.pathspec(words[count:] + (paths or []))

    def relative(self, path: str) -> str:
        if not self.prefix:
            return path
        return posixpath.relpath(f"/{path}", f"/{self.prefix}") + "/" * path.endswith("/")

    def quoted(self, path: str, spaces: bool = False) -> str:
        return quoted(path, self.repo.config.flag("core.quotepath", True), spaces)

    def print(self, *lines: str) -> None:
        for line in lines:
            self.process.print(line)

    def record(self, lead: str, path: str) -> None:
        """Prints a line that ends in a path, in the way that -z asks for."""
        is_raw = "z" in self.args
        self.process.print(lead + (path if is_raw else self.quoted(path)), "\0" if is_raw else "\n")

    def say(self, *lines: str) -> None:
        """Prints unless -q was given."""
        if "q" not in self.args:
            self.print(*lines)

    def warn(self, line: str) -> None:
        self.process.write(codec.raw(line + "\n"), 2)

    def note(self, line: str) -> None:
        if "q" not in self.args:
            self.warn(line)


Run = Callable[[Git], Awaitable[int | None]]


class Subcommand(NamedTuple):
    run: Run
    options: Options
    most_words: int


SUBCOMMANDS: dict[str, Subcommand] = {}


def subcommand(options: str, digits: str = "", most_words: int = 1 << 30) -> Callable[[Run], Run]:
    """Enters a function in the table under its own name. Any option not listed is refused."""

    def register(run: Run) -> Run:
        name = run.__name__.strip("_").replace("_", "-")
        SUBCOMMANDS[name] = Subcommand(run, Options(options, digits), most_words)
        return run

    return register
