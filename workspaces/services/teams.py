"""The default team is the installation's own: its chain also takes events that have no team."""

from typing import Any

from django.db import transaction

from audit import chain
from audit.models import Outcome
from workspaces.models import DEFAULT_TEAM, Team


def ensure(name: str, actor: str) -> Team:
    with transaction.atomic():
        team, created = Team.objects.get_or_create(name=name)
        if created:
            chain.record(team.id, actor, "team.create", target=name)
    return team


def default() -> Team:
    return Team.objects.filter(name=DEFAULT_TEAM).first() or ensure(DEFAULT_TEAM, "system")


def record_for_installation(
    actor: str, action: str, target: str = "", outcome: str = Outcome.ALLOWED, **detail: Any
) -> None:
    chain.record(default().id, actor, action, outcome=outcome, target=target, detail=detail)
