"""Sending a read-write mount's changes to its source. Only revisions are ever read, so nothing
that is held back or uncommitted can get there."""

import logging
from collections import Counter
from functools import partial

from django.db.models import F, Q, QuerySet
from django.utils import timezone

from audit.models import Outcome
from mounts import attaching, state
from mounts.contents import MOST_SKIPPED
from mounts.models import Mode, Mount
from mounts.sources import storage
from primitives import paths
from primitives.errors import DeskhandError
from workspaces import mounting
from workspaces.placement import placement
from workspaces.store import Revision, RevisionTree, Store
from workspaces.store.diff import Change, changes_between
from workspaces.store.nodes import FILE, SYMLINK, Node
from workspaces.store.revisions import select_revisions
from workspaces.stores import open_store

log = logging.getLogger(__name__)

LOAD = "mount.load"
_FAILURES_IN_A_ROW = 3  # After these, the source is at fault and not a file.


def pending_mounts() -> QuerySet[Mount]:
    """Returns the mounts with changes to write back. Deleted workspaces count, since their last
    writes were acknowledged like any others."""
    has_changes = Q(cursor__lt=F("workspace__audited_revision"))
    is_due = ~Q(pending={}) & ~Q(retry_at__gt=timezone.now())
    return Mount.objects.filter(has_changes | is_due, mode=Mode.READ_WRITE).exclude(loaded_at=None)


def tend() -> None:
    due = pending_mounts().filter(**placement.here("workspace__"))
    for found in list(due.select_related("workspace").defer("pending", "skipped")):
        try:
            placement.fetch(found.workspace)
            with state.locked(found.workspace, 0):
                for mount in Mount.objects.filter(pk=found.pk):
                    write_back(mount, backs_off=True)
        except (DeskhandError, OSError) as error:
            if getattr(error, "code", "") != "EBUSY":
                log.error("The mount %s of %s: %s", found, found.workspace, error)


def _after_cursor(store: Store, mount: Mount, head: RevisionTree, operation: str) -> list[Revision]:
    clause = "WHERE number > ? AND number <= ? AND operation = ? AND target = ? ORDER BY number"
    return select_revisions(store.db, clause, (mount.cursor, head.number, operation, mount.top))


def changes(store: Store, mount: Mount, head: RevisionTree) -> list[Change]:
    # After a crash, a load may be newer than the cursor. What it brought is not to be sent.
    loads = _after_cursor(store, mount, head, LOAD)
    start = store.tree(loads[-1].number if loads else mount.cursor)
    return [c for c in changes_between(start, head, mount.top) if not c.is_directory_time]


def write_back(mount: Mount, *, backs_off: bool = False) -> DeskhandError | None:
    """Call it inside `state.locked`. What fails stays pending, and the first failure is
    returned."""
    with open_store(mount.workspace) as store:
        head = store.tree()
        # A failover must not take back what has been sent to the source.
        placement.wait_replicated(mount.workspace, store.db, always=True)
        # A backup's stores are newer than its rows. An unmount must not count as deletions.
        if _after_cursor(store, mount, head, attaching.DETACH):
            attaching.forget(mount, mount.workspace)
            mounting.announce(mount.workspace)
            return None
        try:
            _save_pending(mount, changes(store, mount, head), head.number)
        # The failure must show, and a forced unmount must still work.
        except DeskhandError as error:
            state.record_failure(mount, error)
            return error
        if not mount.pending or (backs_off and state.is_backing_off(mount)):
            return None
        return _send(mount, head)


def _hash(node: Node | None) -> bytes | None:
    return node.data if node and node.kind == FILE else None


def _save_pending(mount: Mount, found: list[Change], cursor: int) -> None:
    """Runs before anything is sent, so that a crash halfway forgets nothing."""
    assert mount.source
    pending, skipped = dict(mount.pending), dict(mount.skipped)
    for path, old, new in found:
        name = paths.relative(path, mount.top)
        unfit = storage.why_unfit(mount.source.location, name)
        if not unfit and _hash(old) != _hash(new):
            pending[paths.text(name)] = _hash(new) is not None
        skipped.pop(paths.absolute(path), None)
        if new and new.kind == SYMLINK:
            unfit = "Storage cannot hold a link, so the source has no such file."
        if unfit and new and not new.is_dir and len(skipped) < MOST_SKIPPED:
            skipped[paths.absolute(path)] = f"It is not written back. {unfit}"
    state.save(mount, cursor=cursor, **({"pending": pending, "skipped": skipped} if found else {}))


def _send(mount: Mount, head: RevisionTree) -> DeskhandError | None:
    assert mount.source
    pending: dict[str, bool] = dict(mount.pending)
    done: Counter[str] = Counter()
    errors: list[DeskhandError] = []
    in_a_row = 0
    # Deletions come first, since a file may replace a folder. A retry starts further on, so that a
    # few files that always fail do not hold up the rest.
    names = sorted(pending, key=lambda name: (pending[name], name))
    start = mount.failures * _FAILURES_IN_A_ROW % len(names)
    for name in names[start:] + names[:start]:
        path = paths.join(mount.top, paths.raw(name))
        try:
            prefix = storage.opened(mount.source.location)
            if not pending[name]:
                prefix.delete(paths.raw(name))
                done["deleted"] += 1
            elif (node := head.get(path)) and node.kind == FILE:  # It may have been purged.
                prefix.put(paths.raw(name), head.read(node))
                done["written"] += 1
        except DeskhandError as cause:
            message = f"{paths.absolute(path)} was not written back. {cause.message}"
            errors.append(DeskhandError("EUNAVAILABLE", message, path))
            if (in_a_row := in_a_row + 1) == _FAILURES_IN_A_ROW:
                break
        else:
            del pending[name]
            in_a_row = 0
    detail = {"mount": mount.pk, "source_name": mount.source.name, "at_revision": head.number}
    detail |= {"written": done["written"], "deleted": done["deleted"], "pending": len(pending)}
    record = partial(mount.workspace.record_event, "mount.write_back", target=str(mount))
    if not errors:
        record(detail=detail)
        state.save(mount, pending=pending, **state.RECOVERED)
        return None
    record(detail=detail | {"code": errors[0].code}, outcome=Outcome.ERROR)
    state.save(mount, pending=pending)
    state.record_failure(mount, errors[0])
    return errors[0]
