"""Slots for containers, under the team's limit, this node's limit and its memory.

Idle containers are evicted to make room. An accepted execution counts for its container until that
runs, so there is no reservation to clean up.
"""

import time
from collections.abc import Callable
from contextlib import nullcontext
from datetime import timedelta
from typing import TypeVar
from uuid import UUID

from django.conf import settings
from django.utils import timezone

from computerd import client
from execution import backends, container_registry
from execution.admission import local, memory, running
from execution.backends.container import ContainerBackend
from execution.container_registry import shared_name
from execution.models import ExecutionQuerySet
from workspaces.errors import Throttled
from workspaces.models import Workspace
from workspaces.quotas import limits
from workspaces.store import locks

T = TypeVar("T")

_ATTEMPTS = 8  # Each slot that is freed may go to another request.
_OTHER_NODE_SECONDS = 3
_MEMORY_WAIT_SECONDS = 5
_RELEASE_SECONDS = 0.1  # The kernel frees a stopped container's memory a little later.


class _Full(Throttled):
    def __init__(self, refusal: str, limit: str, unused: set[str], excess: int) -> None:
        super().__init__(f"{refusal} Too few are idle to make room.")
        self.limit = limit
        self.unused = unused  # No execution needs these, though they may have jobs.
        self.excess = excess


class _ShortOfMemory(Throttled):
    def __init__(self, is_only_promised: bool) -> None:
        super().__init__(f"{memory.REFUSAL} Too few containers are idle to make room.", 2)
        self.is_only_promised = is_only_promised  # Starting sandboxes may well take less.


def _needed_by(executions: ExecutionQuerySet) -> set[str]:
    rows = executions.filter(backend__in=backends.container_names())
    columns = rows.values_list("workspace", "workspace__epoch", "backend", "may_write", "key")
    return {
        shared_name(Workspace(id=pk, epoch=epoch), backend) if may_write else key.hex
        for pk, epoch, backend, may_write, key in columns
    }


def _registered(**filters: object) -> set[str]:
    ended = local.ended()  # This is read first, since a sweep removes the row before the lock file.
    return set(container_registry.living().filter(**filters).values_list("name", flat=True)) - ended


def count(team_id: UUID) -> int:
    return len(_needed_by(running.of_team(team_id)) | _registered(workspace__team=team_id))


def unused() -> set[str]:
    """Returns this node's containers that no execution needs, though they may have jobs."""
    return local.running() - _needed_by(running.on_this_node())


def acquire_slot(workspace: Workspace, backend: ContainerBackend, *, is_shared: bool) -> None:
    """Call it inside `making_room`, in the transaction that inserts the execution."""
    name = backend.folder(workspace).name if is_shared else None

    # Executions are read first: one that ends in between has started its container by then.
    def check(most: int, refusal: str, limit: str, needed: set[str], started: set[str]) -> None:
        if name not in (taken := needed | started) and len(taken) >= most:
            raise _Full(refusal, limit, started - needed, len(taken) + 1 - most)

    if teams := limits.of(team_id := workspace.team_id).containers:
        limits.lock(team_id)
        refusal = teams.refusal("run", "containers at once")
        needed = _needed_by(running.of_team(team_id))
        check(teams.most, refusal, "team", needed, _registered(workspace__team=team_id))
    if most := settings.MAX_CONTAINERS:
        refusal = f"The server may run {most} containers at once (DESKHAND_MAX_CONTAINERS)."
        check(most, refusal, "node", _needed_by(running.on_this_node()), local.running())
    if not (is_shared and locks.is_held(client.lock_path(backend.folder(workspace)))):
        _require_memory(name)


def _require_memory(name: str | None) -> None:
    room = memory.room() - memory.CONTAINER_BYTES
    if room >= running.count_on_this_node() * memory.CONTAINER_BYTES:
        return
    # The registry lists no throwaway container, so one counts as started after a minute.
    recent = running.on_this_node().filter(created_at__gt=timezone.now() - timedelta(minutes=1))
    starting = _needed_by(recent) - _registered()
    promised = len(starting) * memory.CONTAINER_BYTES + running.promised_to_isolates()
    if name not in starting and room < promised:
        raise _ShortOfMemory(is_only_promised=room >= 0)


def making_room(transaction: Callable[[], T]) -> T:
    """Runs the transaction, and retries it after evicting idle containers. An eviction takes too
    long to do under the transaction's locks."""
    attempts, has_evicted, deadline = 0, False, time.monotonic() + _MEMORY_WAIT_SECONDS
    while True:
        try:
            # The database orders only the requests of one team.
            is_limited = settings.MAX_CONTAINERS
            with locks.held(settings.RUN_DIR / "containers.lock") if is_limited else nullcontext():
                return transaction()
        except _Full as full:
            if (attempts := attempts + 1) >= _ATTEMPTS or not _evict(full):
                raise
        except _ShortOfMemory as short:
            is_late = time.monotonic() > deadline
            if (attempts := attempts + is_late) >= _ATTEMPTS:
                raise
            if idle := local.longest_idle(unused()):
                local.evict(idle[0], "memory")
                has_evicted = True
            elif is_late or not (short.is_only_promised or has_evicted):
                raise
            time.sleep(_RELEASE_SECONDS)


def _evict(full: _Full) -> bool:
    """Evicts nothing unless that would make enough room, and returns whether it did."""
    here = local.running()
    elsewhere = _registered(name__in=full.unused - here)
    gone = len(full.unused - here - elsewhere)
    idle = local.longest_idle(full.unused & here)
    wanted = max(full.excess - gone, 0)
    if len(idle) < wanted:
        if not _ask_other_nodes(elsewhere, wanted - len(idle)):
            return False
        full.retry_after = _OTHER_NODE_SECONDS
    for name in idle[:wanted]:
        local.evict(name, full.limit)
    return len(idle) >= wanted


def _ask_other_nodes(names: set[str], wanted: int) -> bool:
    """Marks idle containers for their nodes to evict before the caller tries again."""
    idle = container_registry.living().filter(name__in=names, idle_since__isnull=False)
    chosen = list(idle.order_by("-is_asked_to_stop", "idle_since")[:wanted])
    if len(chosen) < wanted:
        return False
    idle.filter(pk__in=[row.pk for row in chosen]).update(is_asked_to_stop=True)
    return True
