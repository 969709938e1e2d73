"""What `.gitignore` and `.gitattributes` say about a path."""

import re
from collections.abc import Callable

from isolates.shell.git.names import parent
from isolates.shell.git.wildmatch import Rule

Reader = Callable[[str, str], str]  # The text of a named file in a directory, or nothing.
Settings = dict[str, str | bool | None]


def _lines(text: str) -> list[str]:
    lines = text.removeprefix("\ufeff").replace("\r\n", "\n").split("\n")
    return [line for line in lines if line.strip() and not line.startswith("#")]


def _exclusions(text: str, directory: str) -> list[tuple[Rule, bool]]:
    lines = (re.sub(r"(?<![\\ ]) +$", "", line) for line in reversed(_lines(text)))
    return [(Rule.of(line.removeprefix("!"), directory), line[0] != "!") for line in lines]


class Ignores:
    def __init__(self, read: Reader, exclude: str) -> None:
        self._read, self._exclude = read, _exclusions(exclude, "")
        self._rules: dict[str, list[tuple[Rule, bool]]] = {}
        self._directories = {"": False}

    def _in(self, directory: str) -> list[tuple[Rule, bool]]:
        if directory not in self._rules:
            above = self._in(parent(directory)) if directory else self._exclude
            own = _exclusions(self._read(directory, ".gitignore"), directory)
            self._rules[directory] = own + above
        return self._rules[directory]

    def covers(self, path: str, is_dir: bool = False) -> bool:
        directory = parent(path)
        if directory not in self._directories:
            self._directories[directory] = self.covers(directory, True)
        verdicts = (verdict for rule, verdict in self._in(directory) if rule.covers(path, is_dir))
        return self._directories[directory] or next(verdicts, False)


def _settings(words: list[str]) -> Settings:
    found: Settings = {}
    for word in words:
        name, equals, value = word.lstrip("-!").partition("=")
        found[name] = value if equals else {"-": False, "!": None}.get(word[0], True)
        if word == "binary":
            found |= {"text": False, "diff": False, "merge": False}
    return found


def _assignments(text: str, directory: str) -> list[tuple[Rule, Settings]]:
    lines = map(str.split, _lines(text))
    return [(Rule.of(words[0], directory), _settings(words[1:])) for words in lines]


class Attributes:
    def __init__(self, read: Reader, overrides: str) -> None:
        self._read, self._overrides = read, _assignments(overrides, "")
        self._rules: dict[str, list[tuple[Rule, Settings]]] = {}

    def _in(self, directory: str) -> list[tuple[Rule, Settings]]:
        if directory not in self._rules:
            above = self._in(parent(directory)) if directory else []
            own = _assignments(self._read(directory, ".gitattributes"), directory)
            self._rules[directory] = above + own
        return self._rules[directory]

    def of(self, path: str) -> Settings:
        found: Settings = {}
        for rule, settings in self._in(parent(path)) + self._overrides:
            if rule.covers(path, False):
                found |= settings
        return found
