"""One run of git: its directory, its command line and its output."""

import posixpath
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import TypeVar

from isolates.shell import codec
from isolates.shell.errors import FileError
from isolates.shell.git import config, unsupported
from isolates.shell.git.config import Config
from isolates.shell.git.errors import fatal
from isolates.shell.git.names import quoted
from isolates.shell.git.options import CommandLine
from isolates.shell.git.pathspec import Pathspec
from isolates.shell.git.repository import Repository, find_top
from isolates.shell.git.revisions import Revisions, unknown
from isolates.shell.link import Files
from isolates.shell.process import Process


class Git:
    def __init__(self, process: Process, line: CommandLine) -> None:
        self.process, self.line, self.args = process, line, line.args
        self.words = line.words
        path = posixpath.join(process.files.cwd, *line.directories)
        try:
            self.files = Files(process.files.link, process.files.call("realpath", f"{path}/."))
        except FileError as problem:
            raise fatal(f"cannot change to '{path}': {problem.reason}") from None

    def open(self, top: str) -> Repository:
        repo = Repository(self.files, top, self.process.context.env, self.line.overrides)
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
        return Config(config.SYSTEM + self.line.overrides)

    @property
    def prefix(self) -> str:
        return self.files.cwd[len(self.repo.top) + 1 :]

    @cached_property
    def revisions(self) -> Revisions:
        return Revisions(self.repo, self.prefix)

    def pathspec(self, words: list[str]) -> Pathspec:
        return Pathspec(words, self.repo.top, self.prefix)

    def revisions_and_paths(self) -> tuple[list[str], Pathspec]:
        words, paths = self.args.operands, self.line.paths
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


Run = TypeVar("Run", bound=Callable[[Git], Awaitable[int | None]])
SUBCOMMANDS: dict[str, Callable[[Git], Awaitable[int | None]]] = {}


def subcommand(run: Run) -> Run:
    SUBCOMMANDS[run.__name__.strip("_").replace("_", "-")] = run
    return run
