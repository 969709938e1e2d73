import re
import uuid
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, ClassVar

from django.conf import settings
from django.core.validators import MinValueValidator, RegexValidator
from django.db import models
from django.utils import timezone

from audit import chain
from primitives.errors import DeskhandError
from workspaces import sealing
from workspaces.store import Limits

DEFAULT_TEAM = "default"
NO_NETWORK = "none"
_USUAL = "Empty: as the server's settings say."

NAME = re.compile(r"\A[A-Za-z0-9][A-Za-z0-9._-]{0,63}\Z")

validate_name = RegexValidator(
    NAME.pattern,
    "Use 1 to 64 letters, digits, dots, dashes or underscores, starting with a letter or digit.",
)


class Scope(models.TextChoices):
    READ = "read"
    WRITE = "write"
    EXEC = "exec"
    MANAGE = "manage"
    AUDIT = "audit"
    ADMIN = "admin"
    OPERATOR = "operator"


class Role(models.TextChoices):
    VIEWER = "viewer"
    EDITOR = "editor"
    ADMIN = "admin"


_VIEWING = frozenset({Scope.READ.value, Scope.AUDIT.value})
_EDITING = _VIEWING | {Scope.WRITE.value, Scope.EXEC.value, Scope.MANAGE.value}
ROLE_SCOPES: dict[str, frozenset[str]] = {
    Role.VIEWER: _VIEWING,
    Role.EDITOR: _EDITING,
    Role.ADMIN: _EDITING | {Scope.ADMIN.value},
}


def default_scopes() -> list[str]:
    return [Scope.READ.value, Scope.WRITE.value, Scope.EXEC.value, Scope.MANAGE.value]


def default_egress() -> dict[str, str]:
    return {"default": NO_NETWORK}


def policy_in(egress: dict[str, str], backend: str) -> str:
    return egress.get(backend) or egress.get("default") or NO_NETWORK


def default_policies() -> list[str]:
    return [NO_NETWORK]


class Team(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    name = models.CharField(max_length=64, unique=True, validators=[validate_name])
    max_running = models.PositiveIntegerField(
        null=True, blank=True, help_text=f"Executions at once. {_USUAL}"
    )
    max_containers = models.PositiveIntegerField(
        null=True, blank=True, help_text=f"Containers at once. {_USUAL}"
    )
    max_storage_bytes = models.PositiveBigIntegerField(
        null=True, blank=True, help_text=f"All that its workspaces and templates hold. {_USUAL}"
    )
    max_requests_per_minute = models.PositiveIntegerField(
        null=True,
        blank=True,
        validators=[MinValueValidator(1)],
        help_text=f"By REST, MCP and git. {_USUAL}",
    )
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.name


class Member(models.Model):
    """A member is a person in a team. A role is a set of the same scopes that tokens have."""

    team = models.ForeignKey(Team, models.PROTECT, related_name="members")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=8, choices=Role, default=Role.VIEWER)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["team", "user"], name="one_role_per_team")]

    def __str__(self) -> str:
        return f"{self.user} in {self.team}"


