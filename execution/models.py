import json
import re
import uuid
from pathlib import Path
from typing import Any, Self

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models
from django.db.models import Q

from isolates.javascript.modules import BUILT_IN
from workspaces.models import Team, Workspace, validate_name


class Status(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"
    TIMED_OUT = "timed_out"
    LOST = "lost"


class Commit(models.TextChoices):
    ALWAYS = "always"
    ON_SUCCESS = "on_success"
    NEVER = "never"


_DEFAULT_HELP = "Empty: as the server's settings say."
ACTIVE = (Status.QUEUED, Status.RUNNING)
# A finished execution keeps these files.
OUTPUT_SUFFIXES = (".output", ".value", ".denied", ".results")


class ExecutionQuerySet(models.QuerySet["Execution"]):
    def mentioning(self, text: str) -> "ExecutionQuerySet":
        """SQLite's LIKE would fold the case of ASCII alone."""
        pattern = re.escape(text[:200])
        return self.filter(Q(source__iregex=pattern) | Q(actor__iregex=pattern) | Q(name=text))

    def with_revisions(self) -> "ExecutionQuerySet":
        return self.filter(Q(revision__isnull=False) | Q(report__regex=r'"revisions": ?\[[0-9]'))

    def active(self) -> Self:
        # This is a range, because SQLite does not use an index for IS NOT NULL.
        return self.filter(active_in__gte=uuid.UUID(int=0))


class Execution(models.Model):
    """A row never holds `env` or `stdin`. They wait in a file until a worker takes them."""

    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="executions")
    # The API calls this `id`. The caller may choose it, so `key` names the files on disk.
    name = models.CharField(max_length=128)
    key = models.UUIDField(default=uuid.uuid4)
    fingerprint = models.CharField(max_length=64)
    actor = models.TextField()
    is_code_mode = models.BooleanField(default=False)
    parent = models.CharField(max_length=128, blank=True)  # It names a Code Mode execution.
    may_write = models.BooleanField()
    backend = models.CharField(max_length=64)
    backend_reason = models.TextField(blank=True)
    source = models.TextField()
    encoding = models.CharField(max_length=8)
    commit = models.CharField(max_length=16, choices=Commit, default=Commit.ALWAYS)
    background = models.BooleanField(default=False)
    interactive = models.BooleanField(default=False)
    tty = models.BooleanField(default=False)
    session = models.CharField(max_length=64, blank=True)
    kernel = models.CharField(max_length=16, blank=True)
    status = models.CharField(max_length=16, choices=Status, default=Status.QUEUED)
    # It holds the workspace's id while active, so that the few active rows have an index.
    active_in = models.UUIDField(null=True, db_index=True)
    exit_code = models.SmallIntegerField(null=True)
    duration_ms = models.PositiveBigIntegerField(null=True)
    revision = models.PositiveBigIntegerField(null=True)
    # It holds the rest of the `Result`. It is JSON text, since paths may hold bytes that
    # PostgreSQL's own JSON type refuses.
    report = models.TextField(default="{}")
    truncated = models.BooleanField(default=False)
    output_dropped = models.BooleanField(default=False)
    purged = models.BooleanField(default=False)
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
    def is_continuous(self) -> bool:
        """Says whether its work is committed as it happens, in any number of revisions."""
        return (self.background or self.tty) and self.may_write and self.commit == Commit.ALWAYS

    @property
    def has_changes(self) -> bool:
        return any((self.reported("changes") or {}).values())

    @property
    def revisions(self) -> list[int]:
        """Lists the revisions that it or its Code Mode calls made, or that applied it in parts."""
        return list(self.reported("revisions") or [])

    @property
    def error(self) -> dict[str, Any] | None:
        error: dict[str, Any] | None = self.reported("error")
        return error

    def reported(self, name: str) -> Any:
        """Returns a field of its `Result` that has no column."""
        return json.loads(self.report).get(name)

    @property
    def held_until(self) -> int | None:
        """Returns when its held changes expire, in nanoseconds."""
        until: int | None = self.reported("held_until")
        return until

    @property
    def was_held(self) -> bool:
        """Says whether it held changes back that nobody has applied."""
        is_applied = self.revision is not None and not self.reported("is_partly_held")
        return bool(self.held_until) and not is_applied

    def record_event(self, action: str, **fields: Any) -> None:
        self.workspace.record_event(action, self.actor, execution=self.name, **fields)

    @property
    def output_path(self) -> Path:
        """The file is locked for as long as anything still works on the execution."""
        return self.workspace.folder / "executions" / f"{self.key.hex}.output"

    @property
    def value_path(self) -> Path:
        return self.output_path.with_suffix(".value")

    @property
    def results_path(self) -> Path:
        return self.output_path.with_suffix(".results")

    @property
    def denied_path(self) -> Path:
        return self.output_path.with_suffix(".denied")

    @property
    def request_path(self) -> Path:
        return self.output_path.with_suffix(".request")


