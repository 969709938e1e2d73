"""Which node a workspace lives on. Each change of home begins a new epoch.

A folder's name has its epoch, and so has each commit to the replica. So a node that has lost a
workspace without knowing can only write to a folder that nobody will read.
"""

import logging
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import F, QuerySet

from cluster import nodes
from cluster.models import REPLICAS, Node, Replica
from primitives.errors import DeskhandError
from telemetry import metrics
from workspaces.models import Workspace

log = logging.getLogger(__name__)

_FAILOVERS = metrics.Counter("failovers", "Workspaces taken from a node whose lease had lapsed.")


def is_here(workspace: Workspace) -> bool:
    return bool(workspace.home == settings.NODE_ID)


def workspaces_here() -> QuerySet[Workspace]:
    return Workspace.objects.filter(home=settings.NODE_ID)


def move(
    workspace: Workspace, to: UUID | None, *, if_lapsed: bool = False, **replica: object
) -> bool:
    """Changes the home in the database only, unless the workspace has moved since it was read."""
    same = {"pk": workspace.pk, "epoch": workspace.epoch}
    with transaction.atomic(REPLICAS):
        # The workspace's row is locked first, as a transaction that holds it may be waiting to
        # ship.
        rows = Workspace.objects.using(REPLICAS).filter(**same)
        if if_lapsed:
            rows = rows.exclude(home__in=Node.objects.using(REPLICAS).alive().values("id"))
        if not rows.update(home=to, epoch=F("epoch") + 1):
            return False
        shipped = Replica.objects.using(REPLICAS).filter(**same, serial__gt=0)
        if not shipped.update(epoch=F("epoch") + 1, **replica):
            message = "The workspace is only on the node that first held it. Start that node."
            raise DeskhandError("EUNAVAILABLE", message)
    return True


def find(workspace: Workspace) -> Node | None:
    """Returns the workspace's home, or None for this node. If it has no living home it is given
    one, and `workspace` is brought up to date."""
    while not is_here(workspace):
        if home := Node.objects.alive().filter(pk=workspace.home or UUID(int=0)).first():
            return home
        able = Node.objects.settled() if workspace.home else Node.objects.alive()
        if (node := nodes.least_loaded(able)) is None:
            raise DeskhandError("EUNAVAILABLE", "No node can take the workspace yet. Try again.")
        if move(workspace, node.id, if_lapsed=True) and workspace.home:
            detail = {"from": str(workspace.home), "to": str(node.id), "epoch": workspace.epoch + 1}
            workspace.record_event("workspace.fail_over", target=node.name, detail=detail)
            _FAILOVERS.add()
            log.warning("Workspace %s (%s) failed over to %s.", workspace, workspace.pk, node)
        workspace.refresh_from_db(fields=["home", "epoch"])
    return None