class Workspace(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    team = models.ForeignKey(Team, models.PROTECT, related_name="workspaces")
    name = models.CharField(max_length=64, validators=[validate_name])
    backends = models.JSONField(
        null=True, blank=True, help_text="A list. null offers every backend; [] is files only."
    )
    egress = models.JSONField(default=default_egress, blank=True)
    sealed_env = models.JSONField(default=dict, editable=False)  # Only the values are sealed.
    labels = models.JSONField(default=dict, blank=True)
    local_paths = models.JSONField(
        default=list,
        blank=True,
        help_text='Kept on the container\'s disk, such as ["node_modules"].',
    )
    skills = models.BooleanField(
        default=False, help_text="Mounts a guide for agents at /workspace/.agents/skills."
    )
    keep_system = models.BooleanField(
        default=True,
        db_default=False,  # Workspaces from before this column go on as they were.
        help_text="Installed packages, dotfiles and local paths outlast the container.",
    )
    # Its containers then have it at /home/user too, which is what E2B's programs expect.
    is_user_home = models.BooleanField(default=False, db_default=False, editable=False)
    parent = models.ForeignKey(
        "self", models.SET_NULL, null=True, editable=False, related_name="forks"
    )
    # The template that it was made from may have been replaced or deleted since.
    template = models.CharField(
        max_length=64, blank=True, default="", db_default="", editable=False
    )
    # These copy the table of mounts and the paths not yet loaded, so an execution needs no query.
    mounted = models.JSONField(default=dict, editable=False)
    unloaded = models.JSONField(default=list, editable=False)
    expires_at = models.DateTimeField(null=True, blank=True, db_index=True)
    # The size is written with each revision's event, so a team's total needs to open no store.
    size = models.PositiveBigIntegerField(default=0, editable=False)
    # These two count toward its quota, and every operation needs the limits without a query.
    artifact_bytes = models.PositiveBigIntegerField(default=0, editable=False)
    system_bytes = models.PositiveBigIntegerField(default=0, db_default=0, editable=False)
    # Every revision up to this one has its audit event.
    audited_revision = models.PositiveBigIntegerField(default=0, editable=False)
    # In a cluster, `home` is the node that holds it, and `epoch` counts the changes of home.
    home = models.UUIDField(null=True, editable=False, db_index=True)
    epoch = models.PositiveBigIntegerField(default=0, db_default=0, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)
    deleted_at = models.DateTimeField(null=True, editable=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["team", "name"],
                condition=models.Q(deleted_at=None),
                name="one_workspace_per_name",
            )
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def readable_env(self) -> dict[str, str]:
        """Returns the variables, without any that were sealed under another key."""
        opened = {
            name: sealing.unseal(sealing.variable_label(self.id, name), sealed)
            for name, sealed in self.sealed_env.items()
        }
        return {name: value.decode() for name, value in opened.items() if value is not None}

    @property
    def env(self) -> dict[str, str]:
        env = self.readable_env
        if lost := sorted(self.sealed_env.keys() - env.keys()):
            message = (
                f"The workspace's env has {', '.join(lost)[:200]} sealed under another key. "
                "Restore DESKHAND_SECRETS_KEY, or set the values again."
            )
            raise DeskhandError("ECONFLICT", message)
        return env

    @env.setter
    def env(self, env: dict[str, str]) -> None:
        self.sealed_env = self.seal(env)

    def seal(self, env: dict[str, str]) -> dict[str, str]:
        return {
            name: sealing.seal(sealing.variable_label(self.id, name), value)
            for name, value in env.items()
        }

    @property
    def folder(self) -> Path:
        """The name has the epoch, so work from an earlier epoch keeps its own files, and SQLite
        never meets another database's log."""
        name = f"{self.id.hex}.{self.epoch}" if self.epoch else self.id.hex
        return Path(settings.DATA_DIR, "workspaces", name)

    @property
    def store_path(self) -> Path:
        return self.folder / "store.sqlite3"

    @property
    def reserved_bytes(self) -> int:
        """Returns what counts toward its quota beside its files."""
        return self.artifact_bytes + self.system_bytes

    @property
    def limits(self) -> Limits:
        usual: Limits = settings.LIMITS
        if self.reserved_bytes:
            usual = replace(usual, reserved_bytes=self.reserved_bytes)
        if self.mounted:
            usual = replace(usual, mounted=self.mounted)
        return replace(usual, local_paths=self.local_paths) if self.local_paths else usual

    @property
    def erased_at(self) -> datetime | None:
        return self.deleted_at and self.deleted_at + timedelta(
            seconds=settings.KEEP_DELETED_SECONDS
        )

    def policy_for(self, backend: str) -> str:
        return policy_in(self.egress, backend)

    def record_event(self, action: str, actor: str = "system", **fields: Any) -> None:
        """Writes an event for something that needs no permission, such as the system's own work."""
        chain.record(
            self.team_id, actor, action, workspace_id=self.id, workspace=self.name, **fields
        )


class _Deleted(models.Manager["DeletedWorkspace"]):
    def get_queryset(self) -> models.QuerySet["DeletedWorkspace"]:
        kept_since = timezone.now() - timedelta(seconds=settings.KEEP_DELETED_SECONDS)
        return super().get_queryset().filter(deleted_at__gte=kept_since)


class DeletedWorkspace(Workspace):
    """This is a workspace that has been deleted and can still be brought back."""

    objects: ClassVar[_Deleted] = _Deleted()

    class Meta:
        proxy = True
        default_permissions = ("view",)


class Token(models.Model):
    team = models.ForeignKey(Team, models.PROTECT, related_name="tokens")
    name = models.CharField(max_length=100)
    # The secret is 256 random bits, so a plain SHA-256 of it cannot be searched for.
    digest = models.CharField(max_length=64, unique=True, editable=False)
    prefix = models.CharField(max_length=12, editable=False)
    scopes = models.JSONField(default=default_scopes)
    policies = models.JSONField(default=default_policies, blank=True)
    workspace = models.ForeignKey(
        Workspace, models.CASCADE, null=True, blank=True, related_name="tokens"
    )
    created_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.DateTimeField(null=True, blank=True, db_index=True)
    revoked_at = models.DateTimeField(null=True, editable=False, db_index=True)
    # It was revoked only to be replaced, so what it had started goes on.
    keeps_running = models.BooleanField(default=False, db_default=False, editable=False)
    last_used_at = models.DateTimeField(null=True, editable=False)

    def __str__(self) -> str:
        return f"token:{self.name}#{self.pk}"

    @property
    def why_unusable(self) -> str | None:
        return "revoked" if self.revoked_at else self.why_work_ends

    @property
    def why_work_ends(self) -> str | None:
        """Says why the work that it has started may not go on, or returns None."""
        if self.revoked_at and not self.keeps_running:
            return "revoked"
        return "expired" if self.expires_at and self.expires_at <= timezone.now() else None
