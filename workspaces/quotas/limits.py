"""What a team may use: its own limits, or else the installation's."""

import time
from typing import NamedTuple
from uuid import UUID

from django.conf import settings

from audit import prepared
from workspaces.models import Team

_FRESH_SECONDS = 1


class Limit(NamedTuple):
    most: int
    source: str  # A refusal names the field or setting that the limit comes from.

    def refusal(self, verb: str, what: str) -> str:
        return f"The team may {verb} {self.most} {what} ({self.source})."


class TeamLimits(NamedTuple):
    """Each comes from the team's max_NAME, or else the setting TEAM_MAX_NAME. None is no limit."""

    running: Limit | None
    containers: Limit | None
    storage_bytes: Limit | None
    requests_per_minute: Limit | None


FIELDS = tuple(f"max_{name}" for name in TeamLimits._fields)

_known: dict[UUID, tuple[float, TeamLimits]] = {}


def of_row(team: Team) -> TeamLimits:
    return TeamLimits._make(_limit(team, field) for field in FIELDS)


def _limit(team: Team, field: str) -> Limit | None:
    if (own := getattr(team, field)) is not None:
        return Limit(own, f"its {field}")
    setting = f"TEAM_{field.upper()}"
    usual = getattr(settings, setting)
    return None if usual is None else Limit(usual, f"DESKHAND_{setting}")


def of(team_id: UUID) -> TeamLimits:
    """Caches the limits for a second, so a request pays no query to learn that there are none."""
    known = _known.get(team_id)
    if known is None or known[0] < time.monotonic():
        (team,) = prepared.select(Team, pk=team_id)
        known = _known[team_id] = time.monotonic() + _FRESH_SECONDS, of_row(team)
    return known[1]


def forget(team_id: UUID) -> None:
    _known.pop(team_id, None)


def lock(team_id: UUID) -> None:
    """Keeps other transactions, on any node, from using up the team's limits until this one ends.

    To avoid deadlocks, take it after a workspace's row and before recording an event.
    """
    # Without no_key it would also hold up every insert that refers to the team.
    list(Team.objects.select_for_update(no_key=True).filter(pk=team_id).values_list("pk"))
