"""This node's membership: joining, renewing its lease, and choosing the home of a workspace."""

import random
import shutil
from collections import Counter
from datetime import timedelta
from importlib.metadata import version
from uuid import UUID

from django.conf import settings
from django.db import connections
from django.db.models import Case, Count, F, When
from django.db.models.functions import Now
from django.utils.crypto import salted_hmac

from cluster.models import LEASES, Cluster, Node, NodeQuerySet
from execution.models import Execution
from primitives.errors import DeskhandError
from workspaces import keyfiles
from workspaces.models import Workspace

_WORK_WEIGHT = 10  # A running execution counts for this many workspaces.

# A stalled connection is between statements, or in one whose result it does not read. Those
# queued behind it may be as frozen, and would each hold the lock in turn.
_END_STALLED = """
    WITH busy AS (
        SELECT *, extract(epoch FROM now() - state_change) AS seconds
        FROM pg_stat_activity WHERE datname = current_database() AND state <> 'idle'
        AND application_name ~ '^deskhand [0-9a-f]{32}$'
    ), stalled AS (
        SELECT * FROM busy WHERE wait_event_type = 'Client' AND CASE
            WHEN application_name = ANY(%(lapsed)s) THEN seconds > %(lease)s / 2.0
            WHEN seconds > %(lease)s
            THEN pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory')
        END
    )
    SELECT pg_terminate_backend(pid) FROM busy
    WHERE pid IN (SELECT pid FROM stalled)
    OR wait_event_type = 'Lock' AND application_name IN (SELECT application_name FROM stalled)
"""


def require_same_keys() -> None:
    """Records the keys, or checks them against the record. Call it in `placement.migrating`."""
    ours = {name: _fingerprint(getattr(settings, name)) for name in keyfiles.OF_SETTINGS}
    cluster = Cluster.objects.first() or Cluster.objects.create(keys=ours)
    for name in (name for name in ours if cluster.keys[name] != ours[name]):
        message = f"DESKHAND_{name} is not the cluster's. Every node needs the same keys."
        raise DeskhandError("EINVAL", message)


def _fingerprint(key: str) -> str:
    return salted_hmac("cluster", "", key, algorithm="sha256").hexdigest()[:16]


def register(url: str) -> None:
    """Saves this node's row and ends any drain. The lease begins with the first heartbeat."""
    for twin in Node.objects.alive().filter(pk=settings.NODE_ID).exclude(url=url):
        message = (
            f"The node {twin} is running at {twin.url} with this data folder's identity. If the "
            "folder is a copy, start from an empty one. If that node has just died, try again."
        )
        raise DeskhandError("EEXIST", message)
    for other in Node.objects.alive().filter(url=url).exclude(pk=settings.NODE_ID):
        message = (
            f"The node {other} has the address {url}. Set DESKHAND_NODE_URL on each node to how "
            "the others reach it. If that node has just died, try again."
        )
        raise DeskhandError("EEXIST", message)
    release = version("deskhand")
    fields = {"name": settings.NODE_NAME, "url": url, "version": release, "is_draining": False}
    Node.objects.update_or_create(
        pk=settings.NODE_ID,
        defaults=fields,
        create_defaults=fields | {"expires_at": Now(), "alive_since": Now()},
    )


def renew_lease(is_ready: bool, unshipped: int) -> None:
    Node.objects.using(LEASES).filter(pk=settings.NODE_ID).update(
        alive_since=Case(When(expires_at__gt=Now(), then=F("alive_since")), default=Now()),
        expires_at=Now() + timedelta(seconds=settings.LEASE_SECONDS),
        is_ready=is_ready,
        unshipped=unshipped,
        free_bytes=shutil.disk_usage(settings.DATA_DIR).free,
    )


def this() -> NodeQuerySet:
    return Node.objects.filter(pk=settings.NODE_ID)


def resign() -> None:
    """Ends the lease now, so that no other node has to wait for it to lapse."""
    this().update(expires_at=Now())


def is_leader() -> bool:
    first = Node.objects.alive().filter(is_ready=True).order_by("id").values_list("id", flat=True)
    return first.first() == settings.NODE_ID


def least_loaded(among: NodeQuerySet) -> Node | None:
    if len(nodes := list(among.filter(is_draining=False))) < 2:
        return next(iter(nodes), None)
    homes = Workspace.objects.filter(home__isnull=False).values_list("home").annotate(n=Count("*"))
    load: Counter[UUID | None] = Counter(dict(homes))
    for node_id in Execution.objects.active().values_list("workspace__home", flat=True):
        load[node_id] += _WORK_WEIGHT
    return min(nodes, key=lambda node: (not node.is_ready, load[node.id], random.random()))


def end_stalled_transactions() -> None:
    """Frees the locks of frozen or unreachable nodes. One whose lease has lapsed loses them all. A
    live one may have a frozen worker, and loses only the lock of a team's audit chain."""
    if not this().using(LEASES).settled().exists():
        return
    lapsed = Node.objects.using(LEASES).lapsed().values_list("id", flat=True)
    names = [f"deskhand {node_id.hex}" for node_id in lapsed]
    with connections[LEASES].cursor() as cursor:
        cursor.execute(_END_STALLED, {"lapsed": names, "lease": settings.LEASE_SECONDS})
