"""Finds the working directory and the exported variables that a command's bash ended with.

No shell lasts from one command to the next, so none can be left broken or hanging.
"""

from __future__ import annotations

import os
import shutil
from typing import Any

FD = 253  # Scripts use low numbers, and bash takes 255.
_MOST_BYTES = 1 << 20
_OWN = "__deskhand"
_VOLATILE = ("_", "PWD", "SHLVL")
_DUMP = f"""{shutil.which("env")} -0 && builtin printf '\\0'"""
_SAVE = (
    f"{_OWN}_save() {{ local {_OWN}_status=$?; [[ ${{{_OWN}_saved-}} ]] || "
    f"""{{ builtin printf '%s\\0' "${{PWD-}}" && {_DUMP}; }} >&{FD}; """
    f"{_OWN}_saved=1; return ${_OWN}_status; }}; "
)
# The `&&` keeps the status without setting off `set -e`, and the redirection hides `set -x`.
_CALL = f"{{ {_OWN}_save && :; }} 2>/dev/null"


def saving(run: str) -> str:
    """The trap covers `exit`, `set -e` and signals. The call covers a script with its own trap.
    The variables are also saved beforehand, since the image's profile may have set some."""
    return f"{{ {_DUMP}; }} >&{FD}; {_SAVE}trap '{_CALL}' EXIT; {run}; {_CALL}"


def _variables(pairs: list[str]) -> dict[str, str]:
    return {name: value for name, _, value in (pair.partition("=") for pair in pairs)}


def changes(fd: int) -> dict[str, Any] | None:
    """Returns None if bash saved nothing. A variable that it unset has the value None."""
    saved = os.fsdecode(os.pread(fd, _MOST_BYTES, 0))
    before, _, after = saved.partition("\0\0")
    if not after.endswith("\0\0"):
        return None
    cwd, *pairs = after[:-2].split("\0")
    given, now = _variables(before.split("\0")), _variables(pairs)
    names = (n for n in {*given, *now} if n not in _VOLATILE and not n.startswith(_OWN))
    return {"cwd": cwd, "env": {n: now.get(n) for n in names if now.get(n) != given.get(n)}}
