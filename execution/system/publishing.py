"""Takes the layers that containers have saved into storage and the database."""

import logging
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings
from django.db import transaction
from django.db.models import Sum
from django.utils import timezone

from computerd import client
from computerd.system import layers, spool
from computerd.system.layers import Layer
from computerd.system.spool import Spool
from execution.container_registry import backend_in, containers_folder, shared_name, workspace_id_in
from execution.models import SystemFiles
from execution.system import blobs
from primitives.errors import DeskhandError
from workspaces.errors import Moved
from workspaces.models import Workspace
from workspaces.quotas import storage
from workspaces.store import locks

log = logging.getLogger(__name__)

EVERYTHING = "installed packages and other files outside /workspace"
DIED = "The container or its server died."
_SMALL_BYTES = 4 << 20
_RETRY_SECONDS = 60


def _spools() -> Path:
    return Path(settings.DATA_DIR, "spool")


def spool_of(workspace: Workspace, backend: str) -> Spool:
    return Spool(_spools() / shared_name(workspace, backend))


@contextmanager
def locked(waiting: Spool, *, wait: bool = True) -> Iterator[bool]:
    """It is held while a container starts, so a spool without a container has outlived its own."""
    _spools().mkdir(0o700, exist_ok=True)
    with locks.held(lock := client.lock_path(waiting.folder), wait=wait) as is_held:
        try:
            yield is_held
        finally:
            if is_held:
                lock.unlink()


def publish(workspace: Workspace, backend: str) -> None:
    with locked(spool_of(workspace, backend)):
        publish_locked(workspace, backend)


def backends_of(workspace: Workspace) -> list[str]:
    """Lists those whose container runs, or has ended and is not yet accounted for."""
    folders = filter(Path.is_dir, _spools().glob(shared_name(workspace, "*")))
    return [backend_in(folder.name) for folder in folders]


def publish_all() -> None:
    for waiting in map(Spool, filter(Path.is_dir, _spools().glob("*"))):
        with locked(waiting, wait=False) as is_free:
            if is_free and (_is_over(waiting) or _has_news(waiting)):
                _publish_found(waiting)


def _is_over(waiting: Spool) -> bool:
    return not locks.is_held(client.lock_path(containers_folder() / waiting.folder.name))


def _has_news(waiting: Spool) -> bool:
    """Layers that had no room are tried again once there are more, or after a while."""
    times = [path.stat().st_mtime for path in waiting.waiting()]
    if not times or waiting.note(spool.REFUSAL) is None:
        return bool(times)
    refused = (waiting.folder / spool.REFUSAL).stat().st_mtime
    return refused < max(*times, time.time() - _RETRY_SECONDS)


def _publish_found(waiting: Spool) -> None:
    name = waiting.folder.name
    backend = backend_in(name)
    workspace = Workspace.objects.filter(pk=workspace_id_in(name)).first()
    if workspace is None or shared_name(workspace, backend) != name:  # Another node has it now.
        if _is_over(waiting):
            shutil.rmtree(waiting.folder, ignore_errors=True)
        return
    try:
        publish_locked(workspace, backend)
    except (DeskhandError, OSError) as error:
        log.error("The system files of %s are not stored yet: %s", workspace, error)


def publish_locked(workspace: Workspace, backend: str) -> None:
    waiting = spool_of(workspace, backend)
    if not waiting.folder.exists():
        return
    is_over = _is_over(waiting)  # It is asked first, so that the last layer is among those below.
    row = SystemFiles.objects.get_or_create(workspace=workspace, backend=backend)[0]
    paths = waiting.waiting()
    try:
        if new := [path for path in paths if int(path.stem) > row.saves]:
            _append(workspace, row, new, waiting.note(spool.IMAGE) or "")
    except DeskhandError as error:
        if error.code not in ("EDQUOT", "EIO"):
            raise
        waiting.set_note(spool.REFUSAL, error.message)
    else:
        waiting.set_note(spool.REFUSAL, None)
        for path in paths:
            path.unlink()
    if is_over:
        _close(workspace, row, waiting)


def _append(workspace: Workspace, row: SystemFiles, paths: list[Path], image: str) -> None:
    own = row.layers[row.shared :]
    stack, indexes = blobs.layers_of(own), list(map(blobs.index_of, own))
    for path in paths:
        with path.open("rb") as file:
            indexes.append([entry for entry, _ in layers.read(file)])
        stack.append(Layer.in_file(path, indexes[-1]))
    size = layers.size_of(entry for _, entry in layers.flatten(indexes))
    _require_room(workspace, size - row.size)
    kept = _unmerged([layer.size for layer in stack], len(own), size)
    if kept == len(stack) - 1:
        with paths[0].open("rb") as file:
            blob = blobs.add(file, indexes[-1])
    else:
        blob = blobs.add_layer(layers.merged(stack[kept:], layers.flatten(indexes[kept:])))
    with changing(workspace, row):
        storage.take_room(workspace.team_id, max(size - row.size, 0))
        blobs.take_into_use([blob.pk.hex])
        row.layers = [*row.layers[: row.shared + kept], blob.pk.hex]
        row.image, row.size, row.saves = image, size, int(paths[-1].stem)
        row.saved_at = timezone.now()
        workspace.record_event("container.save", target=row.backend, detail={"size": size})


def _require_room(workspace: Workspace, growth: int) -> None:
    if growth > 0:
        current = Workspace.objects.get(pk=workspace.pk)
        current.limits.check_size(current.size + growth)
        storage.check_room(workspace.team_id, growth)


def _unmerged(sizes: list[int], stored: int, shown: int) -> int:
    """Says how many of the `stored` layers stay as they are. Each must be twice as large as all
    above it, which keeps them few and rewrites a large one seldom."""
    if sum(sizes) > 2 * shown + _SMALL_BYTES:  # Most of what they hold has been replaced.
        return 0
    while stored and sizes[stored - 1] < max(2 * sum(sizes[stored:]), _SMALL_BYTES):
        stored -= 1
    return stored


@contextmanager
def changing(workspace: Workspace, row: SystemFiles) -> Iterator[None]:
    """Saves the row after the block, unless the workspace has moved. Hold the spool's lock."""
    rows = Workspace.objects.filter(pk=workspace.pk, epoch=workspace.epoch)
    with transaction.atomic():
        if not rows.select_for_update().values_list("pk"):
            raise Moved
        yield
        row.save()
        total = workspace.system_files.aggregate(size=Sum("size", default=0))["size"]
        rows.update(system_bytes=total)
    workspace.system_bytes = total


def drop_own(row: SystemFiles) -> None:
    row.layers, row.size, row.saved_at = row.layers[: row.shared], 0, None
    row.unsaved, row.lost = "", EVERYTHING


def _close(workspace: Workspace, row: SystemFiles, waiting: Spool) -> None:
    is_kept = Workspace.objects.filter(pk=workspace.pk, keep_system=True).exists()
    has_started, end = waiting.note(spool.IMAGE) is not None, waiting.note(spool.END)
    with changing(workspace, row):
        row.unsaved = (
            DIED if has_started and end is None else end or waiting.note(spool.REFUSAL) or ""
        )
        if has_started and not is_kept:
            drop_own(row)
    shutil.rmtree(waiting.folder)
