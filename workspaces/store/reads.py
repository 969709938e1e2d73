"""Which of the jobs' revisions were read a moment ago. A pull, or a listing in pages, comes back
to one revision in many requests, and holds no pin in between. Thinning spares those."""

import time
from contextlib import suppress
from pathlib import Path

_ANY_SECONDS = 10
_LAST_SECONDS = 120  # Only one is spared this long, since each may keep a copy of every file.


def _folder(store: Path) -> Path:
    return store.with_name(f"{store.name}-reads")


def note(store: Path, number: int) -> None:
    """Call it while the revision is pinned."""
    with suppress(OSError):  # A full disk must not fail the read.
        _folder(store).mkdir(0o700, exist_ok=True)
        (_folder(store) / str(number)).touch(0o600)


def recent(store: Path) -> set[int]:
    """It also forgets the old ones. The caller is the only collector."""
    now = time.time()
    ages = sorted((now - path.stat().st_mtime, path) for path in _folder(store).glob("*"))
    found = set()
    for rank, (age, path) in enumerate(ages):
        if age > _LAST_SECONDS:
            path.unlink()
        elif rank == 0 or age <= _ANY_SECONDS:
            found.add(int(path.name))
    return found
