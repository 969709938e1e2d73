"""What the last full check of a chain found. A page makes no new one, as that reads every event."""

from dataclasses import dataclass
from uuid import UUID

from audit import numbering, signing
from audit.models import Event, Outcome
from audit.verification import Fault
from workspaces.services import events


@dataclass(frozen=True)
class Check:
    event: Event
    events: int
    faults: list[Fault]
    unlisted: int = 0


def latest(team_id: UUID) -> Check | None:
    rows = numbering.events(team_id).filter(action=events.VERIFY.name)
    # SQLite would take the index of outcomes for an equality, and read nearly the whole log.
    event = rows.exclude(outcome__in=(Outcome.DENIED, Outcome.ERROR)).order_by("-seq").first()
    if event is None:
        return None
    if flaw := signing.flaw(event):  # Otherwise a forged check could call the chain whole.
        message = f"Event {event.seq}, the record of the last check, was {flaw}."
        return Check(event, 0, [Fault(message, event.seq)])
    detail = event.details
    faults = [Fault(**fault) for fault in detail.get("faults", ())]
    if not (detail["ok"] or faults):  # An earlier release wrote it.
        faults = [Fault("The last check did not record its faults. Verify the chain again.", None)]
    return Check(event, detail["events"], faults, detail.get("unlisted", 0))
