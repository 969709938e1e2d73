"""A team's request rate. Only what comes with a token counts, so people are never locked out."""

from typing import TYPE_CHECKING
from uuid import UUID

from workspaces.access import Action, Actor, Operation
from workspaces.errors import Throttled
from workspaces.quotas import limits

if TYPE_CHECKING:
    from workspaces.quotas.windows import Windows

_THROTTLE = Action("team.throttle", ())


def _windows() -> "Windows":
    # It is imported here because it is slow to load, and most processes never need it.
    from workspaces.quotas.windows import in_use

    return in_use


def admit(actor: Actor) -> None:
    """Counts one request, or raises Throttled if the team is over its rate."""
    limit = limits.of(actor.team_id).requests_per_minute
    if limit and (seconds := _windows().spend(actor.team_id.hex, limit.most)):
        error = Throttled(limit.refusal("send", "requests a minute"), seconds)
        Operation(actor, _THROTTLE, detail={"limit": limit.most}).record_failure(error)
        raise error


def spent(team_id: UUID, limit: limits.Limit) -> int:
    return _windows().spent(team_id.hex, limit.most)
