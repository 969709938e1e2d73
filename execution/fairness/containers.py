"""Places for containers: a team's and this node's. Idle ones give theirs up.

A container counts from the moment that an execution is accepted for it, before it has started.
"""

from collections.abc import Callable
from contextlib import nullcontext
from typing import TypeVar
from uuid import UUID

from django.conf import settings

from execution import backends
from execution.backends.container import ContainerBackend, shared_name
from execution.fairness import census, local, running
from execution.models import ExecutionQuerySet, Kind
from workspaces.fairness import limits
from workspaces.fairness.errors import Throttled
from workspaces.models import Workspace
from workspaces.store import locks

T = TypeVar("T")

_ATTEMPTS = 8  # Each place that is freed may go to another request.
_OTHER_NODE_SECONDS = 3


class _Full(Throttled):
    def __init__(self, refusal: str, whose: str, unused: set[str], excess: int) -> None:
        super().__init__(f"{refusal} Too few are idle to make room.")
        self.whose = whose
        self.unused = unused  # No execution needs these, though they may have jobs.
        self.excess = excess


def _needed_by(executions: ExecutionQuerySet) -> set[str]:
    rows = executions.filter(backend__in=backends.of_kind(Kind.CONTAINER))
    columns = rows.values_list("workspace", "workspace__epoch", "backend", "may_write", "key")
    return {
        shared_name(Workspace(id=pk, epoch=epoch), backend) if may_write else key.hex
        for pk, epoch, backend, may_write, key in columns
    }


def _listed(**filters: object) -> set[str]:
    ended = local.ended()  # First, since a sweep removes the row and then this sign.
    return set(census.living().filter(**filters).values_list("name", flat=True)) - ended


def count(team_id: UUID) -> int:
    return len(_needed_by(running.of_team(team_id)) | _listed(workspace__team=team_id))


def take_place(workspace: Workspace, backend: ContainerBackend, *, is_shared: bool) -> None:
    """In the transaction that inserts the execution, inside `making_room`."""
    name = backend.folder(workspace).name if is_shared else None

    # Executions are read first: one that ends in between has started its container by then.
    def check(most: int, refusal: str, whose: str, needed: set[str], started: set[str]) -> None:
        if name not in (taken := needed | started) and len(taken) >= most:
            raise _Full(refusal, whose, started - needed, len(taken) + 1 - most)

    if teams := limits.of(team_id := workspace.team_id).containers:
        limits.lock(team_id)
        refusal = teams.refusal("run", "containers at once")
        needed = _needed_by(running.of_team(team_id))
        check(teams.most, refusal, "team", needed, _listed(workspace__team=team_id))
    if most := settings.MAX_CONTAINERS:
        refusal = f"The server may run {most} containers at once (DESKHAND_MAX_CONTAINERS)."
        check(most, refusal, "node", _needed_by(running.on_this_node()), local.running())


def making_room(transaction: Callable[[], T]) -> T:
    """Runs it again after stopping idle containers, which takes too long to do under its locks."""
    attempts = 0
    while True:
        try:
            # The database orders only the requests of one team.
            is_limited = settings.MAX_CONTAINERS
            with locks.held(settings.RUN_DIR / "containers.lock") if is_limited else nullcontext():
                return transaction()
        except _Full as full:
            if (attempts := attempts + 1) == _ATTEMPTS or not _evict(full):
                raise


def _evict(full: _Full) -> bool:
    """Stops none unless that would make room."""
    here = local.running()
    elsewhere = _listed(name__in=full.unused - here)
    gone = len(full.unused - here - elsewhere)
    idle = {name: s for name in full.unused & here if (s := local.idle_seconds(name)) is not None}
    wanted = max(full.excess - gone, 0)
    if len(idle) < wanted:
        if not _ask_other_nodes(elsewhere, wanted - len(idle)):
            return False
        full.retry_after = _OTHER_NODE_SECONDS
    for name in sorted(idle, key=idle.__getitem__, reverse=True)[:wanted]:
        local.evict(name, full.whose)
    return len(idle) >= wanted


def _ask_other_nodes(names: set[str], wanted: int) -> bool:
    """Their places are free by the time that the caller tries again."""
    idle = census.living().filter(name__in=names, idle_since__isnull=False)
    chosen = list(idle.order_by("-is_asked_to_stop", "idle_since")[:wanted])
    if len(chosen) < wanted:
        return False
    idle.filter(pk__in=[row.pk for row in chosen]).update(is_asked_to_stop=True)
    return True
