"""Git's wildcards, and the patterns of ignore and attribute files."""

from functools import lru_cache
from typing import NamedTuple

import regex

_PIECE = regex.compile(r"\\.|\*+|\[[!^]?+\]?+(?:\[:\w+:\]|\\.|[^\]])*+\]|.", regex.S)
_MEMBER = regex.compile(r"(\[:\w+:\])|\\?(.)(?:-\\?(.))?", regex.S)


def _bracket(piece: str) -> str:
    is_negated = piece[1] in "!^"
    members = "".join(
        named or regex.escape(low) + (f"-{regex.escape(high)}" if high > low else "")
        for named, low, high in _MEMBER.findall(piece[1 + is_negated : -1])
    )
    return f"[{'^' * is_negated}{members}]"


@lru_cache(4096)
def compiled(pattern: str, by_segment: bool = True) -> "regex.Pattern[str]":
    """With `by_segment`, only ** matches a slash. Use `fullmatch`."""
    pieces, atoms = _PIECE.findall(pattern), list[str]()
    one = "[^/]" if by_segment else "."
    for at, piece in enumerate(pieces):
        before, after = pieces[at - 1] if at else "/", "".join(pieces[at + 1 : at + 2])
        if by_segment and piece.startswith("**") and before == "/" and after in ("", "/"):
            atoms.append("(?:.*/)?" if after else ".*")
        elif piece == "/" and atoms[-1:] == ["(?:.*/)?"] and before != "/":
            continue
        elif piece[0] in "*?":
            atoms.append(one + "*" * (piece != "?"))
        elif piece[0] == "[" and len(piece) > 2:
            atoms.append(f"(?={one}){_bracket(piece)}")
        else:
            atoms.append(regex.escape(piece[-1]))
    try:
        return regex.compile("".join(atoms), regex.S)
    except regex.error:
        return regex.compile("(?!)")


def matches(pattern: str, text: str) -> bool:
    return bool(compiled(pattern, False).fullmatch(text))


class Rule(NamedTuple):
    pattern: "regex.Pattern[str]"
    base: str | None  # The directory that it is anchored to, with its slash.
    wants_directory: bool

    @classmethod
    def of(cls, text: str, directory: str) -> "Rule":
        bare = text.removesuffix("/")
        base = (directory and f"{directory}/") if "/" in bare else None
        return cls(compiled(bare.removeprefix("/")), base, bare != text)

    def covers(self, path: str, is_dir: bool) -> bool:
        if self.wants_directory and not is_dir:
            return False
        start = path.rfind("/") + 1 if self.base is None else len(self.base)
        return bool(self.pattern.fullmatch(path, start))
