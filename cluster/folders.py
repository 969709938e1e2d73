"""Fetching a workspace's folder from its replica, and removing it from this node's disk."""

import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import F
from django.db.models.functions import Coalesce
from django.utils import timezone

from cluster import bucket, homes, outbox, reconcile, shipping, usage_locks
from cluster.models import REPLICAS, Replica, prefix_of
from cluster.shipping import Receipt
from primitives import disk
from primitives.errors import DeskhandError
from telemetry import metrics, spans
from workspaces.errors import Moved
from workspaces.models import Workspace
from workspaces.store import collection, locks
from workspaces.store.database import Database
from workspaces.store.replicas import importing
from workspaces.store.replicas.exporting import Depth

_NAME = re.compile(r"([0-9a-f]{32})(?:\.([0-9]+))?")
_TRIES = 3
_SECONDS = metrics.Histogram("fetch_seconds", "Restoring a workspace from its replica.")


def fetch(workspace: Workspace) -> None:
    if not homes.is_here(workspace):
        raise Moved
    if workspace.folder.exists():
        return
    fd = locks.acquire_within(usage_locks.fetch_lock(workspace), settings.SHIP_PATIENCE_SECONDS)
    if fd is None:
        raise DeskhandError("EUNAVAILABLE", "The workspace is still being fetched. Try again.")
    try:
        if not workspace.folder.exists():
            with spans.span("fetch"), _SECONDS.timing():
                _restore(workspace)
    finally:
        os.close(fd)


@contextmanager
def copy_of(workspace: Workspace) -> Iterator[tuple[Path, Replica]]:
    """Restores the workspace's replica into a scratch folder."""
    prefix = prefix_of(workspace.pk)
    for _ in range(_TRIES):
        replica = Replica.objects.using(REPLICAS).filter(pk=workspace.pk, serial__gt=0).first()
        if replica is None:
            raise DeskhandError("EIO", "The workspace has no replica.")
        with tempfile.TemporaryDirectory(dir=_scratch()) as top, locks.held(Path(top, "lock")):
            (folder := Path(top, "folder")).mkdir()
            try:
                importing.restore(
                    folder, replica.chain, lambda n, p: bucket.download(prefix + n, p)
                )
            except FileNotFoundError as error:  # Its home may just have compacted it.
                missing = error
                continue
            yield folder, replica
            return
    raise DeskhandError("EIO", f"The workspace's replica lacks its part {missing}.")


def _scratch() -> Path:
    (folder := Path(settings.DATA_DIR, "scratch")).mkdir(0o700, exist_ok=True)
    return folder


def _restore(workspace: Workspace) -> None:
    this_epoch = Replica.objects.using(REPLICAS).filter(pk=workspace.pk, epoch=workspace.epoch)
    if not this_epoch.exists():
        raise Moved
    with copy_of(workspace) as (folder, replica):
        if not this_epoch.exists():  # It moved again during the download.
            raise Moved
        Receipt(replica.serial, replica.position).save(folder)
        reconcile.with_replica(workspace, folder, replica)
        folder.rename(workspace.folder)
    disk.sync(workspace.folder.parent)
    this_epoch.update(collect_at=None)


def release(workspace: Workspace) -> None:
    """Ships the workspace and gives it up. It must be idle, and its usage lock held exclusively."""
    keep = timedelta(seconds=settings.KEEP_HISTORY_SECONDS)
    due: object = Coalesce(F("collect_at"), timezone.now() + keep)
    if workspace.folder.exists():
        has_expired = Replica.objects.filter(pk=workspace.pk, has_expired=True).exists()
        shipping.ship(workspace, Depth.REBASE if has_expired else Depth.APPEND)
        with closing(Database(workspace.store_path)) as db:
            times = [collection.next_to_age(db), *_output_times(workspace)]
        due = since = min(filter(None, times), default=None)
        if since is not None:  # Collection is put off a little, since it costs a download.
            due = max(datetime.fromtimestamp(since / 1e9, UTC) + keep, timezone.now() + keep / 10)
    if homes.move(workspace, None, collect_at=due):
        discard(workspace.folder.name)


def _output_times(workspace: Workspace) -> Iterator[int]:
    files = (path.stat() for path in workspace.folder.glob("executions/*"))
    return (file.st_mtime_ns for file in files if file.st_size)


def discard(name: str) -> None:
    """Removes a folder by one rename. `empty_scratch` frees its space later."""
    folder = Path(settings.DATA_DIR, "workspaces", name)
    if folder.exists():
        folder.rename(_scratch() / f"gone-{secrets.token_hex(8)}")
    outbox.drop(name)
    usage_locks.forget(name)


def empty_scratch() -> None:
    for path in _scratch().iterdir():
        is_old = (
            path.name.startswith("gone-") or timezone.now().timestamp() - path.stat().st_mtime > 60
        )
        if is_old and not locks.is_held(path / "lock"):
            shutil.rmtree(path, ignore_errors=True)


def _parsed(names: list[str]) -> dict[str, tuple[UUID, int]]:
    """Maps each folder's name to its workspace's id and its epoch."""
    found = filter(None, map(_NAME.fullmatch, names))
    return {match[0]: (UUID(match[1]), int(match[2] or 0)) for match in found}


def unshipped() -> list[Workspace]:
    waiting = _parsed(outbox.waiting())
    rows = homes.workspaces_here().filter(pk__in={pk for pk, _ in waiting.values()})
    return [row for row in rows if row.folder.name in waiting]


def outdated() -> list[str]:
    """Names the folders whose replica is in a later epoch. A folder that the database knows nothing
    of stays, since the database may be the wrong one."""
    found = _parsed(os.listdir(Path(settings.DATA_DIR, "workspaces")))
    elsewhere = Replica.objects.filter(pk__in={pk for pk, _ in found.values()})
    epochs = dict(elsewhere.values_list("pk", "epoch"))
    return [name for name, (pk, epoch) in found.items() if epochs.get(pk, 0) > epoch]


def check_at_start() -> None:
    """Adopts the workspaces that this node held as a single machine, and gives up any whose folder
    is behind its replica, as after a disk was restored."""
    usage_locks.folder().mkdir(0o700, exist_ok=True)
    for workspace in Workspace.objects.filter(home=None, epoch=0):
        if workspace.store_path.exists():
            with transaction.atomic():
                Replica.objects.create(pk=workspace.pk)
                Workspace.objects.filter(pk=workspace.pk).update(home=settings.NODE_ID)
            outbox.add(workspace)
    replicas = Replica.objects.filter(workspace__home=settings.NODE_ID)
    serials = dict(replicas.values_list("pk", "serial"))
    for workspace in homes.workspaces_here().only("home", "epoch"):
        is_behind = Receipt.of(workspace.folder).serial < serials.get(workspace.pk, 0)
        if is_behind and workspace.folder.exists():
            homes.move(workspace, None)
