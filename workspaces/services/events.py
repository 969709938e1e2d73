"""Reading and reviewing a team's audit log, which is itself audited."""

from collections.abc import Iterator

from django.db.models import QuerySet

from audit import checkpoints, export, verification
from audit.filters import Filter
from audit.models import Event, Review
from primitives.errors import DeskhandError
from workspaces.access import Action, Actor, operation
from workspaces.models import Scope

LIST = Action("audit.list", (Scope.AUDIT,))
EXPORT = Action("audit.export", (Scope.AUDIT,))
VERIFY = Action("audit.verify", (Scope.AUDIT,), team_wide=True)
REVIEW = Action("audit.review", (Scope.AUDIT, Scope.WRITE), atomic=True)


def _visible(actor: Actor) -> QuerySet[Event]:
    events = Event.objects.filter(team_id=actor.team_id)
    return events.filter(workspace_id=actor.workspace_id) if actor.workspace_id else events


def list_events(actor: Actor) -> QuerySet[Event]:
    with operation(actor, LIST):
        return _visible(actor)


def find(events: QuerySet[Event], seq: int) -> Event:
    if (event := events.filter(seq=seq).first()) is None:
        raise DeskhandError("ENOENT", f"There is no event {seq}.")
    return event


def export_events(actor: Actor, chosen: Filter, kind: str) -> Iterator[bytes]:
    """Stops at the export's own event, so that it ends on a busy log too."""
    with operation(actor, EXPORT) as op:
        asked = {name: str(value) for name, value in vars(chosen).items() if value}
        # The search text is not recorded, because it may be a secret.
        op.detail = asked | {"format": kind, "text": bool(chosen.text)}
    last = checkpoints.tail(actor.team_id).seq
    return export.pieces(_visible(actor).filter(chosen.condition(), seq__lte=last), kind)


def verify(actor: Actor) -> verification.Report:
    with operation(actor, VERIFY) as op:
        report = verification.verify(actor.team_id)
        op.detail = {"ok": report.ok, "events": report.events}
    return report


def review(actor: Actor, seq: int, verdict: str, note: str) -> None:
    with operation(actor, REVIEW, target=f"event:{seq}") as op:
        event = find(_visible(actor).select_for_update(), seq)
        event.reviews.update(is_latest=False)
        Review.objects.create(event=event, verdict=verdict, note=note, actor=actor.name)
        op.detail = {"event": seq, "verdict": verdict, "note": note}
