"""Paths and names of refs: which are allowed, and how they are shown."""

import re
from collections.abc import Iterable, Iterator

from isolates.shell.codec import raw

# A workspace can be exported, so the spellings that Windows and macOS take for .git are bad too.
_BAD_PATH = re.compile(r"(?:^|/)(?:\.{0,2}(?:/|\Z)|(?:\.git|git~1)[. ]*(?:[/\\:]|\Z))|\0", re.I)
_INVISIBLE = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")
_BAD_REF = re.compile(r"[\0- ~^:?*\[\\\x7f]|\.\.|@\{|(?:^|/)(?:[./]|$)|\.lock(?:/|$)|\.$|^@$")
_UNUSUAL = re.compile(r'[\0-\x1f"\\\x7f]')
_ESCAPES = dict(zip('\a\b\t\n\v\f\r"\\', 'abtnvfr"\\', strict=True))


def is_safe_path(path: str) -> bool:
    return not _BAD_PATH.search(path if path.isascii() else _INVISIBLE.sub("", path))


def is_ref_name(name: str) -> bool:
    return not _BAD_REF.search(name)


def short_ref(name: str) -> str:
    return re.sub(r"^refs/(?:heads/|tags/|remotes/)?", "", name)


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def parents(path: str) -> Iterator[str]:
    """Yields the nearest first, and never the top."""
    while path := parent(path):
        yield path


def in_byte_order(paths: Iterable[str]) -> list[str]:
    return sorted(paths, key=raw)


def quoted(path: str, high: bool = True, spaces: bool = False) -> str:
    """`high` escapes whatever is not ASCII too."""
    if not (_UNUSUAL.search(path) or (high and not path.isascii()) or (spaces and " " in path)):
        return path

    def escaped(character: str) -> str:
        if character in _ESCAPES:
            return "\\" + _ESCAPES[character]
        is_plain = " " <= character < "\x7f" or (character > "\x7f" and not high)
        return character if is_plain else "".join(f"\\{byte:03o}" for byte in raw(character))

    return '"' + "".join(map(escaped, path)) + '"'


def plural(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def displaced(old: Iterable[str], new: set[str]) -> list[str]:
    """Returns the old files that are where the new need a directory, or the other way round."""
    if not new:
        return []
    above = {directory for path in new for directory in parents(path)}
    return [path for path in old if path in above or not new.isdisjoint(parents(path))]


def without_login(url: str) -> str:
    """Over HTTP a user name alone may be a token. Over ssh it is part of the address."""
    return re.sub(r"(?<=://)(?<!ssh://)[^/]*@|(?<=ssh://)[^/:]*:[^/]*@", "", url, count=1)
