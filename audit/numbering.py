"""Which rows belong to a team's chain, and where it ends.

A **stray** is a row whose `seq` was forged to be no counting number, or so large that the
numbers would run out. The chain goes on as if it were not there, and only verification reports it.
"""

from collections.abc import Iterator
from uuid import UUID

from django.db.models import BigIntegerField, Q, QuerySet
from django.db.models.functions import Cast

from audit import prepared, signing
from audit.models import Event

_FAR = 10**15
_IS_WHOLE = Q(seq=Cast("seq", BigIntegerField())) & ~Q(seq=0)


def is_stray(row: Event) -> bool:
    if not isinstance(row.seq, int) or row.seq < 1:
        return True
    # A chain that went on from a forged row just below the bound has real events beyond it.
    return row.seq >= _FAR and bool(signing.flaw(row))


def newest(team_id: UUID) -> Event | None:
    found = prepared.select(Event, team_id=team_id, last_by="seq")
    if found and is_stray(found[0]):
        rows = Event.objects.filter(_IS_WHOLE, team_id=team_id).order_by("-seq")
        found = [*rows.filter(seq__gte=_FAR)[:100], *rows.filter(seq__lt=_FAR)[:1]]
    return next((row for row in found if not is_stray(row)), None)


def events(team_id: UUID) -> QuerySet[Event]:
    """Returns the events that there are now, so that whoever reads them all comes to an end."""
    last = newest(team_id)
    # As a negation, the bound cannot make SQLite pass over a narrower one for its index.
    is_later = Q(seq__gt=last.seq if last else 0)
    return Event.objects.filter(_IS_WHOLE, ~is_later, team_id=team_id)


def strays(team_id: UUID) -> Iterator[Event]:
    rows = Event.objects.filter(Q(seq__gte=_FAR) | ~_IS_WHOLE, team_id=team_id)
    return filter(is_stray, rows.order_by("id"))
