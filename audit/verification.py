"""Checks that a chain is whole and unchanged."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple
from uuid import UUID

from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast

from audit import checkpoints, numbering, signing
from audit.models import Event

_BATCH = 2000
_SHOWN = 20


class Fault(NamedTuple):
    message: str
    seq: int | None  # This is the event at fault, or the nearest to those that are missing.


@dataclass
class Report:
    events: int = 0
    checkpoint: int | None = None
    listed: list[Fault] = field(default_factory=list)
    unlisted: int = 0

    @property
    def ok(self) -> bool:
        return not self.listed

    @property
    def faults(self) -> list[str]:
        more = [f"Faults that are not listed: {self.unlisted}."] if self.unlisted else []
        return [fault.message for fault in self.listed] + more

    @property
    def suspects(self) -> list[int]:
        return sorted({fault.seq for fault in self.listed if fault.seq is not None})

    def add(self, message: str, seq: int | None = None) -> None:
        if len(self.listed) < _SHOWN:
            self.listed.append(Fault(message, seq))
        else:
            self.unlisted += 1


def teams() -> set[UUID]:
    """Returns every team that has a chain, or whose whole chain has been removed."""
    found = checkpoints.teams()
    for text in Event.objects.values_list(Cast("team_id", TextField()), flat=True).distinct():
        with suppress(ValueError):  # Such a row is missing from the chain that it was in.
            found.add(UUID(text))
    return found


def verify(team_id: UUID) -> Report:
    report = Report()
    try:  # The checkpoint is read first, since the chain can only have grown afterwards.
        checkpoint = checkpoints.read(team_id)
        if checkpoint is None:
            report.add("The checkpoint is missing, so a cut tail would not show.")
    except checkpoints.ForgedCheckpoint:
        checkpoint = None
        report.add("The checkpoint has a wrong signature.")
    except OSError as error:
        checkpoint = None
        report.add(f"The checkpoint cannot be read: {error}")
    report.checkpoint = checkpoint.seq if checkpoint else None
    _follow(team_id, checkpoint, report)
    for row in numbering.strays(team_id):
        what = f"{row.action[:64]!r} by {row.actor[:100]!r}"
        report.add(f"Row {row.pk} of the table, {what}, has a number that no event can have.")
    return report


def _follow(team_id: UUID, checkpoint: checkpoints.Checkpoint | None, report: Report) -> None:
    seq, row, previous = 0, 0, signing.GENESIS
    for event in in_order(numbering.events(team_id)):
        report.events += 1
        if event.seq > seq + 1:
            report.add(f"Events are missing between {seq} and {event.seq}.", event.seq)
        elif event.prev_hash != previous or event.pk < row:
            report.add(f"Event {event.seq} does not follow the one before it.", event.seq)
        if flaw := signing.flaw(event):
            report.add(f"Event {event.seq} was {flaw}.", event.seq)
        if checkpoint and event.seq == checkpoint.seq and event.hash != checkpoint.hash:
            report.add(f"Event {event.seq} is not the one that the checkpoint signed.", event.seq)
        seq, row, previous = event.seq, event.pk, event.hash
    if checkpoint and seq < checkpoint.seq:
        message = f"The log ends at {seq}, but a checkpoint signed event {checkpoint.seq}."
        report.add(message, seq or None)


def in_order(events: QuerySet[Event]) -> Iterator[Event]:
    """Holds no cursor between batches, so any thread may ask for the next."""
    events = events.order_by("seq")
    batch = list(events[:_BATCH])
    while batch:
        yield from batch
        batch = list(events.filter(seq__gt=batch[-1].seq)[:_BATCH])
