"""Garbage collection of workspaces: first their executions' output and then their history, under
one limit."""

import logging
import os
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import timedelta
from itertools import islice
from pathlib import Path
from uuid import UUID

from django.conf import settings
from django.db.models import Max, Q
from django.utils import timezone

from audit.models import Event
from execution import output
from execution.admission import local
from execution.container_registry import workspace_id_in
from execution.models import OUTPUT_SUFFIXES, Execution
from primitives.errors import DeskhandError
from workspaces.errors import Moved
from workspaces.models import Workspace
from workspaces.placement import placement, remote
from workspaces.services import retention
from workspaces.store.collection import HELD_OR_OUTPUT_SHARE, Collected
from workspaces.stores import open_store

log = logging.getLogger(__name__)

_SYSTEM = "system"
_GRACE = timedelta(seconds=10)  # Whoever waited for a command gets this long to read its output.
_BATCH = 500
# A collection costs as much as the store is large. An early one waits for this much growth, so that
# its cost follows what is written.
_GROWTH_SHARE = 1 / 16
_LEAST_GROWTH = 4 << 20
_PAUSE_FACTOR = 50
_MOST_UNREPLICATED = 3

_last_event: int | None = None
_collected_size: dict[UUID, int] = {}
_next_measurement: dict[UUID, float] = {}
_under_way: set[object] = set()


@remote("workspace.collect")
def collect(
    workspace: Workspace,
    actor: str = _SYSTEM,
    seconds: float | None = None,
    most_bytes: int | None = None,
) -> Collected:
    seconds = settings.KEEP_HISTORY_SECONDS if seconds is None else seconds
    most_bytes = settings.KEEP_HISTORY_BYTES if most_bytes is None else most_bytes
    placement.fetch(workspace)
    sizes = _output_sizes(workspace)
    expired = _expired(
        workspace, sizes, seconds, most_bytes * HELD_OR_OUTPUT_SHARE, has_grace=actor == _SYSTEM
    )
    erase_output(workspace, expired)
    freed = sum(sizes.pop(key, 0) for key in expired.values())
    if expired:
        detail = {"executions": len(expired), "freed_bytes": freed}
        workspace.record_event("exec.expire", actor, detail=detail)
    done = retention.collect(workspace, actor, seconds, most_bytes, sizes.total())
    return done._replace(freed_bytes=done.freed_bytes + freed)


def _output_sizes(workspace: Workspace) -> Counter[str]:
    """Returns the bytes on disk for each execution, by its key."""
    sizes: Counter[str] = Counter()
    with suppress(FileNotFoundError), os.scandir(workspace.folder / "executions") as files:
        for file in files:
            key, suffix = os.path.splitext(file.name)
            with suppress(FileNotFoundError):
                if suffix in OUTPUT_SUFFIXES:
                    sizes[key] += file.stat().st_size
                elif file.is_dir():
                    sizes[key] += sum(segment.stat().st_size for segment in Path(file).iterdir())
    return sizes


def _expired(
    workspace: Workspace, sizes: Counter[str], seconds: float, most_bytes: float, *, has_grace: bool
) -> dict[int, str]:
    """Returns the executions that are too old, and the oldest of those past `most_bytes`."""
    now, excess = timezone.now(), sizes.total() - most_bytes
    rows = workspace.executions.filter(
        output_dropped=False, finished_at__lt=now - _GRACE if has_grace else now
    )
    if excess <= 0:
        rows = rows.filter(finished_at__lt=now - timedelta(seconds=min(seconds, now.timestamp())))
    expired = {}
    for pk, key, ended in rows.order_by("finished_at").values_list("pk", "key", "finished_at"):
        is_old = ended is not None and (now - ended).total_seconds() > seconds
        if is_old or (excess > 0 and sizes[key.hex]):
            expired[pk] = key.hex
            excess -= sizes[key.hex]
    return expired


