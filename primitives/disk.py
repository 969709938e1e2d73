"""Writing the host's own files so that a reader or a crash never meets half of one."""

import os
import tempfile
from pathlib import Path


def sync(path: Path) -> None:
    """Puts a file's contents, or a folder's names, on the disk."""
    fd = os.open(path, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


def replace(path: Path, data: bytes, *, synced: bool = False, scratch: Path | None = None) -> None:
    """Replaces a file in one step, with one that only its owner can read.

    Unless it is `synced`, a power cut may leave it empty. It is first written beside `path`, or in
    `scratch`, which must be on the same file system.
    """
    fd, partial = tempfile.mkstemp(dir=scratch or path.parent)
    try:
        with open(fd, "wb") as file:
            file.write(data)
            if synced:
                file.flush()
                os.fsync(fd)
        os.replace(partial, path)
    except BaseException:
        Path(partial).unlink(missing_ok=True)
        raise
