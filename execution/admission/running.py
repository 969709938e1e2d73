"""Places for executions: a workspace's, a team's and this node's."""

from typing import Any
from uuid import UUID

from django.conf import settings
from django.db.models import QuerySet

from audit import prepared
from execution import backends
from execution.admission import memory
from execution.models import Execution, ExecutionQuerySet, Kind, Status
from workspaces.errors import Throttled
from workspaces.models import Workspace
from workspaces.placement import placement
from workspaces.quotas import limits


class NoSlot(Throttled):
    """Another execution has to end first."""


def on_this_node() -> ExecutionQuerySet:
    """All that the node's own limits count. Its SQL is built once, so it must never vary."""
    return Execution.objects.active().filter(**placement.here("workspace__"))


def of_team(team_id: UUID) -> ExecutionQuerySet:
    return Execution.objects.active().filter(workspace__team=team_id)


def _places() -> QuerySet[Execution, Any]:
    return on_this_node().values_list("active_in", "backend")


def acquire_slot(workspace: Workspace, kind: str) -> None:
    """In the transaction that inserts the execution."""
    if limits.of(workspace.team_id).running:
        limits.lock(workspace.team_id)
    if refusal := why_full(workspace, kind):
        raise NoSlot(refusal)
    if kind != Kind.CONTAINER:
        _require_memory_for_isolate()


def count_on_this_node() -> int:
    return len(prepared.rows(_places))


def promised_to_isolates() -> int:
    """The memory of those that are accepted, and have not started."""
    queued = on_this_node().filter(status=Status.QUEUED)
    isolates = queued.exclude(backend__in=backends.of_kind(Kind.CONTAINER))
    return isolates.count() * memory.ISOLATE_BYTES


def _require_memory_for_isolate() -> None:
    """It may use a quarter of the reserve, by when the idle containers are being stopped."""
    room = memory.room(3 / 4) - memory.ISOLATE_BYTES
    most = (settings.MAX_RUNNING_TOTAL + settings.ISOLATE_RESERVED) * memory.ISOLATE_BYTES
    is_tight = room < most and room < count_on_this_node() * memory.ISOLATE_BYTES
    if is_tight and room < promised_to_isolates():
        raise Throttled(memory.REFUSAL)


def why_full(workspace: Workspace, kind: str = Kind.CONTAINER) -> str:
    """Where there is a place for a container's command, there is one for any."""
    places = prepared.rows(_places)
    if sum(UUID(str(where)) == workspace.id for where, _ in places) >= settings.MAX_RUNNING:
        limit = f"{settings.MAX_RUNNING} executions at once (DESKHAND_MAX_RUNNING)"
        return f"A workspace may run {limit}."
    teams = limits.of(workspace.team_id).running
    if teams and of_team(workspace.team_id).count() >= teams.most:
        return teams.refusal("run", "executions at once")
    if len(places) >= settings.MAX_RUNNING_TOTAL and not _is_reserved(kind, places):
        limit = f"{settings.MAX_RUNNING_TOTAL} executions at once (DESKHAND_MAX_RUNNING_TOTAL)"
        return f"The server may run {limit}."
    return ""


def _is_reserved(kind: str, places: list[tuple[Any, ...]]) -> bool:
    """Isolates have places that no container can take, however long those run."""
    if kind == Kind.CONTAINER:
        return False
    containers = backends.of_kind(Kind.CONTAINER)
    return bool(sum(name not in containers for _, name in places) < settings.ISOLATE_RESERVED)
