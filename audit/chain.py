"""Appending to a team's chain."""

import json
import re
from datetime import datetime
from typing import Any
from urllib.parse import quote
from uuid import UUID

from django.db import connection, transaction
from django.utils import timezone

from audit import checkpoints, prepared, signing
from audit.models import Event, Outcome

_LONGEST_TEXT = 4200
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def storable(text: str) -> str:
    """Percent-encodes what a database cannot hold: NUL, and bytes that are not UTF-8."""

    def encode(found: re.Match[str]) -> str:
        escaped = "\udc80" <= found[0] <= "\udcff"
        return quote(found[0], errors="surrogateescape" if escaped else "surrogatepass")

    return _UNSTORABLE.sub(encode, text[:_LONGEST_TEXT])


def record(
    team_id: UUID,
    actor: str,
    action: str,
    *,
    outcome: str = Outcome.ALLOWED,
    workspace_id: UUID | None = None,
    workspace: str = "",
    target: str = "",
    execution: str = "",
    revision: int | None = None,
    detail: dict[str, Any] | None = None,
    time: datetime | None = None,
) -> Event:
    """Joins the caller's transaction, so that a change and its event commit together."""
    with transaction.atomic(savepoint=False):
        seq, prev_hash = _lock_tail(team_id)
        if not seq:
            checkpoints.begin(team_id)
        event = Event(
            team_id=team_id,
            seq=seq + 1,
            time=time or timezone.now(),
            actor=storable(actor),
            action=action,
            outcome=outcome,
            workspace_id=workspace_id,
            workspace=storable(workspace),
            target=storable(target),
            execution=storable(execution),
            revision=revision,
            detail=json.dumps(detail or {}, sort_keys=True),
            prev_hash=prev_hash,
            key_id=signing.key_id(),
        )
        event.hash = signing.hash_event(event)
        prepared.insert(event)
    return event


def _lock_tail(team_id: UUID) -> tuple[int, str]:
    # SQLite needs nothing: its transactions here take the write lock as they begin.
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [team_id.int >> 65])
    return checkpoints.tail(team_id)
