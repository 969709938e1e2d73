import uuid
from typing import Any

from django.db import models

from egress import decision
from workspaces.models import Team, validate_name


class Mode(models.TextChoices):
    NONE = decision.NONE, "none: no network"
    ALL = decision.ALL, "all: any public host, through the gateway"
    CUSTOM = decision.CUSTOM, "custom: what its rules allow"
    DIRECT = decision.DIRECT, "direct: a real network interface, UNAUDITED"


class Secret(models.Model):
    team = models.ForeignKey(Team, models.PROTECT, related_name="secrets")
    name = models.CharField(max_length=64, validators=[validate_name])
    sealed = models.TextField(editable=False)
    hosts = models.JSONField(default=list)
    header = models.CharField(max_length=100, default="Authorization")
    format = models.CharField(max_length=200, default="{value}")
    env = models.CharField("placeholder variable", max_length=100, blank=True)
    created_at = models.DateTimeField(auto_now_add=True)
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        ordering = ("name",)
        constraints = [models.UniqueConstraint(fields=["team", "name"], name="one_secret_per_name")]

    def __str__(self) -> str:
        return self.name

    def described(self) -> dict[str, Any]:
        return {n: getattr(self, n) for n in ("name", "hosts", "header", "format", "env")}


class Policy(models.Model):
    """Workspaces and tokens refer to it by name."""

    team = models.ForeignKey(Team, models.PROTECT, related_name="policies")
    name = models.CharField(max_length=64, validators=[validate_name])
    mode = models.CharField(max_length=8, choices=Mode, default=Mode.CUSTOM)
    report_only = models.BooleanField(
        default=False, help_text="Let through what the rules deny, and mark it in the audit log."
    )
    include = models.JSONField(default=list, blank=True)
    allow_networks = models.JSONField(default=list, blank=True)
    secrets = models.ManyToManyField(Secret, blank=True, related_name="policies")
    # Each edit of the policy, its rules or its secrets renews this, so readers can cache by it.
    version = models.UUIDField(default=uuid.uuid4, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        verbose_name_plural = "policies"
        ordering = ("name",)
        constraints = [models.UniqueConstraint(fields=["team", "name"], name="one_policy_per_name")]

    def __str__(self) -> str:
        return self.name

    def described(self) -> dict[str, Any]:
        plain = ("name", "mode", "report_only", "include", "allow_networks")
        return {name: getattr(self, name) for name in plain} | {
            "rules": [rule.described() for rule in self.rules.all()],
            "secrets": [secret.name for secret in self.secrets.all()],
        }


class Rule(models.Model):
    policy = models.ForeignKey(Policy, models.CASCADE, related_name="rules")
    action = models.CharField(
        max_length=5,
        choices=[(name, name) for name in (decision.ALLOW, decision.DENY)],
        default=decision.ALLOW,
    )
    host = models.CharField(max_length=255)
    ports = models.JSONField(default=list, blank=True)
    methods = models.JSONField(default=list, blank=True)
    path_prefix = models.CharField(max_length=2000, blank=True)

    class Meta:
        ordering = ("id",)
        default_permissions = ()  # The permissions of its policy apply.

    def __str__(self) -> str:
        return str(decision.Rule.of(self.described()))

    def described(self) -> dict[str, Any]:
        names = ("action", "host", "ports", "methods", "path_prefix")
        return {name: value for name in names if (value := getattr(self, name))}
