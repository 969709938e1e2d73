"""Slots for executions, under the limits of the workspace, the team and this node."""

from typing import Any
from uuid import UUID

from django.conf import settings
from django.db.models import QuerySet

from audit import prepared
from execution import backends
from execution.admission import memory
from execution.models import Execution, ExecutionQuerySet, Kind, Status
from primitives.errors import DeskhandError
from workspaces.errors import Throttled
from workspaces.models import Workspace
from workspaces.placement import placement
from workspaces.quotas import limits

_NODE_IS_FULL = "The server may run {} executions at once (DESKHAND_MAX_RUNNING_TOTAL)."


class NoSlot(Throttled):
    """Another execution has to end first."""


def on_this_node() -> ExecutionQuerySet:
    """Returns what the node's own limits count. Its SQL is built once, so it must never vary."""
    return Execution.objects.active().filter(**placement.here("workspace__"))


def of_team(team_id: UUID) -> ExecutionQuerySet:
    return Execution.objects.active().filter(workspace__team=team_id)


def _slots() -> QuerySet[Execution, Any]:
    return on_this_node().filter(background=False).values_list("active_in", "backend")


def lock_workspace(workspace: Workspace) -> Workspace:
    """Rereads the row under a lock. On PostgreSQL, that makes checking and taking a slot atomic."""
    for current in prepared.select(Workspace, for_update=True, pk=workspace.pk, deleted_at=None):
        return current
    raise DeskhandError("ENOENT", f"The workspace {workspace.name} was deleted.")


def acquire_slot(workspace: Workspace, kind: str) -> None:
    """Call it in the transaction that inserts the execution, whose row then is the slot."""
    if limits.of(workspace.team_id).running:
        limits.lock(workspace.team_id)
    if refusal := why_full(workspace, kind):
        raise NoSlot(refusal)
    if kind != Kind.CONTAINER:
        _require_memory_for_isolate()


def slots_of_team(team_id: UUID) -> int:
    return of_team(team_id).filter(background=False).count()


def require_room_to_last(workspace: Workspace, *, is_terminal: bool) -> None:
    """A background execution holds no worker, so it takes no slot, and has a limit of its own."""
    active = Execution.objects.filter(active_in=workspace.id)
    if is_terminal:
        rows, name, what = active.filter(tty=True), "MAX_TERMINALS", "terminals"
    else:
        rows = active.filter(background=True, tty=False)
        name, what = "MAX_BACKGROUND", "background executions"
    if rows.count() >= (most := getattr(settings, name)):
        message = f"A workspace may have {most} {what} at once (DESKHAND_{name}). Kill one."
        raise DeskhandError("EDQUOT", message)


def count_on_this_node() -> int:
    return len(prepared.rows(_slots))


def promised_to_isolates() -> int:
    """Returns the memory set aside for isolates that are accepted but have not started."""
    queued = on_this_node().filter(status=Status.QUEUED)
    isolates = queued.exclude(backend__in=backends.container_names())
    return isolates.count() * memory.ISOLATE_BYTES


def _require_memory_for_isolate() -> None:
    """An isolate may use a quarter of the reserve, since idle containers are then being stopped."""
    room = memory.room(3 / 4) - memory.ISOLATE_BYTES
    most = (settings.MAX_RUNNING_TOTAL + settings.ISOLATE_RESERVED) * memory.ISOLATE_BYTES
    is_tight = room < most and room < count_on_this_node() * memory.ISOLATE_BYTES
    if is_tight and room < promised_to_isolates():
        raise Throttled(memory.REFUSAL)


def why_full(workspace: Workspace, kind: str = Kind.CONTAINER) -> str:
    """Returns "" if a slot is free. A slot for a container's command would do for any kind."""
    slots = prepared.rows(_slots)
    if sum(UUID(str(where)) == workspace.id for where, _ in slots) >= settings.MAX_RUNNING:
        limit = f"{settings.MAX_RUNNING} executions at once (DESKHAND_MAX_RUNNING)"
        return f"A workspace may run {limit}."
    teams = limits.of(workspace.team_id).running
    if teams and slots_of_team(workspace.team_id) >= teams.most:
        return teams.refusal("run", "executions at once")
    if len(slots) >= settings.MAX_RUNNING_TOTAL and not _is_reserved(kind, slots):
        return _NODE_IS_FULL.format(settings.MAX_RUNNING_TOTAL)
    return ""


def _is_reserved(kind: str, slots: list[tuple[Any, ...]]) -> bool:
    """Isolates have slots on top of the node's total, so containers can use all of the total and
    still never keep an isolate out."""
    if kind == Kind.CONTAINER:
        return False
    containers = backends.container_names()
    return bool(sum(name not in containers for _, name in slots) < settings.ISOLATE_RESERVED)


def require_unreserved_slot() -> None:
    """An execution that moves to a container may be in a slot that is reserved for isolates."""
    in_containers = on_this_node().filter(backend__in=backends.container_names())
    if in_containers.filter(background=False).count() >= settings.MAX_RUNNING_TOTAL:
        raise Throttled(_NODE_IS_FULL.format(settings.MAX_RUNNING_TOTAL))
