"""How much room a team's limit leaves. computerd has no database, so it reads that from a file."""

import json
from pathlib import Path
from typing import NamedTuple

from primitives import disk
from primitives.errors import DeskhandError


class Allowance(NamedTuple):
    most_bytes: int  # It is below 0 where the limit is already passed.
    refusal: str

    def check(self, size: int) -> None:
        if size > self.most_bytes:
            raise DeskhandError("EDQUOT", self.refusal)


def _announcement(store: Path) -> Path:
    return store.with_name(f"{store.name}-allowance")


def announce(store: Path, allowance: Allowance | None) -> None:
    """Writes it to a file beside the store, which only the workspace's containers need."""
    if allowance is None:
        _announcement(store).unlink(missing_ok=True)
    elif allowance != _announced(store):
        disk.replace(_announcement(store), json.dumps(allowance).encode())


def _announced(store: Path) -> Allowance | None:
    try:
        return Allowance(*json.loads(_announcement(store).read_bytes()))
    except (FileNotFoundError, ValueError):  # A power cut may leave it empty.
        return None


def check_announced(store: Path, size: int) -> None:
    if allowance := _announced(store):
        allowance.check(size)
