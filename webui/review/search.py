"""Finds one page of a filtered log without reading the rest of it.

The tallies say where the matching events lie, and which of the filter's fields is the rarest.
SQLite has no statistics here, and would read the whole log for a rare actor.
"""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from django.db.models import Max, Min, OuterRef, Q, QuerySet, Subquery, Sum

from audit.filters import Filter
from audit.models import Event, Review
from webui.models import Tally
from webui.review import chart, tallies
from workspaces.access import Actor
from workspaces.services import events

PAGE = 50
# A search for text reads this many events at a time, and the open page asks for more. A
# full-text index would cost every operation a write, and differ between the databases.
_FIRST_BATCH = 5000
_LATER_BATCH = 250_000
_SUGGESTED = 200


@dataclass
class Results:
    events: list[Event]
    before: int | None  # The next page begins below this number.
    chart: chart.Chart
    hosts: list[Any]
    suggestions: dict[str, list[str]]
    is_counted: bool


def by_index(rows: QuerySet[Event], indexed: Q, rest: Q) -> QuerySet[Event]:
    """Makes SQLite pick its index by `indexed` alone: it uses none for a double negation."""
    return rows.filter(indexed, ~Q(~rest) if rest else Q())


def search(actor: Actor, chosen: Filter, before: int | None) -> Results:
    log, team_id = events.list_events(actor), actor.team_id
    is_counted = tallies.catch_up(team_id)
    kinds = Tally.objects.filter(team_id=team_id, span=tallies.ALL_TIME)
    matching = kinds.filter(chosen.of_kind())
    extent = matching.aggregate(
        first=Min("first_seq", default=0),
        last=Max("last_seq", default=0),
        events=Sum("count", default=0),
    )
    first_event = log.filter(seq=extent["first"]).values_list("time", flat=True).first()
    if chosen.until and not chosen.since:  # The chart bounds the list, and times may be unordered.
        days = Tally.objects.filter(team_id=team_id, span=tallies.DAY)
        first_event = datetime.fromtimestamp(days.aggregate(at=Min("start", default=0))["at"], UTC)
    period = chart.Period.of(chosen, first_event)
    drawn = chart.chart(team_id, chosen, period)
    low, high = extent["first"], extent["last"]
    if chosen.since or chosen.until:
        low, high = min(drawn.seqs, default=0), max(drawn.seqs, default=0)
        extent["events"] = sum(bar.events for bar in drawn.bars)
    indexed = _rarest(chosen, kinds, matching)
    if not is_counted:
        low, high, indexed = 1, log.aggregate(last=Max("seq"))["last"], Q()
        extent["events"] = high
    top = high if before is None else min(high, before - 1)
    bottom = low
    if chosen.text and not (chosen.execution or chosen.review):
        stretch = _FIRST_BATCH if before is None else _LATER_BATCH
        bottom = max(low, top - stretch * (high - low + 1) // max(extent["events"], 1))
    within, rest = Q(seq__range=(bottom, top)), chosen.condition()
    # Beside a range, SQLite would not look the few reviewed events up one by one.
    indexed, rest = (indexed, rest & within) if chosen.review else (indexed & within, rest)
    verdict = Review.objects.filter(event=OuterRef("pk"), is_latest=True).values("verdict")[:1]
    rows: QuerySet[Event] = by_index(log, indexed, rest).annotate(verdict=Subquery(verdict))
    page = list(rows.order_by("-seq")[: PAGE + 1])
    following = page[PAGE - 1].seq if len(page) > PAGE else bottom if bottom > low else None
    suggestions = {
        name: list(kinds.order_by(name).values_list(name, flat=True).distinct()[:_SUGGESTED])
        for name in ("workspace", "actor", "action")
    }
    hosts = chart.denied_hosts(team_id, chosen, period)
    return Results(page[:PAGE], following, drawn, hosts, suggestions, is_counted)


def _rarest(chosen: Filter, kinds: QuerySet[Tally], matching: QuerySet[Tally]) -> Q:
    if chosen.review:
        reviews = Review.objects.filter(verdict=chosen.review, is_latest=True)
        return Q(seq__in=reviews.values("event__seq"))
    if chosen.execution:
        return Q(execution=chosen.execution)
    given = [name for name in ("workspace", "actor", "action", "outcome") if getattr(chosen, name)]
    if not given:
        return Q()
    alone = {name: Filter(**{name: getattr(chosen, name)}).of_kind() for name in given}
    counts = kinds.aggregate(
        **{f"by_{name}": Sum("count", filter=test, default=0) for name, test in alone.items()}
    )
    name = min(given, key=lambda name: counts[f"by_{name}"])
    # A family of actions, or a token's name, stands for several values.
    values = list(matching.values_list(name, flat=True).distinct()[: _SUGGESTED + 1])
    return Q(**{f"{name}__in": values or [""]}) if len(values) <= _SUGGESTED else Q()
