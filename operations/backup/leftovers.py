"""Scratch folders, which hold keys and data, and clearing those of a run that was killed."""

import json
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from django.conf import settings

from operations.backup import MANIFEST
from workspaces.store import locks

RESTORING = "restoring-"
CHECKED = "checked"  # A restore makes this file in its scratch folder before it moves anything.
_CREATING = ".backup-"
_NAME = re.compile(rf"{re.escape(_CREATING)}\w{{8}}")
_CONTENTS = re.compile(r"lock|partial|tmp\w{8}")


@contextmanager
def backup_scratch(parent: Path) -> Iterator[Path]:
    """Makes a scratch folder, with a link in the data folder by which later backups find it."""
    # Others wait until it has its lock, and so never take it for abandoned.
    with locks.held(settings.DATA_DIR / "backup.lock"):
        for link in settings.DATA_DIR.glob("backup-*.link"):
            if _clear(link.readlink()):
                link.unlink(missing_ok=True)
        for folder in parent.glob(f"{_CREATING}*"):
            _clear(folder)
        scratch = Path(tempfile.mkdtemp(dir=parent, prefix=_CREATING)).absolute()
        lock = locks.acquire(scratch / "lock", wait=True)
        (link := settings.DATA_DIR / f"{scratch.name[1:]}.link").symlink_to(scratch)
    try:
        yield scratch
    finally:
        assert lock is not None
        # It is closed first, since NFS cannot remove a folder that has an open file.
        os.close(lock)
        if _clear(scratch):
            link.unlink(missing_ok=True)


def _clear(folder: Path) -> bool:
    """Removes a backup's scratch folder, and says whether it is gone. It lies among the user's own
    files, so anything that does not look exactly like one stays."""
    with suppress(OSError):
        seen = folder.lstat()
        is_ours = (
            _NAME.fullmatch(folder.name)
            and stat.S_ISDIR(seen.st_mode)
            and all(map(_CONTENTS.fullmatch, os.listdir(folder)))
        )
        if is_ours and not locks.is_held(folder / "lock"):
            shutil.rmtree(folder)
    return not os.path.lexists(folder)


def clear_restores(*, roll_back: bool = False) -> None:
    """Removes what interrupted restores left, under the server's lock. With `roll_back`, there is
    no control database, so what they had already put in place goes too."""
    destinations = {
        "workspaces": settings.DATA_DIR / "workspaces",
        "checkpoints": settings.AUDIT_CHECKPOINT_DIR,
    }
    for scratch in settings.DATA_DIR.glob(f"{RESTORING}*"):
        for top, name in _moved_out_of(scratch) if roll_back else ():
            if top in destinations and (path := destinations[top] / name).exists():
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        shutil.rmtree(scratch)


def _moved_out_of(scratch: Path) -> set[tuple[str, ...]]:
    if not (scratch / CHECKED).exists():
        return set()
    names = json.loads((scratch / MANIFEST).read_bytes())["files"]
    found = {Path(name).parts[:2] for name in names if "/" in name}
    return {parts for parts in found if not scratch.joinpath(*parts).exists()}
