"""Finds the working directory and the exported variables that a command's bash ended with.

No shell lasts from one command to the next, so none can be left broken or hanging.
"""

from __future__ import annotations

import os
import shutil
from typing import Any

FD = 253  # Scripts use low numbers, and bash takes 255.
_MOST_BYTES = 512 << 10
_OWN = "__deskhand"
_VOLATILE = ("_", "PWD", "SHLVL")
_SAVE = (
    f"{_OWN}_save() {{ local {_OWN}_status=$?; [[ ${{{_OWN}_saved-}} ]] || "
    f"""{{ builtin printf '%s\\0' "${{PWD-}}" && {shutil.which("env")} -0 && """
    f"builtin printf '\\0'; }} >&{FD}; {_OWN}_saved=1; return ${_OWN}_status; }}; "
)
# The `&&` keeps the status without setting off `set -e`, and the redirection hides `set -x`.
_CALL = f"{{ {_OWN}_save && :; }} 2>/dev/null"


def saving(run: str) -> str:
    """The trap covers `exit`, `set -e` and signals. The call covers a script with its own trap."""
    return f"{_SAVE}trap '{_CALL}' EXIT; {run}; {_CALL}"


def changes(fd: int, given: dict[str, str]) -> dict[str, Any] | None:
    """Returns None if bash saved nothing. A variable that it unset has the value None."""
    saved = os.fsdecode(os.pread(fd, _MOST_BYTES, 0))
    if not saved.endswith("\0\0"):
        return None
    cwd, *pairs = saved[:-2].split("\0")
    now = {name: value for name, _, value in (pair.partition("=") for pair in pairs)}
    names = (n for n in {*given, *now} if n not in _VOLATILE and not n.startswith(_OWN))
    return {"cwd": cwd, "env": {n: now.get(n) for n in names if now.get(n) != given.get(n)}}
