"""What `.gitignore` and `.gitattributes` say about a path, and the line ends that follow."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from dulwich import attrs, ignore
from dulwich.wildmatch import MalformedPattern

from isolates.shell.codec import raw, text
from isolates.shell.errors import Unsupported
from isolates.shell.git.names import parent
from workspaces.store.ignores import patterns, rule_lines

Reader = Callable[[str, str], bytes]  # It gives a named file of a directory, or nothing.
Settings = Mapping[bytes, attrs.AttributeValue]
_BINARY = re.compile(rb"(?<=\S)[ \t]+binary(?!\S)")
_CONTROLS = bytes({*range(32), 127} - {*b"\b\t\n\f\r\033"})


def _exclusions(data: bytes, directory: str) -> list[tuple[ignore.Pattern, int]]:
    """The last pattern comes first. Each has the length of the prefix that it does not see."""
    start = len(raw(directory)) + bool(directory)
    return [(pattern, start) for pattern in patterns(data)][::-1]


class Ignores:
    """It judges each directory once. dulwich's manager does so again for every file below."""

    def __init__(self, read: Reader, exclude: bytes) -> None:
        self._read, self._exclude = read, _exclusions(exclude, "")
        self._rules: dict[str, list[tuple[ignore.Pattern, int]]] = {}
        self._directories = {"": False}

    def _in(self, directory: str) -> list[tuple[ignore.Pattern, int]]:
        if directory not in self._rules:
            above = self._in(parent(directory)) if directory else self._exclude
            own = _exclusions(self._read(directory, ".gitignore"), directory)
            self._rules[directory] = own + above
        return self._rules[directory]

    def covers(self, path: str, is_dir: bool = False) -> bool:
        directory, name = parent(path), raw(path)
        if directory not in self._directories:
            self._directories[directory] = self.covers(directory, True)
        matching = (rule for rule, at in self._in(directory) if rule.matches(name[at:], is_dir))
        return self._directories[directory] or next((rule.is_exclude for rule in matching), False)


def _assignments(data: bytes, directory: bytes = b"") -> list[Any]:
    """`binary` is expanded where it stands, because a later word on its line overrides it."""
    found, expanded = [], _BINARY.sub(b" -text -diff -merge", data)
    for pattern, settings in attrs.parse_git_attributes(rule_lines(expanded)):
        with suppress(MalformedPattern):
            found.append((attrs.Pattern(pattern, directory), settings))
    return found


def attributes(read: Reader, overrides: bytes) -> Callable[[str], Settings]:
    def load(directory: bytes) -> list[Any]:
        return _assignments(read(text(directory), ".gitattributes"), directory)

    last = _assignments(overrides)
    known = attrs.GitAttributes(load(b""), directory_loader=load, info_patterns=last)
    return lambda path: known.match_path(raw(path))


def _looks_like_text(data: bytes) -> bool:
    """This is git's test for `text=auto`. dulwich's looks only for a NUL."""
    if b"\0" in data or data.count(b"\r") != data.count(b"\r\n"):
        return False
    printable = len(data.translate(None, _CONTROLS))
    return printable >> 7 >= len(data) - printable


def _text_mode(settings: Settings) -> bytes | bool:
    """Returns False, True or b"auto"."""
    for name in (b"ident", b"working-tree-encoding", b"crlf"):
        if settings.get(name):
            raise Unsupported(f"git's attribute `{name.decode()}`")
    mode = settings.get(b"text")
    return bool(settings.get(b"eol")) if mode is None else mode


def to_blob(data: bytes, settings: Settings, staged: Callable[[], bytes]) -> bytes:
    if not (mode := _text_mode(settings)) or b"\r\n" not in data:
        return data
    if mode == b"auto" and (not _looks_like_text(data) or b"\r\n" in staged()):
        return data
    return data.replace(b"\r\n", b"\n")


def to_file(data: bytes, settings: Settings) -> bytes:
    if not (mode := _text_mode(settings)) or settings.get(b"eol") != b"crlf":
        return data
    if mode == b"auto" and (b"\r" in data or not _looks_like_text(data)):
        return data
    return re.sub(rb"(?<!\r)\n", b"\r\n", data)
