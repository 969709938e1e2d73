"""A workspace's stack of layers: for its next container, for a fork, and discarding it."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC
from pathlib import Path

from django.conf import settings

from audit import prepared
from computerd import client, runtimes
from computerd.spec import Options, System
from computerd.system import spool
from execution.container_registry import containers_folder
from execution.models import SystemFiles
from execution.system import blobs, publishing
from execution.system.publishing import DIED, EVERYTHING, changing, locked, spool_of
from primitives.errors import DeskhandError
from workspaces.models import Workspace
from workspaces.placement import remote
from workspaces.quotas import storage


def cache_folder() -> Path:
    return Path(settings.DATA_DIR, "layers")


def row_of(workspace: Workspace, backend: str) -> SystemFiles:
    found = prepared.select(SystemFiles, workspace_id=workspace.id, backend=backend)
    return found[0] if found else SystemFiles(workspace=workspace, backend=backend)


def exist(workspace: Workspace, backend: str) -> bool:
    """The spool is looked at first, since it goes only after the row has its layers."""
    return bool(spool_of(workspace, backend).waiting() or row_of(workspace, backend).layers)


def prepare(image: str, layer_ids: list[str], options: Options) -> list[str]:
    if not layer_ids:
        return []
    runtime = runtimes.choose(options)
    try:
        return runtime.stack(runtime.image_for(image), blobs.layers_of(layer_ids), cache_folder())
    except OSError as error:
        message = f"The system files could not be unpacked in the data folder: {error.strerror}."
        raise DeskhandError("EUNAVAILABLE", message) from error


@contextmanager
def for_throwaway(workspace: Workspace, backend: str, options: Options) -> Iterator[System]:
    publishing.publish(workspace, backend)
    row = row_of(workspace, backend)
    yield System(image=row.image, stack=prepare(row.image, row.layers, options))


@contextmanager
def for_shared(workspace: Workspace, backend: str, options: Options) -> Iterator[System]:
    """The block starts the container."""
    waiting = spool_of(workspace, backend)
    with locked(waiting):
        publishing.publish_locked(workspace, backend)
        row = row_of(workspace, backend)
        is_kept = bool(prepared.select(Workspace, pk=workspace.pk, keep_system=True))
        if not is_kept and row.layers[row.shared :]:
            publishing.drop_own(row)
        stack = prepare(row.image, row.layers, options)
        waiting.folder.mkdir()
        with changing(workspace, row):
            row.lost = row.lost or _lost_since_save(row)
            row.unsaved, row.saves = DIED, 0  # This stands if the node never says otherwise.
        yield System(str(waiting.folder), is_kept, row.image if stack else "", stack)


def _lost_since_save(row: SystemFiles) -> str:
    if not row.unsaved:
        return ""
    saved_at = row.saved_at and row.saved_at.astimezone(UTC)
    since = f" since their save at {saved_at:%Y-%m-%d %H:%M:%S} UTC" if saved_at else ""
    return f"any changes to {EVERYTHING}{since}. {row.unsaved.removesuffix('.')}"


def take_loss(workspace: Workspace, backend: str) -> str:
    """Says once what is missing of the system files."""
    if (row := row_of(workspace, backend)).lost:
        with locked(spool_of(workspace, backend)):
            SystemFiles.objects.filter(pk=row.pk).update(lost="")
    return row.lost


def trouble(workspace: Workspace, backend: str) -> str | None:
    """Says why the running container's changes are not being kept."""
    waiting = spool_of(workspace, backend)
    return waiting.note(spool.TROUBLE) or waiting.note(spool.REFUSAL)


def save_now(workspace: Workspace, backend: str) -> None:
    """Brings the row up to date with the container, if that runs, or raises the reason."""
    waiting = spool_of(workspace, backend)
    folder = containers_folder() / waiting.folder.name
    try:
        client.ask(folder, "save_system")
    except client.NotRunning:
        client.wait_if_stopping(folder)
    publishing.publish(workspace, backend)
    if refusal := waiting.note(spool.REFUSAL):
        raise DeskhandError("EDQUOT", f"The system files cannot be saved. {refusal}")


def save_all_now(workspace: Workspace) -> dict[str, str]:
    """Returns the reason for each backend whose last save has to do."""
    failures = {}
    for backend in publishing.backends_of(workspace) if workspace.keep_system else ():
        try:
            save_now(workspace, backend)
        except DeskhandError as error:
            failures[backend] = error.message
    return failures


@remote("system_files.save")
def save_for_backup(workspace: Workspace) -> None:
    """After a failure, the backup has the last save."""
    save_all_now(workspace)


def inherit(source: Workspace, fork: Workspace, failures: dict[str, str]) -> None:
    """Call it in the transaction that saves the fork. The two share their layers."""
    for row in source.system_files.all():
        row.pk, row.workspace, row.saves = None, fork, 0
        if not source.keep_system:
            publishing.drop_own(row)
        row.lost, row.unsaved = "", failures.get(row.backend, "")
        with changing(fork, row):
            storage.take_room(fork.team_id, row.size)


def reset(workspace: Workspace, backend: str, options: Callable[[], Options]) -> None:
    """Goes back to the template's files, or to the image if they cannot be used on this node."""
    waiting = spool_of(workspace, backend)
    with client.stopped(containers_folder() / waiting.folder.name), locked(waiting):
        shutil.rmtree(waiting.folder, ignore_errors=True)
        if (row := row_of(workspace, backend)).pk:
            publishing.drop_own(row)
            if row.layers and not _has_image(row.image, options):
                row.layers, row.shared = [], 0
            with changing(workspace, row):
                pass


def _has_image(image: str, options: Callable[[], Options]) -> bool:
    try:
        runtime = runtimes.choose(options())
        runtime.check_image()
    except DeskhandError:  # Nothing can be told while no container could start anyway.
        return True
    with suppress(DeskhandError):
        return bool(runtime.image_for(image))
    return False
