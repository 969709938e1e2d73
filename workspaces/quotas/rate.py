"""A team's request rate. Only what comes with a token counts, so people are never locked out."""

import threading
from functools import cache
from typing import TYPE_CHECKING
from uuid import UUID

from django.conf import settings

from workspaces.access import Action, Actor, Operation
from workspaces.errors import Throttled
from workspaces.quotas import limits

if TYPE_CHECKING:
    from workspaces.quotas.windows import Windows

_THROTTLE = Action("team.throttle", ())
_lock = threading.Lock()


@cache
def _made(redis_url: str) -> "Windows":
    # Here, since every process would wait for it to load, and most never need it.
    from workspaces.quotas.windows import Windows

    return Windows(redis_url)


def _windows() -> "Windows":
    with _lock:  # Or the first burst would be counted in several.
        return _made(settings.REDIS_URL)


def admit(actor: Actor) -> None:
    """Counts one request, unless it is refused."""
    limit = limits.of(actor.team_id).requests_per_minute
    if limit and (seconds := _windows().spend(actor.team_id.hex, limit.most)):
        error = Throttled(limit.refusal("send", "requests a minute"), seconds)
        Operation(actor, _THROTTLE, detail={"limit": limit.most}).record_failure(error)
        raise error


def spent(team_id: UUID, limit: limits.Limit) -> int:
    return _windows().spent(team_id.hex, limit.most)
