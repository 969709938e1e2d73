"""Collecting workspaces: their executions' output, and then their history, under one limit."""

import logging
import os
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from itertools import islice
from uuid import UUID

from django.conf import settings
from django.db.models import Max, Q
from django.utils import timezone

from audit.models import Event
from execution.admission import local
from execution.models import Execution
from primitives.errors import DeskhandError
from workspaces.errors import Moved
from workspaces.models import Workspace
from workspaces.placement import placement, remote
from workspaces.services import retention
from workspaces.store.collection import HELD_OR_OUTPUT_SHARE, Collected
from workspaces.stores import open_store

log = logging.getLogger(__name__)

_SYSTEM = "system"
_SUFFIXES = (".output", ".value", ".denied")
_READING = timedelta(seconds=10)  # Whoever waited for a command gets this long to read its output.
_AT_ONCE = 500
# A collection costs as much as its store is large, so an early one waits for this much growth.
_GROWTH_SHARE = 1 / 16
_LEAST_GROWTH = 4 << 20
_PAUSE_FACTOR = 50
_MOST_UNSHIPPED = 3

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
        workspace, sizes, seconds, most_bytes * HELD_OR_OUTPUT_SHARE, is_patient=actor == _SYSTEM
    )
    _erase(workspace, expired)
    freed = sum(sizes.pop(key, 0) for key in expired.values())
    if expired:
        detail = {"executions": len(expired), "freed_bytes": freed}
        workspace.record_event("exec.expire", actor, detail=detail)
    done = retention.collect(workspace, actor, seconds, most_bytes, sizes.total())
    return done._replace(freed_bytes=done.freed_bytes + freed)


def _output_sizes(workspace: Workspace) -> Counter[str]:
    """Gives the bytes on disk for each execution, by its key."""
    sizes: Counter[str] = Counter()
    with suppress(FileNotFoundError), os.scandir(workspace.folder / "executions") as files:
        for file in files:
            key, suffix = os.path.splitext(file.name)
            with suppress(FileNotFoundError):
                sizes[key] += file.stat().st_size if suffix in _SUFFIXES else 0
    return sizes


def _expired(
    workspace: Workspace, sizes: Counter[str], seconds: float, room: float, *, is_patient: bool
) -> dict[int, str]:
    """The rows and keys of the executions that are too old, and of the oldest past a size."""
    now, excess = timezone.now(), sizes.total() - room
    rows = workspace.executions.filter(
        output_dropped=False, finished_at__lt=now - _READING if is_patient else now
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


def _erase(workspace: Workspace, keys: dict[int, str]) -> None:
    """The rows say so last: until then, a failover could bring the output back."""
    rest = iter(keys)
    while batch := list(islice(rest, _AT_ONCE)):
        names = [f"executions/{keys[pk]}{suffix}" for pk in batch for suffix in _SUFFIXES]
        for name in names:
            (workspace.folder / name).unlink(missing_ok=True)
        placement.note_changed(workspace, *names)
        placement.wait_replicated(workspace, always=True)
        Execution.objects.filter(pk__in=batch).update(output_dropped=True)


@contextmanager
def _logging_faults(workspace: Workspace) -> Iterator[None]:
    """One broken workspace must not keep the rest from being collected."""
    try:
        yield
    except Moved:
        pass
    except (DeskhandError, OSError) as error:
        log.error("Workspace %s (%s): %s", workspace.name, workspace.id, error)


def _living(pks: set[UUID] | None = None) -> Iterator[Workspace]:
    """A deleted workspace is left as it was, to be brought back."""
    rows = Workspace.objects.filter(deleted_at=None, **placement.here())
    for pk in list(rows.values_list("pk", flat=True)) if pks is None else pks:
        for workspace in rows.filter(pk=pk):
            if placement.has_files(workspace):
                yield workspace


def collect_all() -> None:
    for workspace in _living():
        with _logging_faults(workspace):
            collect(workspace)


def collect_growing() -> None:
    """A job can write gigabytes between two rounds of `collect_all`. Calls may overlap, so that
    a slow workspace holds up only itself."""
    _for_each(_lately_written(), _collect_if_grown)


def thin_unreplicated() -> None:
    """Only a cluster schedules this."""
    _for_each({UUID(local.workspace_id(name)) for name in local.running()}, _thin_if_behind)


def _for_each(pks: set[UUID], work: Callable[[Workspace], None]) -> None:
    for workspace in _living(pks):
        if (key := (workspace.pk, work)) not in _under_way:
            _under_way.add(key)
            try:
                with _logging_faults(workspace):
                    work(workspace)
            finally:
                _under_way.discard(key)


def _lately_written() -> set[UUID]:
    """The workspaces that got a revision or output since the last call."""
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
    """Events wait for the replica, and so does an ordinary collection."""
    with open_store(workspace, wait_replicated=False) as store:
        is_behind = store.head().number - workspace.audited_revision > _MOST_UNSHIPPED
    if is_behind and _has_grown(workspace):
        retention.thin_unshipped(workspace)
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
