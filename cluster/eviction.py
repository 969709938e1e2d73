"""Moving workspaces off this node, when they are idle and when it is drained."""

import shutil
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial

from django.conf import settings
from django.utils import timezone

from cluster import folders, homes, nodes, outbox, shipping, usage_locks
from cluster.models import Node
from execution import housekeeping
from execution.models import ExecutionQuerySet
from execution.services import executions
from execution.system import publishing
from mounts import write_back
from primitives.errors import DeskhandError
from workspaces.errors import Moved
from workspaces.models import Workspace
from workspaces.services.housekeeping import recover

_LOW_DISK_SHARE = 0.05
_LOW_DISK_IDLE_SECONDS = 300
_HOLD_SECONDS = 2  # New requests wait this long for those under way to end.


def idle() -> list[Workspace]:
    """Returns the workspaces that are due for eviction, the longest idle first."""
    disk, least = shutil.disk_usage(settings.DATA_DIR), settings.EVICT_SECONDS
    if disk.free < _LOW_DISK_SHARE * disk.total:
        least = min(least, _LOW_DISK_IDLE_SECONDS)
    rows = homes.workspaces_here().only("home", "epoch").iterator()
    ages = sorted(((usage_locks.idle_seconds(row), row.pk) for row in rows), reverse=True)
    wanted = [pk for age, pk in ages if age > least]
    owing = write_back.pending_mounts().values("workspace")
    found = homes.workspaces_here().exclude(pk__in=owing).in_bulk(wanted[:1000])
    return [found[pk] for pk in wanted if pk in found]


def _commands(workspace: Workspace) -> ExecutionQuerySet:
    return workspace.executions.active().filter(background=False)


def _is_in_use(workspace: Workspace) -> bool:
    has_container = housekeeping.has_container(workspace) or publishing.backends_of(workspace)
    return bool(has_container) or workspace.executions.active().exists()


def _prepare(workspace: Workspace) -> None:
    """Does the slow part of an eviction, while requests are still served."""
    if workspace.folder.exists():
        recover(workspace)
        for backend in publishing.backends_of(workspace):
            publishing.publish(workspace, backend)
        outbox.add(workspace, "executions/")  # Jobs may have added to their logs.
        shipping.ship(workspace)


def evict(workspace: Workspace) -> None:
    if _is_in_use(workspace):
        return
    _prepare(workspace)
    with usage_locks.exclusive(workspace, 0) as is_unused:
        if is_unused and not _is_in_use(workspace):
            folders.release(workspace)


def _hand_over(deadline: float, workspace: Workspace) -> str:
    """Tries to move a workspace off the node. Returns an error's message, or else ""."""
    try:
        _prepare(workspace)
        is_late = time.monotonic() > deadline
        began = timezone.now() - timedelta(seconds=_HOLD_SECONDS)
        if _commands(workspace).filter(created_at__lt=began).exists() and not is_late:
            return ""  # Holding requests back would not help.
        with usage_locks.exclusive(workspace, _HOLD_SECONDS) as is_unused:
            if is_late or (is_unused and not _commands(workspace).exists()):
                executions.stop_everything(workspace)
                _prepare(workspace)
                folders.release(workspace)
    except Moved:
        pass
    except DeskhandError as error:
        return f"{workspace.team}/{workspace}: {error.message}"
    return ""


def drain(seconds: float, say: Callable[[str], None]) -> None:
    """Empties the node. Commands and transfers get `seconds` to end, but background jobs do not."""
    nodes.this().update(is_draining=True)
    if not Node.objects.alive().filter(is_draining=False).exists():
        say("No other node can take its workspaces. They will wait for one.")
    deadline, pause = time.monotonic() + seconds, 0.1
    with ThreadPoolExecutor(8) as pool:
        while rows := list(homes.workspaces_here().select_related("team")):
            say(f"{len(rows)} workspace(s) to go.")
            if faults := list(filter(None, pool.map(partial(_hand_over, deadline), rows))):
                raise DeskhandError("EUNAVAILABLE", "\n".join(["These could not leave:", *faults]))
            time.sleep(pause := min(2 * pause, 5))
    folders.empty_scratch()
