"""What the work is done on."""

import itertools
import os
import sysconfig
import tarfile
from collections.abc import Iterable, Iterator
from pathlib import Path

MIB = 1 << 20
SOURCE_FILES = 10_000


def packed(files: Iterable[tuple[str, bytes]]) -> Iterator[bytes]:
    """Yields a tar archive, a file at a time."""
    for name, data in files:
        entry = tarfile.TarInfo(name)
        entry.size, entry.mtime = len(data), 1_700_000_000
        yield entry.tobuf() + data + bytes(-len(data) % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)


def sources(copies: float = 1) -> Iterator[tuple[str, bytes]]:
    """Yields the first 10,000 Python files of the installed packages, in name order. Each copy ends
    with a line of its own, so that the store cannot share it."""
    top = Path(sysconfig.get_path("purelib"))
    found = sorted(top.rglob("*.py"))[:SOURCE_FILES]
    if len(found) < SOURCE_FILES:
        raise AssertionError(f"{top} has only {len(found)} Python files.")
    endless = ((copy, path) for copy in itertools.count() for path in found)
    for copy, path in itertools.islice(endless, round(copies * SOURCE_FILES)):
        name = f"src{copy}/{path.relative_to(top)}"
        yield name, path.read_bytes() + f"\n#~{copy} 0000\n".encode()


def noise(size: float) -> Iterator[bytes]:
    return (os.urandom(MIB) for _ in range(round(size / MIB)))
