"""Deleting the parts that no replica uses any more. A failure leaves `has_litter` set, so that
the heartbeat tries again, and never fails a change."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple
from uuid import UUID

from django.db import DatabaseError
from django.db.models import F, Q, QuerySet

from cluster import bucket
from cluster.models import REPLICAS, Replica
from primitives.errors import DeskhandError
from workspaces.models import Workspace

log = logging.getLogger(__name__)


class Litter(NamedTuple):
    """No name is ever used twice, so deleting these needs no lock."""

    replica: Replica
    names: list[str]

    @classmethod
    def of(cls, replica: Replica, newest_epoch: int) -> "Litter":
        """Finds unused parts, also those of failed shipments. Nothing may be shipping in
        `newest_epoch`, since its parts would look unused."""
        prefix, kept = replica.prefix, {part.name for part in replica.chain}
        found = (n for n in bucket.names_below(prefix) if int(n.partition("-")[0]) <= newest_epoch)
        return cls(replica, [prefix + name for name in found if name not in kept])

    def delete(self) -> None:
        bucket.delete(self.names)
        self.replica.unchanged().update(has_litter=False)


@contextmanager
def postponing_failure(workspace_id: UUID) -> Iterator[None]:
    try:
        yield
    except (DeskhandError, DatabaseError) as error:
        log.warning("Old data of workspace %s stays in the bucket for now: %s", workspace_id, error)


def homeless() -> QuerySet[Replica]:
    """Returns the replicas with litter that no home will sweep."""
    is_evicted = Q(pk__in=Workspace.objects.filter(home=None).values("pk"))
    return Replica.objects.filter(is_evicted | Q(is_erased=True), has_litter=True)


def sweep_homeless(replica: Replica) -> None:
    """Leaves the current epoch alone, in which a node may just have taken the workspace."""
    Litter.of(replica, replica.epoch - 1).delete()


def erase(workspace_id: UUID) -> None:
    """Deletes the replica for good. Nodes can then ship nothing to it, and delete their folders."""
    row = Replica.objects.using(REPLICAS).filter(pk=workspace_id)
    emptied = {"parts": [], "figures": {}, "serial": 0, "collect_at": None}
    row.update(epoch=F("epoch") + 1, is_erased=True, has_litter=True, **emptied)
    with postponing_failure(workspace_id):
        for replica in row:
            sweep_homeless(replica)
