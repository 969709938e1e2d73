"""Events for callers that were not let in."""

from typing import Any
from uuid import UUID

from audit import chain, sampling
from audit.models import Outcome
from workspaces.services import teams

_NOBODY = "anonymous"


def record(
    action: str,
    detail: dict[str, Any],
    actor: str = _NOBODY,
    team_id: UUID | None = None,
    target: str = "",
) -> None:
    if (unrecorded := sampling.admit(action if actor == _NOBODY else "", actor)) is None:
        return
    detail |= unrecorded
    team_id = team_id or teams.default().id
    chain.record(team_id, actor, action, outcome=Outcome.DENIED, target=target, detail=detail)
