# ruff: noqa: DJ008 (No page shows these rows, so they need no __str__.)

from django.db import models


class Attempt(models.Model):
    """Records a sign-in that failed, or is still being checked."""

    # Both are keyed hashes, because people paste passwords into the wrong box.
    name = models.CharField(max_length=64, db_index=True)
    address = models.CharField(max_length=64, db_index=True)
    time = models.DateTimeField(auto_now_add=True)

    class Meta:
        default_permissions = ()


class Counted(models.Model):
    """Records how far a team's events have been tallied."""

    team_id = models.UUIDField(primary_key=True)
    seq = models.PositiveBigIntegerField(default=0)
    # If either of these no longer fits the log, it was tampered with, and is counted again.
    hash = models.TextField(default="", db_default="")  # This is the hash of event `seq`.
    faults = models.TextField(default="", db_default="")  # The last full check had found these.

    class Meta:
        default_permissions = ()


class Count(models.Model):
    """Counts the events of one kind in one period. It can be rebuilt from the log."""

    team_id = models.UUIDField()
    span = models.PositiveIntegerField()  # It is the period's length in seconds, or 0 for all time.
    start = models.BigIntegerField()
    workspace = models.TextField()
    actor = models.TextField()
    count = models.PositiveBigIntegerField()
    first_seq = models.PositiveBigIntegerField()
    last_seq = models.PositiveBigIntegerField()

    KEY: tuple[str, ...] = ("team_id", "span", "start", "workspace", "actor")

    class Meta:
        abstract = True


class Tally(Count):
    action = models.TextField()
    outcome = models.TextField()

    KEY = (*Count.KEY, "action", "outcome")

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=(*Count.KEY, "action", "outcome"), name="one_tally")
        ]


class DeniedHost(Count):
    """These are kept apart from the tallies, since an agent can make up any number of hosts."""

    host = models.TextField()

    KEY = (*Count.KEY, "host")

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=(*Count.KEY, "host"), name="one_denied_host")]
