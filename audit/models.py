import json
from contextlib import suppress
from typing import Any, NoReturn

from django.db import models


class Outcome(models.TextChoices):
    ALLOWED = "allowed"
    DENIED = "denied"
    ERROR = "error"


def read_detail(text: str) -> dict[str, Any]:
    """Accepts any text, because a log that was tampered with must still open."""
    with suppress(ValueError, TypeError):
        if isinstance(found := json.loads(text), dict):
            return found
    return {"unreadable": str(text)}


class Event(models.Model):
    """An event holds names and ids, never foreign keys, so that it outlives what it describes.

    Database triggers refuse every UPDATE and DELETE.
    """

    team_id = models.UUIDField()
    seq = models.PositiveBigIntegerField()
    time = models.DateTimeField()
    actor = models.TextField()
    action = models.CharField(max_length=64)
    outcome = models.CharField(max_length=8, choices=Outcome)
    workspace_id = models.UUIDField(null=True)
    workspace = models.TextField(blank=True)
    target = models.TextField(blank=True)
    execution = models.TextField(blank=True)
    revision = models.PositiveBigIntegerField(null=True)
    # This is no JSONField, because PostgreSQL rewrites JSON and the hash covers the exact text.
    detail = models.TextField()
    prev_hash = models.CharField(max_length=64)
    key_id = models.CharField(max_length=16)
    hash = models.CharField(max_length=64)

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
