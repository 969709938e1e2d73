from django.db import models

from mounts.fields import ReportField
from primitives import paths
from workspaces.models import Team, Workspace, validate_name

SKILLS_PATH = ".agents/skills"


class Kind(models.TextChoices):
    STORAGE = "storage", "A storage prefix"
    FOLDER = "folder", "A folder on the server"
    GIT = "git", "A git URL"


class Mode(models.TextChoices):
    READ_ONLY = "read-only", "Read-only"
    READ_WRITE = "read-write", "Read-write"


class Source(models.Model):
    """A source never changes, since what was loaded from one must not be written to another."""

    team = models.ForeignKey(Team, models.PROTECT, related_name="mount_sources")
    name = models.CharField(max_length=64, validators=[validate_name])
    kind = models.CharField(max_length=8, choices=Kind)
    location = models.CharField(
        max_length=1024, help_text="The prefix, the folder's absolute path, or the URL."
    )
    ref = models.CharField(
        max_length=255, blank=True, help_text="For git: a branch or a tag. Empty is HEAD."
    )
    writable = models.BooleanField(
        default=False, help_text="For storage: workspaces may mount it read-write."
    )
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["team", "name"], name="one_source_per_name")]

    def __str__(self) -> str:
        return self.name


class Mount(models.Model):
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="mounts")
    # It is None for the skills that ship with Deskhand.
    source = models.ForeignKey(Source, models.PROTECT, null=True, related_name="mounts")
    path = models.CharField(max_length=1024)
    mode = models.CharField(max_length=10, choices=Mode, default=Mode.READ_ONLY)
    created_at = models.DateTimeField(auto_now_add=True)

    loaded_at = models.DateTimeField(null=True)
    # This is the first revision that had the mount's contents.
    first_revision = models.PositiveBigIntegerField(null=True)
    # This is the revision of the last load that changed a file.
    revision = models.PositiveBigIntegerField(null=True)
    version = models.CharField(max_length=64, blank=True)  # It is a commit's id or a hash.
    skipped = ReportField(default=dict)  # It maps each path that was left out to the reason.

    # Every change up to the revision `cursor` is in the source or in `pending`. That says of each
    # path below the mount whether to write it (true) or to delete it.
    cursor = models.PositiveBigIntegerField(default=0)
    pending = ReportField(default=dict)

    error = ReportField(null=True)
    failures = models.PositiveIntegerField(default=0)  # A success resets it.
    retry_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["workspace", "path"], name="one_mount_per_path")
        ]
        default_permissions = ("view", "change", "delete")

    def __str__(self) -> str:
        return paths.absolute(self.top)

    @property
    def top(self) -> bytes:
        """Returns the mount point, as the store spells paths."""
        return paths.raw(self.path)

    @property
    def writes_back(self) -> bool:
        return self.mode == Mode.READ_WRITE and self.loaded_at is not None

    @property
    def state(self) -> str:
        if self.error:
            return "failed"
        if self.loaded_at is None:
            return "unloaded"
        return "writing" if self.pending else "loaded"
