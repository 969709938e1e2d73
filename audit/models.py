import json
import math
from contextlib import suppress
from typing import Any, NoReturn

from django.db import models

from audit import fields


class Outcome(models.TextChoices):
    ALLOWED = "allowed"
    DENIED = "denied"
    ERROR = "error"


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError
    return number


_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)


def read_detail(text: str) -> dict[str, Any]:
    """Accepts any text, because a log that was tampered with must still open."""
    with suppress(ValueError, TypeError, RecursionError):
        if isinstance(found := _DECODER.decode(text), dict):
            return found
    return {"unreadable": str(text)}


class Event(models.Model):
    """An event holds names and ids, never foreign keys, so that it outlives what it describes.

    Database triggers refuse every UPDATE and DELETE.
    """

    team_id = models.UUIDField()
    seq = models.PositiveBigIntegerField()
    time = fields.DateTimeField()
    actor = fields.TextField()
    action = fields.CharField(max_length=64)
    outcome = fields.CharField(max_length=8, choices=Outcome)
    workspace_id = fields.UUIDField(null=True)
    workspace = fields.TextField(blank=True)
    target = fields.TextField(blank=True)
    execution = fields.TextField(blank=True)
    revision = fields.PositiveBigIntegerField(null=True)
    # This is no JSONField, because PostgreSQL rewrites JSON and the hash covers the exact text.
    detail = fields.TextField()
    prev_hash = fields.CharField(max_length=64)
    key_id = fields.CharField(max_length=16)
    hash = fields.CharField(max_length=64)

    class Meta:
        default_permissions = ("view",)
        constraints = [models.UniqueConstraint(fields=["team_id", "seq"], name="one_event_per_seq")]
        indexes = [
            models.Index(fields=["team_id", name, "seq"], name=f"events_by_{name}")
            for name in ("workspace", "actor", "action", "outcome", "execution")
        ]

    def __str__(self) -> str:
        return f"{self.action} by {self.actor}"

    def save(self, *args: Any, **options: Any) -> None:
        if self.pk is not None:
            raise TypeError("Audit events are append-only.")
        super().save(*args, **options)

    def delete(self, *args: Any, **options: Any) -> NoReturn:
        raise TypeError("Audit events are append-only.")

    @property
    def details(self) -> dict[str, Any]:
        return read_detail(self.detail)

    @property
    def has_time(self) -> bool:
        return self.time != fields.NO_TIME


class Verdict(models.TextChoices):
    FLAGGED = "flagged"
    REVIEWED = "reviewed"


class Review(models.Model):
    """A review is a person's verdict on an event. It is also an event, which the chain protects."""

    event = models.ForeignKey(Event, models.PROTECT, related_name="reviews")
    verdict = models.CharField(max_length=8, choices=Verdict)
    note = models.TextField(blank=True)
    actor = models.TextField()
    time = models.DateTimeField(auto_now_add=True)
    is_latest = models.BooleanField(default=True)

    class Meta:
        default_permissions = ("view",)

    def __str__(self) -> str:
        return f"{self.verdict} by {self.actor}"