class Bookmark(models.Model):
    """A bookmark says how far the tools have taken an actor through an execution's output."""

    execution = models.ForeignKey(Execution, models.CASCADE, related_name="bookmarks")
    actor = models.TextField()
    shown = models.PositiveBigIntegerField(default=0)  # It is the number of the last record.
    # A wait for a line starts behind this record and so many bytes of the next.
    awaited = models.PositiveBigIntegerField(default=0)
    awaited_bytes = models.PositiveIntegerField(default=0)

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["execution", "actor"], name="one_bookmark_per_actor")
        ]

    def __str__(self) -> str:
        return f"{self.actor} in {self.execution}"


class Container(models.Model):
    """A row stands for a running shared container, for as long as its node renews the row."""

    name = models.CharField(max_length=100, unique=True)  # It is the name of its folder.
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="containers")
    renewed_at = models.DateTimeField()
    # These let another node evict it. They are kept only for a team with a limit on containers.
    idle_since = models.DateTimeField(null=True)
    is_asked_to_stop = models.BooleanField(default=False)

    class Meta:
        default_permissions = ("view",)

    def __str__(self) -> str:
        return self.name


class Blob(models.Model):
    """A blob is an object in storage: a layer of system files, or the store of a template."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    key = models.CharField(max_length=100)
    # A layer has its entries here too, so that sizes and merges need no download.
    index = models.BinaryField()
    size = models.PositiveBigIntegerField()
    expires_at = models.DateTimeField(null=True)  # It is set while nothing uses the blob.

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.key


class SystemFiles(models.Model):
    """A row holds what one of a workspace's containers starts with, on top of its image."""

    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="system_files")
    backend = models.CharField(max_length=64)
    image = models.CharField(max_length=200, blank=True)
    layers = models.JSONField(default=list)  # These are ids of blobs, the lowest first.
    shared = models.PositiveSmallIntegerField(default=0)  # So many came from a template.
    size = models.PositiveBigIntegerField(default=0)  # It counts what shows of the others.
    saves = models.PositiveIntegerField(default=0)  # So many of the last container's are in.
    saved_at = models.DateTimeField(null=True)
    unsaved = models.TextField(blank=True)  # It says why the last container's end is not in.
    lost = models.TextField(blank=True)  # The next command is told this.

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["workspace", "backend"], name="one_stack_per_backend")
        ]

    def __str__(self) -> str:
        return f"{self.backend} of {self.workspace}"


