import uuid
from pathlib import Path
from typing import Self

from django.db import models

from workspaces.models import Workspace


class Status(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"
    TIMED_OUT = "timed_out"
    LOST = "lost"


ACTIVE = (Status.QUEUED, Status.RUNNING)


class ExecutionQuerySet(models.QuerySet["Execution"]):
    def active(self) -> Self:
        # A range, because SQLite does not use an index for IS NOT NULL.
        return self.filter(active_in__gte=uuid.UUID(int=0))


class Execution(models.Model):
    """Its `env` and `stdin` are never here: they wait in a file until a worker takes them."""

    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="executions")
    # What the API calls `id`. The caller may choose it, so it names nothing on disk.
    name = models.CharField(max_length=128)
    key = models.UUIDField(default=uuid.uuid4)
    fingerprint = models.CharField(max_length=64)
    actor = models.TextField()
    may_write = models.BooleanField()
    backend = models.CharField(max_length=64)
    backend_reason = models.TextField(blank=True)
    source = models.TextField()
    encoding = models.CharField(max_length=8)
    status = models.CharField(max_length=16, choices=Status, default=Status.QUEUED)
    # Set while active, so that the few active rows have an index of their own.
    active_in = models.UUIDField(null=True, db_index=True)
    exit_code = models.SmallIntegerField(null=True)
    duration_ms = models.PositiveBigIntegerField(null=True)
    revision = models.PositiveBigIntegerField(null=True)
    # Changes, conflicts, skipped paths, overlaps and the error, as JSON text: paths may hold
    # bytes that PostgreSQL's own JSON type refuses.
    report = models.TextField(default="{}")
    truncated = models.BooleanField(default=False)
    output_dropped = models.BooleanField(default=False)
    created_at = models.DateTimeField(auto_now_add=True)
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)

    objects = ExecutionQuerySet.as_manager()

    class Meta:
        default_permissions = ("view",)
        constraints = [
            models.UniqueConstraint(fields=["workspace", "name"], name="one_execution_per_id")
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def is_final(self) -> bool:
        return self.status not in ACTIVE

    @property
    def output_path(self) -> Path:
        """Locked for as long as anything is still working on the execution."""
        return self.workspace.folder / "executions" / f"{self.key.hex}.output"

    @property
    def request_path(self) -> Path:
        return self.output_path.with_suffix(".request")
