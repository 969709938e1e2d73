"""Writing the audit event of every revision.

A revision is committed in the workspace's file, and its event in the control database. The revision
holds all that the event says, so one function serves both a write and the recovery from a crash
between the two.
"""

from datetime import UTC, datetime

from django.conf import settings
from django.db import transaction

from primitives import paths
from workspaces.errors import Moved
from workspaces.models import Workspace
from workspaces.placement import placement
from workspaces.store import Revision, Store

_BATCH = 1000


def audit_revisions(workspace: Workspace, store: Store) -> None:
    row = Workspace.objects.filter(pk=workspace.pk)
    head = store.head().number
    if workspace.audited_revision < head:
        placement.wait_replicated(workspace, store.db)  # An event cannot be taken back.
    while workspace.audited_revision < head:
        with transaction.atomic():
            done, epoch = row.select_for_update().values_list("audited_revision", "epoch").get()
            if epoch != workspace.epoch:  # Its new home writes the events of what has shipped.
                if settings.SHIP_SECONDS:
                    raise Moved
                return
            for revision in store.revisions_after(done, max(min(head - done, _BATCH), 0)):
                if revision.number > head:  # The rest were thinned into one that has not shipped.
                    done = head
                    break
                _record(workspace, revision)
                done = revision.number
            row.update(audited_revision=done, size=store.head().size)
        workspace.audited_revision = done


def _record(workspace: Workspace, revision: Revision) -> None:
    author = revision.author
    conflicts = {"conflicts": len(revision.conflicts)} if revision.conflicts else {}
    error = author.detail.get("error")  # Its message may quote input, and an event is for ever.
    code = {"error": {"code": error["code"]}} if error else {}
    workspace.record_event(
        author.operation,
        author.actor,
        target="" if author.target is None else paths.absolute(author.target),
        execution=author.execution or author.detail.get("parent", ""),
        revision=revision.number,
        detail=author.detail | conflicts | code,
        time=datetime.fromtimestamp(revision.time_ns / 1e9, UTC),
    )
