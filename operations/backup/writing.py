"""Making a backup while the server runs.

Each part is whole as of its own moment, and they are taken in the order in which a crash could
have left them: checkpoints, then the control database, then each store. A restore then mends
the differences as a start after a crash does.
"""

import io
import json
import os
import sqlite3
import tarfile
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import timedelta
from importlib.metadata import version
from pathlib import Path
from typing import IO, Any

from blake3 import blake3
from django.conf import settings
from django.db import connection

from audit import checkpoints
from execution import container_registry
from execution.models import Blob
from execution.system import blobs, collecting, publishing, stacks
from operations.backup import FORMAT, MANIFEST, POSTGRESQL, SQLITE, leftovers, postgresql
from primitives import disk
from primitives.errors import DeskhandError
from sharing import hosting
from workspaces import keyfiles
from workspaces.models import Workspace
from workspaces.placement import placement
from workspaces.store.replicas import sidecars
from workspaces.stores import open_store

_PIECE_BYTES = 1 << 20
_BLOB_TIME = timedelta(hours=1)


class _Hashing:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.digest = file, blake3()

    def read(self, size: int = -1) -> bytes:
        # Output can be cut back while it is read. Its reader stops at the zeros.
        data = self._file.read(size).ljust(size, b"\0")
        self.digest.update(data)
        return data


class _Archive:
    def __init__(self, tar: tarfile.TarFile, scratch: Path) -> None:
        self._tar, self._scratch = tar, scratch
        self.hashes: dict[str, str] = {}

    def add(self, name: str, file: IO[bytes]) -> None:
        member, reader = tarfile.TarInfo(name), _Hashing(file)
        member.size, member.mode, member.mtime = file.seek(0, os.SEEK_END), 0o600, int(time.time())
        file.seek(0)
        self._tar.addfile(member, reader)
        self.hashes[name] = reader.digest.hexdigest()

    def add_if_there(self, name: str, path: Path) -> None:
        with suppress(FileNotFoundError), path.open("rb") as file:
            self.add(name, file)

    def add_copy(self, name: str, write: Callable[[Path], None]) -> None:
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            write(path := Path(folder, "copy"))
            with path.open("rb") as file:
                self.add(name, file)


def create(path: Path) -> tuple[int, list[str]]:
    """Returns the number of workspaces in the backup, and a line for each thing that it lacks."""
    if os.path.lexists(path):
        raise DeskhandError("EEXIST", f"{path} exists already. Name a new file.")
    postgresql.require_direct()
    with leftovers.backup_scratch(path.parent) as scratch:
        partial = scratch / "partial"
        partial.touch(0o600)
        with partial.open("wb") as file:
            with tarfile.TarFile(fileobj=file, mode="w", copybufsize=_PIECE_BYTES) as tar:
                outcome = _write(_Archive(tar, scratch))
            file.flush()
            os.fsync(file.fileno())
        path.touch(0o600, exist_ok=False)  # It may have appeared meanwhile.
        partial.rename(path)
    disk.sync(path.parent)
    return outcome


def _write(archive: _Archive) -> tuple[int, list[str]]:
    for setting, name in keyfiles.OF_SETTINGS.items():  # Those from the environment count too.
        key = f"{getattr(settings, setting)}\n".encode()
        archive.add(f"{keyfiles.FOLDER}/{name}", io.BytesIO(key))
    authority = f"{keyfiles.FOLDER}/{keyfiles.GATEWAY_CA}"
    archive.add_if_there(authority, settings.DATA_DIR / authority)
    for name in checkpoints.store().names():
        archive.add(f"checkpoints/{name}", io.BytesIO(checkpoints.store().read(name)))
    running = container_registry.living().values("workspace")
    for workspace in Workspace.objects.filter(pk__in=running):
        placement.call_if_at_home(workspace, stacks.save_for_backup)
    publishing.publish_all()
    if connection.vendor == "sqlite":
        archive.add_copy(SQLITE, _copy_control)
    else:
        archive.add_copy(POSTGRESQL, postgresql.dump)
    count, faults = 0, _add_blobs(archive)
    for workspace in list(Workspace.objects.select_related("team")):
        try:
            _add_workspace(archive, workspace)
            count += 1
        except DeskhandError as error:
            if error.code in ("ENOSPC", "EUNAVAILABLE"):
                raise
            # A workspace that has just been erased is no fault.
            if Workspace.objects.filter(pk=workspace.pk).exists():
                faults.append(f"The workspace {workspace.team}/{workspace}: {error.message}")
    manifest: dict[str, Any] = {"format": FORMAT, "deskhand": version("deskhand")}
    archive.add(MANIFEST, io.BytesIO(json.dumps(manifest | {"files": archive.hashes}).encode()))
    return count, faults


def _add_blobs(archive: _Archive) -> list[str]:
    """Returns a fault for each layer or template that the storage has lost."""
    faults = []
    for pk, key in list(Blob.objects.values_list("pk", "key")):
        collecting.postpone(_BLOB_TIME)
        try:
            with blobs.opened(key) as file:
                archive.add(f"blobs/{pk.hex}", file)
        except DeskhandError as error:
            if error.code != "EIO":
                raise
            if Blob.objects.filter(pk=pk, expires_at=None).exists():
                faults.append(f"The layer or template {key}: The storage has lost it.")
    return faults


def _copy_control(path: Path) -> None:
    connection.ensure_connection()
    with closing(sqlite3.connect(path)) as copy:
        connection.connection.backup(copy)


def _add_workspace(archive: _Archive, workspace: Workspace) -> None:
    top, name = f"workspaces/{workspace.id.hex}", workspace.store_path.name
    if placement.has_files(workspace):
        placement.wait_replicated(workspace, always=True)
    with placement.replica_copy(workspace) as copy:
        if copy:
            archive.add_if_there(f"{top}/{name}", copy / name)
        else:
            with open_store(workspace) as store:
                archive.add_copy(f"{top}/{name}", store.db.copy_to)
        _add_the_rest(archive, top, copy or workspace.folder)


def _add_the_rest(archive: _Archive, top: str, folder: Path) -> None:
    for name in sorted(str(path.relative_to(folder)) for path in folder.glob("executions/**/*")):
        if sidecars.NAME.fullmatch(name):
            archive.add_if_there(f"{top}/{name}", folder / name)
    for repository in sorted(folder.glob("artifacts/*")):
        try:
            with hosting.locked(repository, to_change=False):
                for path in hosting.files_of(repository):
                    archive.add_if_there(f"{top}/{path.relative_to(folder)}", path)
        except DeskhandError as error:
            if error.code != "ENOENT":  # An artifact that has just been deleted is no fault.
                raise
