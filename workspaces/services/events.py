"""Reading a team's audit log, which is itself audited."""

from django.db.models import QuerySet

from audit import verification
from audit.models import Event
from workspaces.access import Action, Actor, operation
from workspaces.models import Scope

LIST = Action("audit.list", (Scope.AUDIT,))
VERIFY = Action("audit.verify", (Scope.AUDIT,), team_wide=True)


def list_events(actor: Actor) -> QuerySet[Event]:
    with operation(actor, LIST):
        events = Event.objects.filter(team_id=actor.team_id)
        return events.filter(workspace_id=actor.workspace_id) if actor.workspace_id else events


def verify(actor: Actor) -> verification.Report:
    with operation(actor, VERIFY) as op:
        report = verification.verify(actor.team_id)
        op.detail = {"ok": report.ok, "events": report.events}
    return report
