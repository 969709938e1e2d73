import uuid
from datetime import datetime

from django.db import models

from execution.models import Template
from workspaces.models import Token, Workspace


class Sandbox(models.Model):
    """One that is killed at its timeout has that in its workspace's `expires_at`."""

    workspace = models.OneToOneField(Workspace, models.CASCADE, related_name="sandbox")
    # Its id starts with this. So does its workspace's name, unless somebody has changed that.
    name = models.CharField(max_length=16, db_index=True)
    template = models.CharField(max_length=64)
    fingerprint = models.CharField(max_length=26, blank=True)  # It stands for the request.
    # These have made it or connected to it. Its ports and signed URLs end with the last of them.
    tokens = models.ManyToManyField(Token, related_name="sandboxes")
    has_public_ports = models.BooleanField(default=True)
    pauses_at_timeout = models.BooleanField(default=False)
    pauses_at = models.DateTimeField(null=True, db_index=True)
    paused_at = models.DateTimeField(null=True)
    paused_seconds = models.PositiveBigIntegerField(null=True)  # It is kept so long when paused.

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.name

    @property
    def ends_at(self) -> datetime | None:
        return self.paused_at or self.pauses_at or self.workspace.expires_at


class Snapshot(models.Model):
    """It marks a template that was made here. E2B's calls list, replace and delete only those."""

    template = models.OneToOneField(Template, models.CASCADE, related_name="snapshot")
    sandbox = models.CharField(max_length=16)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.template.name


class CodeContext(models.Model):
    """A context is the kernel of a session. A restart gives it another session."""

    sandbox = models.ForeignKey(Sandbox, models.CASCADE, related_name="contexts")
    name = models.CharField(max_length=64)
    session = models.CharField(max_length=64, blank=True)
    cwd = models.TextField()

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["sandbox", "name"], name="one_context_per_name")
        ]

    def __str__(self) -> str:
        return self.name


class Watcher(models.Model):
    """Only a watcher whose client polls is saved."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    sandbox = models.ForeignKey(Sandbox, models.CASCADE, related_name="watchers")
    path = models.BinaryField()  # It is relative to the workspace.
    is_recursive = models.BooleanField()
    has_entries = models.BooleanField()
    revision = models.PositiveBigIntegerField()  # It has reported all up to this one.

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.id.hex
