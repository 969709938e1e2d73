"""Events for callers that were not let in. Anyone can cause them, so past a rate they are only
counted. Each known caller has a count of its own, so that a flood cannot hide its use."""

import threading
import time
from collections import Counter
from typing import Any
from uuid import UUID

from audit import chain
from audit.models import Outcome
from workspaces.services import teams

_A_MINUTE = 600
_NOBODY = "anonymous"

_lock = threading.Lock()
_minute = 0
_seen: Counter[tuple[str, str]] = Counter()
_dropped: Counter[tuple[str, str]] = Counter()


def admit(kind: str, who: str, a_minute: int = _A_MINUTE) -> dict[str, Any] | None:
    """None if this one is only to be counted. Otherwise, what to add to its detail."""
    global _minute
    key = kind, who
    with _lock:
        if (minute := int(time.monotonic() // 60)) != _minute:
            _minute = minute
            _seen.clear()
        _seen[key] += 1
        if _seen[key] > a_minute:
            _dropped[key] += 1
            return None
        return {"unrecorded_before": _dropped.pop(key)} if key in _dropped else {}


def record(
    action: str,
    detail: dict[str, Any],
    actor: str = _NOBODY,
    team_id: UUID | None = None,
    target: str = "",
) -> None:
    if (unrecorded := admit(action if actor == _NOBODY else "", actor)) is None:
        return
    detail |= unrecorded
    team_id = team_id or teams.default().id
    chain.record(team_id, actor, action, outcome=Outcome.DENIED, target=target, detail=detail)
