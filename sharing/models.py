import uuid
from pathlib import Path

from django.db import models

from workspaces.models import Workspace, validate_name


class Artifact(models.Model):
    """An artifact is a hosted git repository."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="artifacts")
    name = models.CharField(max_length=64, validators=[validate_name])
    description = models.TextField(blank=True)
    imported_from = models.TextField(blank=True)
    size = models.PositiveBigIntegerField(default=0)
    created_by = models.TextField()
    created_at = models.DateTimeField(auto_now_add=True)
    pushed_at = models.DateTimeField(null=True)

    class Meta:
        default_permissions = ("view", "delete")
        constraints = [
            models.UniqueConstraint(fields=["workspace", "name"], name="one_artifact_per_name")
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def folder(self) -> Path:
        return self.workspace.folder / "artifacts" / self.id.hex

    @property
    def path(self) -> str:
        """The path has the workspace's id, so that it outlasts a change of name."""
        return f"/git/{self.workspace_id.hex}/{self.name}.git"


class Access(models.TextChoices):
    READ = "read"
    WRITE = "write"


class ArtifactToken(models.Model):
    artifact = models.ForeignKey(Artifact, models.CASCADE, related_name="tokens")
    digest = models.CharField(max_length=64, unique=True)
    prefix = models.CharField(max_length=12)
    scope = models.CharField(max_length=8, choices=Access)
    created_by = models.TextField()
    created_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.DateTimeField(db_index=True)
    revoked_at = models.DateTimeField(null=True)

    class Meta:
        default_permissions = ("view", "change")

    def __str__(self) -> str:
        return f"artifact-token:{self.artifact}#{self.pk}"


class Preview(models.Model):
    """A preview is a link that expires, to a port in a workspace's container."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="previews")
    backend = models.CharField(max_length=64)
    port = models.PositiveIntegerField()
    created_by = models.TextField()
    created_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.DateTimeField(db_index=True)

    class Meta:
        default_permissions = ("view", "delete")

    def __str__(self) -> str:
        return f"port {self.port} of {self.workspace}"


class Asset(models.Model):
    """An asset is a copy of a file, behind a link that expires."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    # It outlives an erased workspace until its file is removed.
    workspace = models.ForeignKey(Workspace, models.SET_NULL, null=True, related_name="assets")
    name = models.TextField()
    path = models.TextField()
    size = models.PositiveBigIntegerField()
    content_type = models.CharField(max_length=100)
    created_by = models.TextField()
    created_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.DateTimeField(db_index=True)
    is_stored = models.BooleanField(default=False)

    class Meta:
        default_permissions = ("view", "delete")

    def __str__(self) -> str:
        return self.name

    @property
    def key(self) -> str:
        return f"assets/{self.id.hex}"
