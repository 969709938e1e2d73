import uuid
from datetime import timedelta
from typing import Final, Self

from django.conf import settings
from django.db import models
from django.db.models.functions import Now

from workspaces.models import Workspace
from workspaces.store.replicas.parts import Part, Position

# Commits on this second connection stand even if the caller's transaction rolls back.
REPLICAS: Final = "replicas"
# This third one never waits for a lock, so it is free when a frozen node blocks the others.
LEASES: Final = "leases"


def prefix_of(workspace_id: uuid.UUID) -> str:
    return f"workspaces/{workspace_id.hex}/"


class Cluster(models.Model):
    """The table has one row. A restored backup gets a new one, and so leaves old replicas alone."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    keys = models.JSONField()  # It holds a fingerprint of each key.
    has_bucket = models.BooleanField(default=False)  # A bucket has the cluster's marker.

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return str(self.id)


class NodeQuerySet(models.QuerySet["Node"]):
    """Every time here is the database's, so the nodes' clocks need not agree."""

    def alive(self) -> Self:
        return self.filter(expires_at__gt=Now())

    def lapsed(self) -> Self:
        return self.filter(expires_at__lte=Now())

    def settled(self) -> Self:
        """Keeps the nodes whose lease is half a period old. An outage of the database lets every
        lease lapse, and the first node back must not take the others' work."""
        return self.alive().filter(
            alive_since__lt=Now() - timedelta(seconds=settings.LEASE_SECONDS / 2)
        )


class Node(models.Model):
    """The lease is the node's and not each workspace's, so a heartbeat updates only one row."""

    id = models.UUIDField(primary_key=True)
    name = models.CharField(max_length=200)
    url = models.CharField("URL", max_length=300)
    version = models.CharField(max_length=40)
    expires_at = models.DateTimeField("lease until")
    alive_since = models.DateTimeField()
    is_ready = models.BooleanField(default=False)  # Its worker and its gateway run.
    is_draining = models.BooleanField(default=False)
    free_bytes = models.PositiveBigIntegerField(default=0)
    unshipped = models.PositiveIntegerField(default=0, help_text="Workspaces that wait to ship.")

    objects = NodeQuerySet.as_manager()

    class Meta:
        default_permissions = ("view", "delete")
        ordering = ("name",)

    def __str__(self) -> str:
        return self.name


class Replica(models.Model):
    """Updating this row, if its epoch is unchanged, is what commits a change to a workspace. An
    upload cannot be the commit, because a frozen node can still write to S3.

    The row is made before its workspace's. It also outlasts that, empty, so that a node which was
    away learns that its folder is to be deleted.
    """

    workspace = models.OneToOneField(
        Workspace, models.DO_NOTHING, primary_key=True, db_constraint=False, related_name="replica"
    )
    epoch = models.PositiveBigIntegerField(default=0)
    serial = models.PositiveBigIntegerField(default=0)  # It counts shipments.
    parts = models.JSONField(default=list)
    steps = models.PositiveIntegerField(default=0)
    revision = models.PositiveBigIntegerField(default=0)
    figures = models.JSONField(default=dict)
    has_litter = models.BooleanField(default=False)  # Parts that left the chain may still exist.
    has_expired = models.BooleanField(default=False)  # It holds history that the store has not.
    rebased_at = models.DateTimeField(db_default=Now())
    # While the workspace has no home, this is when its history is due to expire.
    collect_at = models.DateTimeField(null=True)
    is_erased = models.BooleanField(default=False)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return str(self.pk)

    def unchanged(self) -> models.QuerySet["Replica"]:
        """Selects this row, unless it has moved or taken a shipment since it was read."""
        same = {"pk": self.pk, "epoch": self.epoch, "serial": self.serial}
        return Replica.objects.using(REPLICAS).filter(**same)

    @property
    def prefix(self) -> str:
        return prefix_of(self.pk)

    @property
    def chain(self) -> list[Part]:
        return [Part.of(fields) for fields in self.parts]

    @property
    def position(self) -> Position | None:
        return self.chain[-1].reaches if self.parts else None
