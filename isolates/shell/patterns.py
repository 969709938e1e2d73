"""POSIX regular expressions and wildcards, with GNU's additions, for the `regex` module."""

import re
from functools import lru_cache

import regex

from isolates.shell.errors import Failure, Unsupported

Pattern = regex.Pattern[str]
Match = regex.Match[str]

_INVALID = "\udc80-\udcff"  # Bytes that are not UTF-8 match no class, as in GNU's tools.
_CLASSES = "alnum alpha blank cntrl digit graph lower print punct space upper xdigit".split()
_MEMBER = re.compile(r"\[:(\w+):\]|(\[[.=].+[.=]\])|(.)(?:-(.))?", re.S)
_INTERVAL = re.compile(r"\{([0-9]*)(,?)([0-9]*)\}")
_BASIC_INTERVAL = re.compile(r"\\\{([0-9]*)(,?)([0-9]*)\\\}")
_ESCAPES = {
    "<": r"\m",
    ">": r"\M",
    "`": r"\A",
    "'": r"\Z",
    "W": rf"[^\w{_INVALID}]",
    "S": rf"[^\s{_INVALID}]",
    "s": r"[[:space:]]",
    **{letter: f"\\{letter}" for letter in "wbB"},
}


def _members(body: str) -> str:
    members = []
    for name, collating, first, last in _MEMBER.findall(body):
        if collating:
            raise Unsupported(f"the bracket expression {collating}")
        if (name and name not in _CLASSES) or (last and last < first):
            raise Failure("invalid character class or range")
        members.append(f"[:{name}:]" if name else "-".join(map(_code, first + last)))
    return "".join(members)


def _code(character: str) -> str:
    return f"\\U{ord(character):08x}"


def _bracket(pattern: str, at: int, negations: str, never: str) -> tuple[str, int] | None:
    negated = pattern[at + 1 : at + 2] in tuple(negations)
    found = re.compile(r"\]?+(?>(?:\[:\w+:\]|[^]])*)\]", re.S).match(pattern, at + 1 + negated)
    if not found:
        return None
    members = _members(found[0][:-1])
    return f"[^{members}{never}]" if negated else f"[{members}]", found.end()


class _Translation:
    def __init__(self, pattern: str, extended: bool, by_line: bool) -> None:
        self._pattern, self._extended, self._by_line = pattern, extended, by_line
        self._never = _INVALID + ("\n" if by_line else "")
        self._at = self._groups = 0
        self._atoms: list[str] = []
        self._outer: list[list[str]] = []
        self._can_repeat = self._is_repeated = False

    def result(self) -> str:
        while self._at < len(self._pattern):
            self._step()
        if self._outer:
            raise Failure("unmatched ( or \\(")
        return "".join(self._atoms)

    def _add(self, atom: str, can_repeat: bool = True) -> None:
        self._atoms.append(atom)
        self._can_repeat, self._is_repeated = can_repeat, False

    def _step(self) -> None:
        start, is_escaped = self._at, self._pattern[self._at] == "\\"
        self._at += 1 + is_escaped
        if self._at > len(self._pattern):
            raise Failure("trailing backslash")
        character = self._pattern[self._at - 1]
        if character in "(){|+?" and is_escaped != self._extended:
            self._operator(character, start)
        elif is_escaped:
            self._escape(character)
        elif character == "*":
            self._repeat("*")
        elif character == "[":
            found = _bracket(self._pattern, start, "^", self._never)
            if not found or re.fullmatch(r"\[:\w+:\]", self._pattern[start : found[1]]):
                raise Failure("unmatched [, or a class outside brackets")
            self._add(found[0])
            self._at = found[1]
        elif character in "^$" and self._is_anchor(character):
            self._add("^" if character == "^" else "$" if self._by_line else r"\Z", False)
        else:
            self._add(f"[^{self._never}]" if character == "." else regex.escape(character))

    def _is_anchor(self, character: str) -> bool:
        if character == "^":
            return self._extended or self._atoms[-1:] in ([], ["|"])
        return self._extended or self._pattern[self._at : self._at + 2] in ("", "\\)", "\\|")

    def _escape(self, character: str) -> None:
        if character in "123456789":
            if int(character) > self._groups:
                raise Failure("invalid back reference")
            self._add(f"(?:\\{character})")
        else:
            self._add(_ESCAPES.get(character) or regex.escape(character), character not in "<>`'bB")

    def _operator(self, character: str, start: int) -> None:
        if character == "(":
            self._outer.append(self._atoms)
            self._atoms, self._can_repeat, self._groups = [], False, self._groups + 1
        elif character == ")" and self._outer:
            inner, self._atoms = "".join(self._atoms), self._outer.pop()
            self._add(f"({inner})")
        elif character == ")":
            raise Unsupported("a pattern with an unmatched )")
        elif character == "|":
            self._add("|", False)
        elif character != "{":
            self._repeat(character)
        elif found := (_INTERVAL if self._extended else _BASIC_INTERVAL).match(
            self._pattern, start
        ):
            low, high = int(found[1] or 0), int(found[3] or found[1] or 0)
            if not any(found.groups()) or low > high or high > 2000:
                raise Unsupported(f"the repetition {found[0][:20]}")
            self._at = found.end()
            self._repeat(f"{{{low}{found[2]}{found[3]}}}")
        elif self._extended and self._by_line:
            self._add(r"\{")
        else:
            raise Failure("invalid content of \\{\\}")

    def _repeat(self, quantifier: str) -> None:
        if not self._can_repeat:
            if self._extended or len(quantifier) > 1:
                raise Unsupported("a pattern that repeats nothing")
            self._add(regex.escape(quantifier))
            return
        # A second quantifier repeats the first. It does not make it lazy.
        atom = self._atoms.pop()
        self._atoms.append((f"(?:{atom})" if self._is_repeated else atom) + quantifier)
        self._is_repeated = True


def translate(pattern: str, *, extended: bool, by_line: bool) -> str:
    """`by_line` is for text of many lines, as grep has it. Otherwise a line end is ordinary."""
    return _Translation(pattern, extended, by_line).result()


@lru_cache(64)
def compile_posix(translated: str, flags: int = 0) -> Pattern:
    """POSIX takes the longest match. Only a choice or a repeated group can make that matter."""
    is_ambiguous = re.search(r"\||\)[*+?{]|\?", translated.replace("(?:", "(").replace("\\|", ""))
    return regex.compile(translated, flags | (regex.POSIX if is_ambiguous else 0))


@lru_cache(256)
def wildcard(pattern: str, ignore_case: bool = False) -> Pattern:
    """Its `fullmatch` is fnmatch(3) with no flags, as GNU's commands and git's pathspecs use it.

    Python's `fnmatch` has no backslash, `[^a]` or `[[:digit:]]`.
    """
    atoms, at = [], 0
    while at < len(pattern):
        character, at = pattern[at], at + 1
        if character == "[" and (found := _bracket(pattern, at - 1, "!^", "")):
            atom, at = found
        elif character == "\\" and at < len(pattern):
            atom, at = regex.escape(pattern[at]), at + 1
        else:
            atom = {"*": ".*", "?": "."}.get(character) or regex.escape(character)
        atoms.append(atom)
    return regex.compile("".join(atoms), regex.S | (regex.I if ignore_case else 0))
