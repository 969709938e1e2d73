"""A team's limits, and how much of each it uses."""

from typing import Any

from execution.admission import containers, running
from workspaces.access import Action, Actor, operation
from workspaces.models import Scope, Team
from workspaces.quotas import limits, rate, storage

READ = Action("team.read", (Scope.READ, Scope.MANAGE), either=True, team_wide=True)


def read(actor: Actor) -> dict[str, Any]:
    with operation(actor, READ):
        team = Team.objects.get(pk=actor.team_id)
        own = limits.of_row(team)
        per_minute = own.requests_per_minute
        return {
            "name": team.name,
            "limits": {name: limit and limit.most for name, limit in own._asdict().items()},
            "usage": {
                "running": running.slots_of_team(team.id),
                "containers": containers.count(team.id),
                "storage_bytes": storage.used(team.id),
                "requests_per_minute": per_minute and rate.spent(team.id, per_minute),
            },
        }
