"""The files beside a store that go where it goes: executions' output, and artifacts."""

import re
from contextlib import suppress
from pathlib import Path

from blake3 import blake3

from primitives.output import LOCK
from workspaces.store import locks

# A `.request` is not among them: it holds a command's env, and must not be run elsewhere.
NAME = re.compile(
    r"executions/\w+\.(output|value|denied|results|log/\d+)"
    r"|artifacts/[0-9a-f]{32}/(HEAD|packed-refs|objects/pack/pack-\w+\.\w+)",
    re.ASCII,
)


def below(folder: Path, prefix: str) -> set[str]:
    """Lists them, without output that may still grow."""
    names = (str(path.relative_to(folder)) for path in (folder / prefix).rglob("*"))
    return {name for name in filter(NAME.fullmatch, names) if not _may_grow(folder, name)}


def _may_grow(folder: Path, name: str) -> bool:
    if not name.startswith("executions/"):
        return False
    is_log = ".log/" in name and locks.is_held((folder / name).with_name(LOCK))
    return is_log or locks.is_held(folder / f"{name.partition('.')[0]}.output")


def stamp(path: Path) -> str | None:
    with suppress(FileNotFoundError):
        found = path.stat()
        return f"{found.st_ino} {found.st_size} {found.st_mtime_ns}"
    return None


def hash_of(piece: bytes) -> bytes:
    """It differs from that of a chunk with the same bytes, which is restored elsewhere."""
    return blake3(piece, derive_key_context="deskhand replica piece").digest()
