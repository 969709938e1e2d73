"""Which paths a command is limited to."""

import posixpath
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cache
from typing import NamedTuple, TypeVar

from dulwich import wildmatch

from isolates.shell import patterns
from isolates.shell.codec import raw
from isolates.shell.errors import Failure, Unsupported
from isolates.shell.git.errors import error, fatal
from workspaces.store.ignores import fold_stars

T = TypeVar("T")
_MAGIC = re.compile(r":\(([^)]*)\)|:([/!^]*):?")
_SHORT = {"/": "top", "!": "exclude", "^": "exclude"}


def _split_magic(word: str) -> tuple[set[str], str]:
    if not (found := _MAGIC.match(word)):
        return set(), word
    magic = set(found[1].split(",")) if found[1] else {_SHORT[sign] for sign in found[2] or ""}
    if not magic <= {"top", "exclude", "literal", "glob"}:
        raise Unsupported(f"git's pathspec {found[0][:40]}")
    return magic, word[found.end() :]


@cache
def _glob(pattern: str) -> re.Pattern[bytes]:
    return re.compile(wildmatch.translate(fold_stars(raw(pattern))), re.S)


def matches(pattern: str, name: str, by_segment: bool = False) -> bool:
    """With `by_segment`, only ** matches a slash. A malformed pattern matches nothing."""
    with suppress(Failure, wildmatch.MalformedPattern):
        if by_segment:
            return bool(_glob(pattern).fullmatch(raw(name)))
        return bool(patterns.wildcard(pattern).fullmatch(name))
    return False


def from_top(top: str, prefix: str, word: str) -> str:
    whole = posixpath.normpath(posixpath.join(top, prefix, word))
    if not f"{whole}/".startswith(f"{top}/"):
        raise fatal(f"{word}: '{word}' is outside repository at '{top}'")
    return whole[len(top) + 1 :]


class Pattern(NamedTuple):
    typed: str
    path: str
    is_wild: bool
    by_segment: bool

    def covers(self, path: str) -> bool:
        wants_directory = self.typed.endswith("/")
        if not self.path or path.startswith(f"{self.path}/"):
            return True
        if path == self.path:
            return not wants_directory
        pattern = self.path + "/" * wants_directory
        return self.is_wild and matches(pattern, path, self.by_segment)


class Pathspec:
    def __init__(self, words: Iterable[str] = (), top: str = "", prefix: str = "") -> None:
        self.wanted: list[Pattern] = []
        self.excluded: list[Pattern] = []
        for word in words:
            if not word:
                raise fatal("empty string is not a valid pathspec")
            magic, rest = _split_magic(word)
            path = from_top(top, "" if "top" in magic else prefix, rest)
            is_wild = "literal" not in magic and any(sign in rest for sign in "*?[\\")
            side = self.excluded if "exclude" in magic else self.wanted
            side.append(Pattern(word, path, is_wild, "glob" in magic))
        self._exact = {p.path for p in self.wanted if not p.typed.endswith("/")}

    def __bool__(self) -> bool:
        return bool(self.wanted or self.excluded)

    def covers(self, path: str) -> bool:
        is_wanted = (
            not self.wanted or path in self._exact or any(p.covers(path) for p in self.wanted)
        )
        return is_wanted and not any(pattern.covers(path) for pattern in self.excluded)

    def select(self, files: dict[str, T]) -> dict[str, T]:
        return {path: item for path, item in files.items() if self.covers(path)} if self else files

    def may_reach(self, directory: str) -> bool:
        return not self.wanted or any(
            p.is_wild or p.path.startswith(f"{directory}/") or p.covers(f"{directory}/")
            for p in self.wanted
        )

    def unmatched(self, paths: Collection[str]) -> list[Pattern]:
        rest = (p for p in self.wanted if p.path not in self._exact or p.path not in paths)
        return [pattern for pattern in rest if not any(map(pattern.covers, paths))]

    def require_matches(self, paths: Collection[str]) -> None:
        for pattern in self.unmatched(paths):
            raise error(f"pathspec '{pattern.typed}' did not match any file(s) known to git")
