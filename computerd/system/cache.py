"""The layers that a node's runtimes have ready. Each has a lock file, whose time says when it was
last used, and whose name starts with the layer's id and ends with the runtime's."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from workspaces.store import locks


def lock_of(folder: Path, name: str, runtime: str) -> Path:
    return folder / f"{name}.{runtime}"


@contextmanager
def making(lock: Path) -> Iterator[None]:
    """The block makes the layer ready, unless it already is."""
    lock.parent.mkdir(0o700, exist_ok=True)
    with locks.held(lock, shared=True), locks.held(guard := lock.with_suffix(".making")):
        try:
            lock.touch()
            yield
        finally:
            guard.unlink()


def collect(
    folder: Path, runtime: str, is_due: Callable[[str, float], bool], remove: Callable[[str], bool]
) -> None:
    """`is_due` gets a layer's id and its seconds without use. `remove` says whether it could."""
    for lock in folder.glob(f"*.{runtime}"):
        with locks.held(lock, wait=False) as is_unused:
            age = time.time() - lock.stat().st_mtime
            if is_unused and is_due(lock.stem.partition("-")[0], age) and remove(lock.stem):
                lock.unlink()
