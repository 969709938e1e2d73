"""Keyed hashes. The key is outside the database, so whoever edits rows cannot redo them."""

import hashlib
import hmac
import json
from datetime import UTC

from django.conf import settings

from audit.models import Event

GENESIS = "0" * 64


def sign(*fields: object) -> str:
    message = json.dumps(fields, separators=(",", ":")).encode()
    return hmac.new(settings.AUDIT_KEY.encode(), message, hashlib.sha256).hexdigest()


def key_id() -> str:
    return sign("key")[:16]


def hash_event(event: Event) -> str:
    return sign(
        "event",
        str(event.team_id),
        event.seq,
        event.time.astimezone(UTC).isoformat(timespec="microseconds"),
        event.actor,
        event.action,
        event.outcome,
        event.workspace_id and str(event.workspace_id),
        event.workspace,
        event.target,
        event.execution,
        event.revision,
        event.detail,
        event.prev_hash,
        event.key_id,
    )


def flaw(event: Event) -> str:
    """Says what is wrong with the event itself, as in "it was ...", or returns an empty text."""
    if event.hash == hash_event(event):
        return ""
    return "changed" if event.key_id == key_id() else "signed with another key"
