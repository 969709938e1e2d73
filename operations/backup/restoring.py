"""Unpacking a backup into an empty installation. Nothing is put in place until all is checked."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zlib
from pathlib import Path

from blake3 import blake3
from django.conf import settings
from django.db import connection

from execution.system import blobs
from operations import environment
from operations.backup import FORMAT, MANIFEST, POSTGRESQL, SQLITE, leftovers, postgresql
from operations.installation import SERVER_LOCKS
from primitives.errors import DeskhandError
from workspaces import keyfiles
from workspaces.store import locks
from workspaces.store.replicas import sidecars

# An older backup has any file of an execution, and not only those that are sidecars now.
_NAME = re.compile(
    rf"manifest\.json|control\.\w+|({keyfiles.FOLDER}|checkpoints)/\w[\w.-]*|blobs/[0-9a-f]{{32}}"
    rf"|workspaces/[0-9a-f]{{32}}/(store\.sqlite3|executions/\w+\.\w+|{sidecars.NAME.pattern})",
    re.ASCII,
)


def restore(path: Path) -> None:
    data_dir: Path = settings.DATA_DIR
    postgresql.require_direct()
    with locks.held(data_dir / SERVER_LOCKS["worker"], wait=False) as is_free:
        if is_unused := is_free and not connection.introspection.table_names():
            leftovers.clear_restores(roll_back=True)
        if not is_unused or any(data_dir.glob("workspaces/*")):
            message = (
                f"{data_dir} or its database holds an installation. Restore into an empty one."
            )
            raise DeskhandError("EEXIST", f"{message} (DESKHAND_DATA_DIR)")
        with tempfile.TemporaryDirectory(dir=data_dir, prefix=leftovers.RESTORING) as scratch:
            _unpack(path, Path(scratch))
            _check_settings(Path(scratch))
            Path(scratch, leftovers.CHECKED).touch()
            _move_in(Path(scratch), data_dir)
        # A new process is needed, to read the keys that have just arrived.
        settle = "operations.cli", "settle", "--unsafe-forget-replicas"
        if subprocess.call([sys.executable, "-P", "-m", *settle]):
            raise DeskhandError(
                "EIO", "The backup is in place, but could not be opened; see above."
            )


def _unpack(path: Path, folder: Path) -> None:
    hashes = {}
    try:
        with tarfile.open(path, "r|*", bufsize=1 << 16) as tar:
            for member in tar:
                source = tar.extractfile(member) if member.isfile() else None
                if source is None or not _NAME.fullmatch(member.name):
                    raise ValueError(f"it holds {member.name[:100]!r}")
                (target := folder / member.name).parent.mkdir(0o700, parents=True, exist_ok=True)
                target.touch(0o600)
                digest = blake3()
                with target.open("wb") as file:
                    while piece := source.read(1 << 20):
                        digest.update(piece)
                        file.write(piece)
                hashes[member.name] = digest.hexdigest()
        if hashes.pop(MANIFEST, None) is None:
            raise ValueError("its end is missing")
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] > FORMAT:
            raise DeskhandError(
                "EINVAL", f"Deskhand {manifest['deskhand']} made this backup. Upgrade."
            )
        for name, _ in sorted(hashes.items() ^ manifest["files"].items()):
            raise ValueError(f"{name} is damaged or missing")
    except (tarfile.TarError, EOFError, zlib.error, ValueError, KeyError, TypeError) as error:
        raise DeskhandError("EINVAL", f"{path} is not a whole backup: {error}.") from None


def _check_settings(folder: Path) -> None:
    is_sqlite = (folder / SQLITE).exists()
    if is_sqlite != (connection.vendor == "sqlite"):
        advice = "SQLite, so unset" if is_sqlite else "PostgreSQL, so set"
        raise DeskhandError("EINVAL", f"This backup's control database is {advice} DATABASE_URL.")
    for setting, name in keyfiles.OF_SETTINGS.items():
        path = folder / keyfiles.FOLDER / name
        if environment.text(setting) not in ("", path.read_text().strip()):
            raise DeskhandError("EINVAL", f"DESKHAND_{setting} is not the backup's key. Unset it.")


def _move_in(folder: Path, data_dir: Path) -> None:
    """Moves the control database last, since without it there is no installation."""
    destinations = {"checkpoints": settings.AUDIT_CHECKPOINT_DIR}
    destinations |= {name: data_dir / name for name in (keyfiles.FOLDER, "workspaces")}
    for name, destination in destinations.items():
        environment.private(destination)
        for entry in folder.glob(f"{name}/*"):
            shutil.move(entry, destination / entry.name)
    shutil.rmtree(blobs.restored_folder(), ignore_errors=True)  # An interrupted restore left it.
    environment.private(folder / "blobs")
    (folder / "blobs").rename(blobs.restored_folder())
    os.sync()
    if connection.vendor != "sqlite":
        postgresql.load(folder / POSTGRESQL)
        return
    connection.close()
    shutil.move(folder / SQLITE, connection.settings_dict["NAME"])
    os.sync()
