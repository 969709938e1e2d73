"""The skills that ship with Deskhand."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

from blake3 import blake3

from mounts.sources import Item

_FOLDER = Path(__file__).parent.parent / "skills"


def items() -> Iterator[Item]:
    for path in sorted(filter(Path.is_file, _FOLDER.rglob("*"))):
        name, data = bytes(path.relative_to(_FOLDER)), path.read_bytes()
        yield Item(name, "file", path.stat().st_mtime_ns, len(data), [data])


@cache
def version() -> str:
    return blake3(repr([(item.name, item.pieces) for item in items()]).encode()).hexdigest()
