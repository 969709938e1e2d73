"""The API's glob patterns, which have braces too.

They run in the server, outside any isolate, so they use RE2, which takes no more than linear time.
"""

import unicodedata
from collections.abc import Sequence
from typing import Any

import re2

from primitives.errors import DeskhandError

_COMPOSED_BYTES = 4096  # Normalising a run of accents takes quadratic time.


def compile_regex(pattern: bytes, what: str, *, ignore_case: bool = False) -> Any:
    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    options.case_sensitive = not ignore_case
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        reason = error.args[0]
        reason = reason.decode(errors="replace") if isinstance(reason, bytes) else reason
        raise DeskhandError("EINVAL", f"{what} is not valid: {reason}.") from None


def _as_utf8(raw: bytes) -> bytes:
    """RE2 matches nothing against a stray byte, not even a wildcard."""
    return raw if raw.isascii() else raw.decode(errors="replace").encode()


def composed(raw: bytes) -> bytes:
    """macOS writes an accent in a name as a character of its own, which nobody types."""
    if raw.isascii() or len(raw) > _COMPOSED_BYTES:
        return _as_utf8(raw)
    return unicodedata.normalize("NFC", raw.decode(errors="replace")).encode()


class Globs:
    """As in .gitignore, a pattern without a slash matches a name at any depth."""

    def __init__(self, patterns: Sequence[bytes], *, ignore_case: bool = False) -> None:
        either = "|".join(_translate(composed(pattern).decode()) for pattern in patterns)
        whole = f"(?s:{either})".encode()
        self._regex = (
            compile_regex(whole, "The glob", ignore_case=ignore_case) if patterns else None
        )

    def __bool__(self) -> bool:
        return self._regex is not None

    def match(self, relative: bytes) -> bool:
        return self._regex is not None and self._regex.fullmatch(composed(relative)) is not None


def _translate(pattern: str) -> str:
    pattern = pattern.rstrip("/")
    out = [] if "/" in pattern else ["(?:.*/)?"]
    pattern = pattern.removeprefix("./").lstrip("/")
    at = braces = 0
    while at < len(pattern):
        char, starts_name = pattern[at], at == 0 or pattern[at - 1] in "/{,"
        at += 1
        is_negated = pattern[at : at + 1] in "!^"
        if char == "*" and starts_name and pattern.startswith("*/", at):
            out.append("(?:.*/)?")
            at += 2
        elif char == "*" and starts_name and pattern[at : at + 2] in ("*", "*,", "*}"):
            out.append(".*")
            at += 1
        elif char in "*?":
            out.append("[^/]*" if char == "*" else "[^/]")
        elif char == "[" and (end := pattern.find("]", at + 1 + is_negated)) > 0:
            out.append(_character_class(pattern[at:end]))
            at = end + 1
        elif char == "{":
            out.append("(?:")
            braces += 1
        elif char in ",}" and braces:
            out.append("|" if char == "," else ")")
            braces -= char == "}"
        else:
            if char == "\\" and at < len(pattern):
                char, at = pattern[at], at + 1
            out.append(_literal(char))
    if braces:
        raise DeskhandError("EINVAL", f"The glob {pattern!r} has a {{ that is never closed.")
    return f"(?:{''.join(out)})"


def _character_class(body: str) -> str:
    negated = body[0] in "!^"
    members = body[negated:]
    ranges = "".join(
        "-" if char == "-" and 0 < at < len(members) - 1 else _literal(char)
        for at, char in enumerate(members)
    )
    return f"[^/{ranges}]" if negated else f"[{ranges}]"


def _literal(char: str) -> str:
    return f"\\x{{{ord(char):x}}}"
