"""Config files. An edit leaves every other line as it was.

dulwich's `ConfigFile` drops comments, merges sections, and writes a `;` in a value unquoted.
"""

from collections.abc import Iterator
from typing import NamedTuple

import regex

from isolates.shell.git.errors import error, fatal

# These are the same as the container's system config.
SYSTEM = [
    ("safe.directory", "*"),
    ("user.name", "Agent"),
    ("user.email", "agent@deskhand.invalid"),
    ("init.defaultbranch", "main"),
]
_TOKEN = regex.compile(
    r"""\s++|[#;].*+|\[(?P<section>[\w.-]++)(?:[ \t]++"(?P<sub>(?:[^"\\\n]|\\.)*+)")?\]
    |(?P<name>[A-Za-z][A-Za-z0-9-]*+)[ \t\r]*+
     (?:=(?P<value>(?:[^"\\\n#;]|\\[\s\S]|"(?:[^"\\\n]|\\[\s\S])*+")*+))?(?:[#;].*+)?(?:\n|\Z)""",
    regex.X,
)
_KEY = regex.compile(r"([A-Za-z0-9-]+)(\.[^\n]*)?\.([A-Za-z][A-Za-z0-9-]*)")
_ESCAPES = {"n": "\n", "t": "\t", "b": "\b", "\n": ""}


class _Line(NamedTuple):
    section: str
    name: str  # It is empty for the section's heading.
    value: str
    start: int
    end: int


def _value(text: str) -> str:
    result, spaces, is_quoted = list[str](), 0, False
    for piece in regex.findall(r"\\.|.", text, regex.S):
        if piece.isspace() and not is_quoted:
            spaces += bool(result)
            continue
        is_quoted ^= piece == '"'
        plain = _ESCAPES.get(piece[1], piece[1]) if len(piece) == 2 else piece.strip('"')
        result.append(" " * spaces + plain)
        spaces = 0
    return "".join(result)


def _lines(text: str) -> Iterator[_Line]:
    at, section = 0, ""
    while at < len(text):
        if not (found := _TOKEN.match(text, at)):
            raise fatal(f"bad config line {text.count(chr(10), 0, at) + 1} in file .git/config")
        start, at = at, found.end()
        while found.lastgroup and start and text[start - 1] in " \t":
            start -= 1
        if found["section"]:
            sub = "" if found["sub"] is None else "." + regex.sub(r"\\(.)", r"\1", found["sub"])
            section = found["section"].lower() + sub
            yield _Line(section, "", "", start, at + (text[at : at + 1] == "\n"))
        elif found["name"]:
            value = "true" if found["value"] is None else _value(found["value"])
            yield _Line(section, found["name"].lower(), value, start, at)


def _split(key: str) -> tuple[str, str]:
    if not (found := _KEY.fullmatch(key)):
        raise error(f"invalid key: {key}", 1 if "." in key else 2)
    return found[1].lower() + (found[2] or ""), found[3]


def normal(key: str) -> str:
    section, name = _split(key)
    return f"{section}.{name.lower()}"


def parse(text: str) -> list[tuple[str, str]]:
    return [(f"{line.section}.{line.name}", line.value) for line in _lines(text) if line.name]


def is_true(value: str) -> bool:
    return value.lower() not in ("", "false", "no", "off", "0")


def _heading(section: str) -> str:
    first, dot, sub = section.partition(".")
    sub = sub.replace("\\", "\\\\").replace('"', '\\"')
    return f'[{first} "{sub}"]\n' if dot else f"[{first}]\n"


def _without(text: str, lines: list[_Line]) -> str:
    for line in reversed(lines):
        text = text[: line.start] + text[line.end :]
    return text


def with_value(text: str, key: str, value: str, *, add: bool = False) -> str:
    section, name = _split(key)
    quote = '"' * (value != value.strip(" ") or "#" in value or ";" in value)
    for plain, escape in (("\\", "\\"), ('"', '"'), ("\n", "n"), ("\t", "t")):
        value = value.replace(plain, "\\" + escape)
    new = f"\t{name} = {quote}{value}{quote}\n"
    text += "\n" * (text[-1:] not in ("", "\n"))
    inside = [line for line in _lines(text) if line.section == section]
    if not inside:
        return text + _heading(section) + new
    if not add and (same := [line for line in inside if line.name == name.lower()]):
        return text[: same[0].start] + new + _without(text, same)[same[0].start :]
    return text[: inside[-1].end] + new + text[inside[-1].end :]


def without_key(text: str, key: str) -> str:
    section, name = _split(key)
    inside = [line for line in _lines(text) if line.section == section]
    same = [line for line in inside if line.name == name.lower()]
    is_emptied = same and all(line in same or not line.name for line in inside)
    return _without(text, inside if is_emptied else same)


def with_section_renamed(text: str, old: str, new: str | None) -> str:
    """A new name of None removes the section."""
    inside = [line for line in _lines(text) if line.section == old]
    if new is None:
        return _without(text, inside)
    for line in reversed(inside):
        if not line.name:
            text = text[: line.start] + _heading(new) + text[line.end :]
    return text


class Config:
    """Keys are in their `normal` form, and later values win."""

    def __init__(self, pairs: list[tuple[str, str]]) -> None:
        self.pairs = pairs
        self._last = dict(pairs)

    def get(self, key: str, default: str = "") -> str:
        return self._last.get(key, default)

    def all(self, key: str) -> list[str]:
        return [value for name, value in self.pairs if name == key]

    def flag(self, key: str, default: bool = False) -> bool:
        return is_true(self._last[key]) if key in self._last else default

    @property
    def remotes(self) -> list[str]:
        keys = (key.removeprefix("remote.") for key in self._last if key.startswith("remote."))
        return sorted({key.rpartition(".")[0] for key in keys} - {""})
