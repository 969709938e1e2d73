"""A node's own chores. They run in threads of the web process, and not through Redis: the lease
should last exactly as long as the node can be reached."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from django.conf import settings
from django.db import DatabaseError
from django.db.models import F, Q
from django.db.models.functions import Now

from cluster import folders, homes, leaving, nodes, outbox, shipping
from cluster.models import Node, Replica
from execution import housekeeping, retention
from execution.models import Container, Execution
from execution.services import executions
from mounts import writing_back
from primitives.errors import DeskhandError
from workspaces import stores
from workspaces.errors import Moved
from workspaces.models import Workspace
from workspaces.placement import placement
from workspaces.services.housekeeping import recover
from workspaces.store.replicas.exporting import Depth

log = logging.getLogger(__name__)

_AT_ONCE = 20
# One for each kind of work, so that no shipment waits behind a thousand evictions.
_pools = defaultdict[str, ThreadPoolExecutor](lambda: ThreadPoolExecutor(4))
_under_way: set[tuple[str, object]] = set()
_complaints: dict[str, float] = {}


def start(why_not_started: Callable[[], str | None]) -> None:
    def beat() -> None:
        nodes.beat(why_not_started() is None, len(outbox.waiting()))

    lease = settings.LEASE_SECONDS
    for chore, seconds in (
        (beat, lease / 6),
        (nodes.end_stalled_transactions, lease / 6),
        (_watch_the_others, min(lease / 6, 1)),
        (_ship, settings.SHIP_SECONDS or 1),
        (_tidy, min(settings.EVICT_SECONDS / 2, lease)),
    ):
        threading.Thread(target=_repeat, args=(chore, seconds), daemon=True).start()


def _guarded(name: str, work: Callable[[], object]) -> None:
    try:
        work()
    except Moved:
        pass
    except Exception as error:
        if time.monotonic() > _complaints.get(name, 0):  # An outage would fill the log.
            _complaints[name] = time.monotonic() + 60
            is_expected = isinstance(error, DeskhandError | DatabaseError)
            log.error("The chore %s failed: %s", name, error, exc_info=not is_expected)


def _repeat(chore: Callable[[], None], seconds: float) -> None:
    while True:
        began = time.monotonic()
        _guarded(chore.__name__.strip("_"), chore)
        time.sleep(max(began + seconds - time.monotonic(), seconds / 10))


def _later(work: Callable[..., object], workspace: Workspace, *arguments: object) -> None:
    """A large or broken workspace holds up only itself."""
    key = work.__name__.strip("_"), workspace.pk

    def run() -> None:
        _guarded(key[0], lambda: work(workspace, *arguments))
        _under_way.discard(key)

    if key not in _under_way:
        _under_way.add(key)
        _pools[key[0]].submit(run)


def _ship() -> None:
    for workspace in folders.unshipped():
        _later(shipping.ship, workspace)


def _watch_the_others() -> None:
    """Most workspaces of a dead node wait for their next request. These cannot."""
    if Node.objects.lapsed().exists():
        _adopt(Q(pk__in=Execution.objects.active().values("workspace")))


def _adopt(wanted: Q) -> None:
    """Each is given a home, and each of ours is fetched."""
    others = Node.objects.alive().exclude(pk=settings.NODE_ID).values("id")
    for workspace in Workspace.objects.filter(wanted).exclude(home__in=others):
        if not placement.has_files(workspace):
            _later(_fetch, workspace)


def _fetch(workspace: Workspace) -> None:
    if homes.find(workspace) is None:
        recover(workspace)


def _collect(workspace: Workspace) -> None:
    """Here, whatever the load, since nobody else would know why it came."""
    if homes.is_here(workspace) or homes.move(workspace, settings.NODE_ID, if_lapsed=True):
        workspace.refresh_from_db()
        retention.collect(workspace)


def _tidy() -> None:
    for name in folders.outdated():
        housekeeping.stop_containers_of(name)
        folders.discard(name)
    stores.close_gone()
    folders.empty_scratch()
    is_unaudited = Q(replica__revision__gt=F("audited_revision"))
    is_active = Q(pk__in=Execution.objects.active().values("workspace"))
    _adopt(is_unaudited | is_active | Q(pk__in=writing_back.owed().values("workspace")))
    _compact()
    for workspace in leaving.idle()[: _AT_ONCE * 50]:
        _later(leaving.evict, workspace)
    _stop_withdrawn()
    due = Workspace.objects.filter(deleted_at=None, replica__collect_at__lt=Now())
    for workspace in due.filter(**placement.here())[:_AT_ONCE]:
        _later(_collect, workspace)
    if nodes.is_leader() and not nodes.this().filter(is_draining=True).exists():
        for workspace in due.exclude(home__in=Node.objects.alive().values("id"))[:_AT_ONCE]:
            _later(_collect, workspace)
        # A crash between the two steps of making a workspace leaves the first.
        stray = Replica.objects.filter(is_erased=False, rebased_at__lt=Now() - timedelta(days=1))
        for pk in stray.exclude(pk__in=Workspace.objects.values("pk")).values_list("pk", flat=True):
            shipping.erase(pk)


def _stop_withdrawn() -> None:
    """The node that deleted a workspace, or took a backend from it, may not have reached us."""
    is_active = Q(pk__in=Execution.objects.active().values("workspace"))
    is_busy = is_active | Q(pk__in=Container.objects.values("workspace"))
    for workspace in Workspace.objects.filter(is_busy, **placement.here()):
        _later(executions.stop_withdrawn, workspace)


def _compact() -> None:
    settled = Now() - timedelta(seconds=min(settings.KEEP_HISTORY_SECONDS / 10, 3600))
    is_stale = Q(replica__has_expired=True, replica__rebased_at__lt=settled)
    is_long = Q(replica__steps__gte=shipping.MERGE_STEPS) | Q(replica__has_litter=True)
    for wanted, depth in ((is_stale, Depth.REBASE), (is_long, Depth.MERGE)):
        for workspace in Workspace.objects.filter(wanted, **placement.here()):
            if workspace.folder.exists():
                _later(_rewrite, workspace, depth)


def _rewrite(workspace: Workspace, depth: Depth) -> None:
    shipping.ship(workspace, depth)
