"""Reading and reviewing a team's audit log, which is itself audited."""

from collections.abc import Iterator

from django.db.models import QuerySet

from audit import export, numbering, verification
from audit.filters import Filter
from audit.models import Event, Review
from primitives.errors import DeskhandError
from workspaces.access import Action, Actor, operation
from workspaces.models import Scope, Workspace

LIST = Action("audit.list", (Scope.AUDIT,))
EXPORT = Action("audit.export", (Scope.AUDIT,))
VERIFY = Action("audit.verify", (Scope.AUDIT,), team_wide=True)
REVIEW = Action("audit.review", (Scope.AUDIT, Scope.WRITE), atomic=True)


def _visible(actor: Actor) -> QuerySet[Event]:
    events = numbering.events(actor.team_id)
    return events.filter(workspace_id=actor.workspace_id) if actor.workspace_id else events


def list_events(actor: Actor) -> QuerySet[Event]:
    """The list ends with its own event."""
    with operation(actor, LIST):
        pass
    return _visible(actor)


def find(events: QuerySet[Event], seq: int) -> Event:
    if (event := events.filter(seq=seq).first()) is None:
        raise DeskhandError("ENOENT", f"There is no event {seq}.")
    return event


def export_events(actor: Actor, chosen: Filter, kind: str) -> Iterator[bytes]:
    """The export ends before its own event, so it matches the list that the caller saw."""
    with operation(actor, EXPORT) as op:
        rows = _visible(actor).filter(chosen.condition())
        asked = {name: str(value) for name, value in vars(chosen).items() if value}
        # The search text is not recorded, because it may be a secret.
        op.detail = asked | {"format": kind, "text": bool(chosen.text)}
    return export.pieces(rows, kind)


def verify(actor: Actor) -> verification.Report:
    with operation(actor, VERIFY) as op:
        report = verification.verify(actor.team_id)
        op.detail = {"ok": report.ok, "events": report.events}
        if not report.ok:
            faults = [fault._asdict() for fault in report.listed]
            op.detail |= {"faults": faults, "unlisted": report.unlisted}
    return report


def review(actor: Actor, seq: int, verdict: str, note: str) -> None:
    with operation(actor, REVIEW, target=f"event:{seq}") as op:
        event = find(_visible(actor).select_for_update(), seq)
        if event.workspace_id:  # The workspace's row may be gone by now.
            op.workspace = Workspace(id=event.workspace_id, name=event.workspace)
        event.reviews.update(is_latest=False)
        Review.objects.create(event=event, verdict=verdict, note=note, actor=actor.name)
        op.detail = {"event": seq, "verdict": verdict, "note": note}
