"""Sending a read-write mount's changes to its source. Only revisions are ever read, so nothing
that is held back or uncommitted can get there."""

import logging
from collections import Counter

from django.db.models import F, Q, QuerySet
from django.utils import timezone

from audit.models import Outcome
from mounts import attaching, state
from mounts.contents import LISTED
from mounts.models import Mode, Mount
from mounts.sources import storage
from primitives import paths
from primitives.errors import DeskhandError
from workspaces import mounting
from workspaces.access import Action, Actor, Operation
from workspaces.placement import placement
from workspaces.store import Revision, RevisionTree, Store
from workspaces.store.diff import Change, changes_between
from workspaces.store.nodes import FILE, SYMLINK, Node
from workspaces.store.revisions import select_revisions
from workspaces.stores import open_store

log = logging.getLogger(__name__)

LOAD = "mount.load"
_WRITE_BACK = Action("mount.write_back", ())
_FAILURES_IN_A_ROW = 3  # Then it is the source that fails, and not a file.


def owed() -> QuerySet[Mount]:
    """Also for deleted workspaces, whose last writes were acknowledged like any others."""
    has_news = Q(cursor__lt=F("workspace__audited_revision"))
    is_due = ~Q(pending={}) & ~Q(retry_at__gt=timezone.now())
    return Mount.objects.filter(has_news | is_due, mode=Mode.READ_WRITE).exclude(loaded_at=None)


def tend() -> None:
    due = owed().filter(**placement.here("workspace__"))
    for found in list(due.select_related("workspace").defer("pending", "skipped")):
        try:
            placement.fetch(found.workspace)
            with state.alone(found.workspace, 0):
                for mount in Mount.objects.filter(pk=found.pk):
                    write_back(mount, patiently=True)
        except (DeskhandError, OSError) as error:
            if getattr(error, "code", "") != "EBUSY":
                log.error("The mount %s of %s: %s", found, found.workspace, error)


def _since(store: Store, mount: Mount, head: RevisionTree, operation: str) -> list[Revision]:
    clause = "WHERE number > ? AND number <= ? AND operation = ? AND target = ? ORDER BY number"
    return select_revisions(store.db, clause, (mount.cursor, head.number, operation, mount.top))


def changes(store: Store, mount: Mount, head: RevisionTree) -> list[Change]:
    # After a crash, a load may be newer than the cursor. What it brought is not to be sent.
    loads = _since(store, mount, head, LOAD)
    start = store.tree(loads[-1].number if loads else mount.cursor)
    return [c for c in changes_between(start, head, mount.top) if not c.is_directory_time]


def write_back(mount: Mount, *, patiently: bool = False) -> DeskhandError | None:
    """The caller is `alone`. What fails stays pending, and the first failure is returned."""
    with open_store(mount.workspace) as store:
        head = store.tree()
        placement.wait_replicated(
            mount.workspace, store.db, always=True
        )  # A source cannot take it back.
        # A backup's stores are newer than its rows. An unmount must not count as deletions.
        if _since(store, mount, head, attaching.DETACH):
            attaching.forget(mount, mount.workspace)
            mounting.announce(mount.workspace)
            return None
        try:
            _note(mount, changes(store, mount, head), head.number)
        except DeskhandError as error:  # It must show, and a forced unmount must still work.
            state.note_failure(mount, error)
            return error
        if not mount.pending or (patiently and state.is_pausing(mount)):
            return None
        return _send(mount, head)


def _hash(node: Node | None) -> bytes | None:
    return node.data if node and node.kind == FILE else None


def _note(mount: Mount, found: list[Change], cursor: int) -> None:
    """Saved before anything is sent, so that a crash halfway leaves nothing forgotten."""
    assert mount.source
    pending, skipped = dict(mount.pending), dict(mount.skipped)
    for path, old, new in found:
        name = paths.relative(path, mount.top)
        unfit = storage.why_unfit(mount.source.location, name)
        if not unfit and _hash(old) != _hash(new):
            pending[paths.text(name)] = _hash(new) is not None
        skipped.pop(paths.absolute(path), None)
        reason = (
            "Storage cannot hold a link, so the source has no such file."
            if new and new.kind == SYMLINK
            else unfit
        )
        if reason and new and not new.is_dir and len(skipped) < LISTED:
            skipped[paths.absolute(path)] = f"It is not written back. {reason}"
    state.save(mount, cursor=cursor, **({"pending": pending, "skipped": skipped} if found else {}))


def _send(mount: Mount, head: RevisionTree) -> DeskhandError | None:
    assert mount.source
    pending: dict[str, bool] = dict(mount.pending)
    done: Counter[str] = Counter()
    errors: list[DeskhandError] = []
    in_a_row = 0
    # Deletions first, since a file may take the place of a folder. A retry starts further on, so
    # that a few files that always fail do not hold up the rest.
    names = sorted(pending, key=lambda name: (pending[name], name))
    start = mount.failures * _FAILURES_IN_A_ROW % len(names)
    for name in names[start:] + names[:start]:
        path = paths.join(mount.top, paths.raw(name))
        try:
            prefix = storage.opened(mount.source.location)
            if not pending[name]:
                prefix.delete(paths.raw(name))
                done["deleted"] += 1
            elif (node := head.get(path)) and node.kind == FILE:  # Unless it was purged.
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
    workspace = mount.workspace
    op = Operation(Actor("system", workspace.team_id), _WRITE_BACK, workspace, str(mount))
    op.detail = {"mount": mount.pk, "source_name": mount.source.name, "at_revision": head.number}
    op.detail |= {"written": done["written"], "deleted": done["deleted"], "pending": len(pending)}
    if not errors:
        op.record()
        state.save(mount, pending=pending, **state.RECOVERED)
        return None
    op.detail["code"] = errors[0].code
    op.record(Outcome.ERROR)
    state.save(mount, pending=pending)
    state.note_failure(mount, errors[0])
    return errors[0]
