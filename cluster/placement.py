"""The placement of a cluster. `workspaces.placement` describes each call."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import connection, connections, transaction
from django.db.models import QuerySet

from cluster import bucket, calls, folders, homes, nodes, outbox, shipping, sweeping
from cluster.models import REPLICAS, Cluster, Node, Replica
from telemetry.metrics import gauge
from workspaces.models import Workspace
from workspaces.placement import Figures, Placement
from workspaces.store.replicas.exporting import Depth

_GARBAGE_FACTOR = 3
_GARBAGE_SLACK = 64 << 20


class ClusterPlacement(Placement):
    fetch = staticmethod(folders.fetch)
    require_replicating = staticmethod(shipping.require_replicating)
    wait_replicated = staticmethod(shipping.wait_replicated)
    is_leader = staticmethod(nodes.is_leader)

    def here(self, prefix: str = "") -> dict[str, UUID]:
        return {f"{prefix}home": settings.NODE_ID}

    def has_files(self, workspace: Workspace) -> bool:
        return homes.is_here(workspace) and workspace.folder.exists()

    def adopt(self, workspace: Workspace) -> None:
        workspace.home = settings.NODE_ID
        Replica.objects.using(REPLICAS).create(pk=workspace.pk)
        shipping.ship(workspace)

    def discard(self, folder_name: str) -> None:
        super().discard(folder_name)
        outbox.drop(folder_name)

    def erase(self, workspace: Workspace) -> None:
        sweeping.erase(workspace.pk)

    def mark_changed(self, workspace: Workspace, *names: str, erase: bool = False) -> None:
        outbox.add(workspace, *names, *[outbox.ERASE] * erase)

    def is_behind(self, workspace: Workspace) -> bool:
        return bool(outbox.entries_of(workspace))

    def note_expired(self, workspace: Workspace, needed_bytes: int) -> None:
        """The replica is written again within the hour, or now if most of it is garbage."""
        (rows := Replica.objects.filter(pk=workspace.pk)).update(has_expired=True)
        size = sum(part.size for replica in rows for part in replica.chain)
        if size > _GARBAGE_FACTOR * needed_bytes + _GARBAGE_SLACK:
            shipping.ship(workspace, Depth.REBASE)

    def with_figures(self, rows: QuerySet[Workspace]) -> QuerySet[Workspace]:
        return rows.select_related("replica").defer("replica__parts")

    def figures(self, workspace: Workspace) -> Figures | None:
        if settings.SHIP_SECONDS and workspace.folder.exists():  # The replica may lag.
            return None
        replica = getattr(workspace, "replica", None)
        return Figures(replica.revision, **replica.figures) if replica and replica.figures else None

    @contextmanager
    def replica_copy(self, workspace: Workspace) -> Iterator[Path]:
        with folders.copy_of(workspace) as (folder, _):
            yield folder

    def call_at_home(self, workspace: Workspace, function: Callable[..., Any], *args: Any) -> Any:
        if node := homes.find(workspace):
            return calls.call(node, function, args)
        folders.fetch(workspace)
        return function(*args)

    def call_if_at_home(self, workspace: Workspace, function: Callable[[Workspace], None]) -> None:
        if homes.is_here(workspace):
            function(workspace)
        elif workspace.home and (node := Node.objects.alive().filter(pk=workspace.home).first()):
            calls.notify(node, function, (workspace,))

    def call_everywhere(self, function: Callable[..., None], *args: Any) -> None:
        function(*args)
        for node in Node.objects.alive().exclude(pk=settings.NODE_ID):
            calls.notify(node, function, args)

    @contextmanager
    def migrating(self) -> Iterator[None]:
        with transaction.atomic(REPLICAS), connections[REPLICAS].cursor() as cursor:
            # Under the node's usual name, it could be ended as a stalled transaction.
            cursor.execute("SET LOCAL application_name = 'deskhand start'")
            cursor.execute("SELECT pg_advisory_xact_lock(1, 1)")
            yield

    def check_keys(self) -> None:
        has_table = Cluster._meta.db_table in connection.introspection.table_names()
        if has_table and Cluster.objects.exists():
            nodes.require_same_keys()

    def join(self) -> None:
        nodes.require_same_keys()
        bucket.require_ours()
        bucket.share_checkpoints()

    def start(self, url: str | None) -> None:
        folders.check_at_start()
        if url:
            nodes.register(settings.NODE_URL or url)

    def serve(self, application: Any, why_not_started: Callable[[], str | None]) -> Any:
        from cluster import forwarding, heartbeat  # Only the web process needs an HTTP client.

        heartbeat.start(why_not_started)
        return forwarding.Forwarder(application)

    def is_taking_work(self, *, needs_worker: bool = False) -> bool:
        rows = nodes.this().alive().filter(is_draining=False)
        return (rows.filter(is_ready=True) if needs_worker else rows).exists()

    def stop(self, *, resign: bool) -> None:
        try:
            for workspace in folders.unshipped():
                shipping.ship(workspace)
        finally:
            if resign:
                nodes.resign()


@gauge("nodes", "The cluster's nodes.", "state")
def _nodes() -> dict[str, int]:
    return {"alive": Node.objects.alive().count(), "down": Node.objects.lapsed().count()}


@gauge("unshipped", "Workspaces that wait to ship.")
def _unshipped() -> int:
    return len(outbox.waiting())