class Template(models.Model):
    team = models.ForeignKey(Team, models.PROTECT, related_name="templates")
    name = models.CharField(max_length=64, validators=[validate_name])
    source = models.CharField(max_length=64, help_text="The workspace that it was saved from.")
    files = models.ForeignKey(Blob, models.PROTECT, related_name="+")
    size = models.PositiveBigIntegerField(default=0)
    layer = models.ForeignKey(Blob, models.PROTECT, null=True, related_name="+")
    system_bytes = models.PositiveBigIntegerField(default=0)
    backend = models.CharField(max_length=64, blank=True)
    image = models.CharField(max_length=200, blank=True)
    local_paths = models.JSONField(default=list)
    left_out_json = models.TextField(default="[]")  # It is text for the reason that `report` is.
    log = models.TextField(blank=True)
    created_by = models.TextField()
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        default_permissions = ("view", "delete")
        constraints = [
            models.UniqueConstraint(fields=["team", "name"], name="one_template_per_name")
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def left_out(self) -> list[str]:
        return list(json.loads(self.left_out_json))


class Kind(models.TextChoices):
    CONTAINER = "container"
    SHELL = "shell"
    JAVASCRIPT = "javascript", "JavaScript"


class Access(models.TextChoices):
    READ_WRITE = "read-write", "read-write"
    READ_ONLY = "read-only", "read-only"


class NamedBackend(models.Model):
    """The three built-in backends need no row. One with their id adjusts them."""

    id = models.CharField(
        primary_key=True,
        max_length=40,
        validators=[
            RegexValidator(r"\A[a-z][a-z0-9_-]*\Z", "Use lower-case letters, digits, - and _.")
        ],
        help_text="What a request gives as its backend. container, shell and javascript adjust "
        "the built-in ones.",
    )
    kind = models.CharField(max_length=16, choices=Kind)
    access = models.CharField(max_length=16, choices=Access, default=Access.READ_WRITE)
    memory_bytes = models.PositiveBigIntegerField(
        null=True,
        blank=True,
        validators=[MinValueValidator(128 << 20), MaxValueValidator(1 << 40)],
        help_text=_DEFAULT_HELP,
    )
    timeout_ms = models.PositiveIntegerField(
        "longest timeout (ms)",
        null=True,
        blank=True,
        validators=[MinValueValidator(1)],
        help_text=_DEFAULT_HELP,
    )
    image = models.CharField(
        max_length=500,
        blank=True,
        help_text="Containers only. A Docker image, or under bubblewrap the path of a tar file.",
    )
    cpus = models.FloatField(
        null=True, blank=True, validators=[MinValueValidator(0.01)], help_text="Containers only."
    )
    processes = models.PositiveIntegerField(
        null=True, blank=True, validators=[MinValueValidator(16)], help_text="Containers only."
    )

    class Meta:
        verbose_name = "backend"
        ordering = ("id",)

    def __str__(self) -> str:
        return self.id

    def clean(self) -> None:
        errors = {}
        if self.id in ("auto", "default", *settings.BACKEND_ALIASES):
            errors["id"] = "This name is reserved."
        elif self.id in Kind.values and self.kind != self.id:
            errors["id"] = f"The built-in backend {self.id} is always of the kind {self.id}."
        for name in ("image", "cpus", "processes"):
            if getattr(self, name) and self.kind != Kind.CONTAINER:
                errors[name] = "Only a container has this."
        if errors:
            raise ValidationError(errors)

    @property
    def is_read_only(self) -> bool:
        return self.access == Access.READ_ONLY

    def module_sources(self) -> dict[str, str]:
        return dict(Module.objects.filter(backend=self.id).values_list("name", "source"))


class Module(models.Model):
    """JavaScript on one backend can import this by name. It runs untrusted, like agent code."""

    backend = models.ForeignKey(NamedBackend, models.CASCADE, related_name="modules")
    name = models.CharField(max_length=214, help_text="Such as lodash-es or @team/text.")
    source = models.TextField(help_text="One ES module. It may import the others by name.")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["backend", "name"], name="one_module_per_name")
        ]

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        if not re.fullmatch(r"@?\w[\w.-]*(/\w[\w.-]*)*", self.name, re.A):
            raise ValidationError({"name": "Use a package's name: no path, and no node: or ws:."})
        if self.name in BUILT_IN:
            raise ValidationError({"name": "This is the name of a built-in module."})
