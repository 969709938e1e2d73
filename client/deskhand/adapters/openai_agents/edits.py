"""Keeps `apply_patch` from overwriting a change that came after it read the file.

The SDK has no conditional write. Its editor reads a file and then, in the same task, calls `mkdir`
on its folder (to update it) or `same_file` on it (to move it). Only then is the write or removal
that follows made conditional, so a program's own `read` and later `write` are left alone.
"""

from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple


class _Read(NamedTuple):
    path: Path
    hash: str | None
    is_edit: bool = False


_last: ContextVar[_Read | None] = ContextVar("deskhand_last_read", default=None)


def has_read(path: Path, hash: str | None) -> None:
    _last.set(_Read(path, hash))


def is_preparing(path: Path) -> None:
    if (last := _last.get()) and path in (last.path, last.path.parent):
        _last.set(last._replace(is_edit=True))


def expected_hash(path: Path) -> str | None:
    """For the one change that ends the edit."""
    if (last := _last.get()) is None or last.path != path:
        return None
    _last.set(None)
    return last.hash if last.is_edit else None
