"""Checks that a chain is whole and unchanged."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from uuid import UUID

from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast

from audit import checkpoints, signing
from audit.models import Event

_BATCH = 2000
_SHOWN = 20


@dataclass
class Report:
    events: int = 0
    checkpoint: int | None = None
    faults: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.faults

    def add(self, fault: str) -> None:
        if len(self.faults) < _SHOWN:
            self.faults.append(fault)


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
    try:
        _follow(team_id, checkpoint, report)
    except (ValueError, TypeError, AttributeError):  # SQLite lets a column hold anything.
        report.add(f"An event after {max(report.events - 1, 0)} holds a value of the wrong kind.")
    return report


def _follow(team_id: UUID, checkpoint: checkpoints.Checkpoint | None, report: Report) -> None:
    seq, row, previous, key_id = 0, 0, signing.GENESIS, signing.key_id()
    for event in in_order(Event.objects.filter(team_id=team_id)):
        report.events += 1
        if event.seq != seq + 1:
            report.add(f"Events are missing between {seq} and {event.seq}.")
        elif event.prev_hash != previous or event.pk < row:
            report.add(f"Event {event.seq} does not follow the one before it.")
        if event.key_id != key_id:
            report.add(f"Event {event.seq} was signed with another key.")
        elif event.hash != signing.hash_event(event):
            report.add(f"Event {event.seq} was changed.")
        if checkpoint and event.seq == checkpoint.seq and event.hash != checkpoint.hash:
            report.add(f"Event {event.seq} is not the one that the checkpoint signed.")
        seq, row, previous = event.seq, event.pk, event.hash
    if checkpoint and seq < checkpoint.seq:
        report.add(f"The log ends at {seq}, but a checkpoint signed event {checkpoint.seq}.")


def in_order(events: QuerySet[Event]) -> Iterator[Event]:
    """Holds no cursor between batches, so any thread may ask for the next."""
    events = events.order_by("seq")
    batch = list(events[:_BATCH])
    while batch:
        yield from batch
        batch = list(events.filter(seq__gt=batch[-1].seq)[:_BATCH])
