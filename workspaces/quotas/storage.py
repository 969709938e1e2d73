"""A team's storage: its templates and all that its workspaces hold, from the control database.

A commit reads the team's total and reserves nothing: it holds its store's lock, and taking the
control database's too could deadlock. So overlapping commits in different workspaces do not see
each other.
"""

from dataclasses import replace
from uuid import UUID

from django.db.models import Q, Sum

from workspaces import hooks
from workspaces.models import Workspace
from workspaces.quotas import limits
from workspaces.store import Limits
from workspaces.store.allowance import Allowance


def used(team_id: UUID, *, but_files_of: UUID | None = None) -> int:
    totals = Workspace.objects.filter(team_id=team_id, deleted_at=None).aggregate(
        files=Sum("size", default=0, filter=~Q(pk=but_files_of) if but_files_of else None),
        artifacts=Sum("artifact_bytes", default=0),
        system_files=Sum("system_bytes", default=0),
    )
    elsewhere = hooks.sharing.asset_bytes(team_id) + hooks.execution.template_bytes(team_id)
    return int(sum(totals.values())) + elsewhere


def room(team_id: UUID, *, but_files_of: UUID | None = None) -> Allowance | None:
    """Returns what the team may still add, or None if it has no limit."""
    if (limit := limits.of(team_id).storage_bytes) is None:
        return None
    left = limit.most - used(team_id, but_files_of=but_files_of)
    return Allowance(left, limit.refusal("store", "bytes in all"))


def for_files(workspace: Workspace) -> Allowance | None:
    """Returns the total size that the team's limit allows this workspace's files."""
    return room(workspace.team_id, but_files_of=workspace.id)


def limits_of(workspace: Workspace) -> Limits:
    """Adds a check of the team's current total, made at each commit that grows the workspace."""

    def check_team(size: int) -> None:
        if allowed := for_files(workspace):
            allowed.check(size)

    return replace(workspace.limits, check_team=check_team)


def check_room(team_id: UUID, size: int) -> None:
    if size and (left := room(team_id)):
        left.check(size)


def take_room(team_id: UUID, size: int) -> None:
    """Call this in the transaction that makes the bytes count, so that no two get the same room."""
    if size and limits.of(team_id).storage_bytes:
        limits.lock(team_id)
        check_room(team_id, size)
