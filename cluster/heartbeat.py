"""A node's periodic tasks. They run in threads of the web process and not through Redis, because
the lease should last exactly as long as the node can be reached."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

from django.conf import settings
from django.db import DatabaseError
from django.db.models import F, Q
from django.db.models.functions import Now

from cluster import eviction, folders, homes, nodes, outbox, shipping, sweeping
from cluster.models import Node, Replica
from execution import housekeeping, retention
from execution.models import Container, Execution
from execution.services import executions
from mounts import write_back
from primitives.errors import DeskhandError
from workspaces import stores
from workspaces.errors import Moved
from workspaces.models import Workspace
from workspaces.placement import placement
from workspaces.services.housekeeping import recover
from workspaces.store.replicas.exporting import Depth

log = logging.getLogger(__name__)

_BATCH = 20
# Each kind of work has its own pool, so that no shipment waits behind a thousand evictions.
_pools = defaultdict[str, ThreadPoolExecutor](lambda: ThreadPoolExecutor(4))
_in_progress: set[tuple[str, object]] = set()
_quiet_until: dict[str, float] = {}


def start(why_not_started: Callable[[], str | None]) -> None:
    def renew_lease() -> None:
        nodes.renew_lease(why_not_started() is None, len(outbox.waiting()))

    lease = settings.LEASE_SECONDS
    for task, seconds in (
        (renew_lease, lease / 6),
        (nodes.end_stalled_transactions, lease / 6),
        (_fail_over, min(lease / 6, 1)),
        (_ship, settings.SHIP_SECONDS or 1),
        (_maintain, min(settings.EVICT_SECONDS / 2, lease)),
        (_sweep, lease),
    ):
        threading.Thread(target=_repeat, args=(task, seconds), daemon=True).start()


def _logging_failures(name: str, work: Callable[[], object]) -> None:
    try:
        work()
    except Moved:
        pass
    except Exception as error:
        if time.monotonic() > _quiet_until.get(name, 0):  # An outage would fill the log.
            _quiet_until[name] = time.monotonic() + 60
            is_expected = isinstance(error, DeskhandError | DatabaseError)
            log.error("The periodic task %s failed: %s", name, error, exc_info=not is_expected)


def _repeat(task: Callable[[], None], seconds: float) -> None:
    while True:
        began = time.monotonic()
        _logging_failures(task.__name__.strip("_"), task)
        time.sleep(max(began + seconds - time.monotonic(), seconds / 10))


def _submit(work: Callable[..., object], workspace: Workspace, *arguments: object) -> None:
    """Runs the work in a pool, so that a large or broken workspace holds up only itself."""
    key = work.__name__.strip("_"), workspace.pk

    def run() -> None:
        _logging_failures(key[0], lambda: work(workspace, *arguments))
        _in_progress.discard(key)

    if key not in _in_progress:
        _in_progress.add(key)
        _pools[key[0]].submit(run)


def _ship() -> None:
    for workspace in folders.unshipped():
        _submit(shipping.ship, workspace)


def _is_running() -> Q:
    return Q(pk__in=Execution.objects.active().values("workspace"))


def _fail_over() -> None:
    """Moves a dead node's workspaces that have executions. The rest wait for their next request."""
    if Node.objects.lapsed().exists():
        _ensure_homes(_is_running())


def _ensure_homes(wanted: Q) -> None:
    """Gives each of these workspaces a living home, and fetches those that land on this node."""
    others = Node.objects.alive().exclude(pk=settings.NODE_ID).values("id")
    for workspace in Workspace.objects.filter(wanted).exclude(home__in=others):
        if not placement.has_files(workspace):
            _submit(_fetch, workspace)


def _fetch(workspace: Workspace) -> None:
    if homes.find(workspace) is None:
        recover(workspace)


def _collect(workspace: Workspace) -> None:
    """Takes the workspace whatever this node's load, since no other would know to collect it."""
    if homes.is_here(workspace) or homes.move(workspace, settings.NODE_ID, if_lapsed=True):
        workspace.refresh_from_db()
        retention.collect(workspace)


def _maintain() -> None:
    for name in folders.outdated():
        housekeeping.stop_containers_of(name)
        folders.discard(name)
    stores.close_gone()
    folders.empty_scratch()
    is_unaudited = Q(replica__revision__gt=F("audited_revision"))
    _ensure_homes(
        is_unaudited | _is_running() | Q(pk__in=write_back.pending_mounts().values("workspace"))
    )
    _compact()
    for workspace in eviction.idle()[: _BATCH * 50]:
        _submit(eviction.evict, workspace)
    _stop_withdrawn()
    due = Workspace.objects.filter(deleted_at=None, replica__collect_at__lt=Now())
    for workspace in due.filter(home=settings.NODE_ID)[:_BATCH]:
        _submit(_collect, workspace)
    if nodes.is_leader() and not nodes.this().filter(is_draining=True).exists():
        for workspace in due.exclude(home__in=Node.objects.alive().values("id"))[:_BATCH]:
            _submit(_collect, workspace)
        # A crash while a workspace is being made can leave a replica without a workspace.
        stray = Replica.objects.filter(is_erased=False, rebased_at__lt=Now() - timedelta(days=1))
        for pk in stray.exclude(pk__in=Workspace.objects.values("pk")).values_list("pk", flat=True):
            sweeping.erase(pk)


def _stop_withdrawn() -> None:
    """Catches up, in case the node that deleted or changed a workspace could not reach this one."""
    is_busy = _is_running() | Q(pk__in=Container.objects.values("workspace"))
    for workspace in homes.workspaces_here().filter(is_busy):
        _submit(executions.stop_withdrawn, workspace)


def _sweep() -> None:
    """Ends at the first failure, which spares a store that refuses deletes. The order is random,
    so that one object that cannot be deleted does not keep all the others."""
    for workspace in homes.workspaces_here().filter(replica__has_litter=True).order_by("?"):
        with suppress(Moved):
            shipping.sweep(workspace)
    if nodes.is_leader():
        for replica in sweeping.homeless().order_by("?")[: _BATCH * 50]:
            sweeping.sweep_homeless(replica)


def _compact() -> None:
    settled = Now() - timedelta(seconds=min(settings.KEEP_HISTORY_SECONDS / 10, 3600))
    is_stale = Q(replica__has_expired=True, replica__rebased_at__lt=settled)
    is_long = Q(replica__steps__gte=shipping.MERGE_STEPS)
    for wanted, depth in ((is_stale, Depth.REBASE), (is_long, Depth.MERGE)):
        for workspace in homes.workspaces_here().filter(wanted):
            if workspace.folder.exists():
                _submit(_rewrite, workspace, depth)


def _rewrite(workspace: Workspace, depth: Depth) -> None:
    """Exists so that `_submit` gives it a pool of its own, apart from ordinary shipments."""
    shipping.ship(workspace, depth)
