from django.db import models


class Attempt(models.Model):
    """A sign-in that failed, or is still being checked."""

    # Keyed hashes: people paste passwords into the wrong box.
    name = models.CharField(max_length=64, db_index=True)
    address = models.CharField(max_length=64, db_index=True)
    time = models.DateTimeField(auto_now_add=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"attempt {self.pk}"


class Counted(models.Model):
    """How far a team's events have been tallied."""

    team_id = models.UUIDField(primary_key=True)
    seq = models.PositiveBigIntegerField(default=0)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"up to {self.seq}"


class Count(models.Model):
    """How many events of one kind fell into one period. It can be made again from the log."""

    team_id = models.UUIDField()
    span = models.PositiveIntegerField()  # In seconds. 0 is all time.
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

    def __str__(self) -> str:
        return f"{self.count} of {self.action}"


class DeniedHost(Count):
    """Apart from the tallies, since an agent can make up any number of hosts."""

    host = models.TextField()

    KEY = (*Count.KEY, "host")

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=(*Count.KEY, "host"), name="one_denied_host")]

    def __str__(self) -> str:
        return f"{self.count} to {self.host}"