def erase_output(workspace: Workspace, keys: dict[int, str], *, for_good: bool = False) -> None:
    """Takes each execution's key by its row's id. The rows are marked last, since until then a
    failover could bring the output back."""
    rest = iter(keys)
    while batch := list(islice(rest, _BATCH)):
        for pk in batch:
            output.erase(workspace.folder, keys[pk])
        names = [name for pk in batch for name in output.file_names(keys[pk])]
        placement.mark_changed(workspace, *names, erase=for_good)
        placement.wait_replicated(workspace, always=True)
        Execution.objects.filter(pk__in=batch).update(output_dropped=True)


def collect_all() -> None:
    rows = Workspace.objects.filter(deleted_at=None, **placement.here())
    _for_each(list(rows.values_list("pk", flat=True)), collect)


def collect_growing() -> None:
    """A job can write gigabytes between two rounds of `collect_all`. Calls may overlap, so that
    a slow workspace holds up only itself."""
    _for_each(_recently_written(), _collect_if_grown)


def thin_unreplicated() -> None:
    """Folds jobs' revisions while the replica is behind. Only a cluster schedules this."""
    _for_each({UUID(workspace_id_in(name)) for name in local.running()}, _thin_if_behind)


def _for_each(pks: Iterable[UUID], work: Callable[[Workspace], object]) -> None:
    """Skips deleted workspaces, which stay as they were in case they are brought back."""
    for pk in pks:
        workspace = Workspace.objects.filter(pk=pk, deleted_at=None, **placement.here()).first()
        if not workspace or not placement.has_files(workspace) or (pk, work) in _under_way:
            continue
        _under_way.add((pk, work))
        try:
            work(workspace)
        except Moved:
            pass
        except (DeskhandError, OSError) as error:  # The other workspaces still get their turn.
            log.error("Workspace %s (%s): %s", workspace.name, workspace.id, error)
        finally:
            _under_way.discard((pk, work))


def _recently_written() -> set[UUID]:
    """Asks the audit log which workspaces got a revision or output since the last call."""
    global _last_event
    after, _last_event = _last_event, Event.objects.aggregate(last=Max("pk", default=0))["last"]
    if after in (None, _last_event):
        return set()
    events = Event.objects.filter(Q(revision__isnull=False) | Q(action="exec.finish"), pk__gt=after)
    return {pk for pk in events.values_list("workspace_id", flat=True).distinct() if pk}


def _collect_if_grown(workspace: Workspace) -> None:
    if _has_grown(workspace) or _has_much_output(workspace):
        collect(workspace)
        _collected_size[workspace.pk] = _stored_bytes(workspace)


def _thin_if_behind(workspace: Workspace) -> None:
    """An ordinary collection would wait for the replica, as events do."""
    with open_store(workspace, wait_replicated=False) as store:
        is_behind = store.head().number - workspace.audited_revision > _MOST_UNREPLICATED
    if is_behind and _has_grown(workspace):
        retention.thin_unreplicated(workspace)
        _collected_size[workspace.pk] = _stored_bytes(workspace)


def _has_grown(workspace: Workspace) -> bool:
    size = _stored_bytes(workspace)
    known = _collected_size[workspace.pk] = min(_collected_size.get(workspace.pk, 0), size)
    return size - known > max(known * _GROWTH_SHARE, _LEAST_GROWTH)


def _stored_bytes(workspace: Workspace) -> int:
    with open_store(workspace, wait_replicated=False) as store:
        return store.stored_bytes()


def _has_much_output(workspace: Workspace) -> bool:
    """Measuring takes a while after many commands, so it gets a small share of the time."""
    if (began := time.monotonic()) < _next_measurement.get(workspace.pk, 0):
        return False
    size = _output_sizes(workspace).total()
    _next_measurement[workspace.pk] = began + _PAUSE_FACTOR * (time.monotonic() - began)
    return bool(size > settings.KEEP_HISTORY_BYTES * HELD_OR_OUTPUT_SHARE)
