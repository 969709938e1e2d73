"""Finds one page of a filtered log without reading the rest of it.

The tallies say where the matching events lie, and which of the filter's fields is the rarest.
SQLite has no statistics here, and would read the whole log for a rare actor.
"""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from uuid import UUID

from django.db.models import Max, Min, OuterRef, Q, QuerySet, Subquery, Sum

from audit import checkpoints
from audit.filters import Filter
from audit.models import Event, Review
from webui.models import Tally
from webui.review import counting, tallies
from webui.review.chart import Chart, Period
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
    chart: Chart
    hosts: list[counting.Host]
    suggestions: dict[str, list[str]]
    is_counted: bool
    first_day: datetime | None  # It is given if some matches are older than the chart.
    charted_from: int | None  # A search for text has charted no event below this number.


def by_index(rows: QuerySet[Event], indexed: Q, rest: Q) -> QuerySet[Event]:
    """Makes SQLite pick its index by `indexed` alone: it uses none for a double negation."""
    return rows.filter(indexed, ~Q(~rest) if rest else Q())


def search(actor: Actor, chosen: Filter, before: int | None, chart_all: bool = False) -> Results:
    """With `chart_all`, a search for text reads the whole log for its chart."""
    log, team_id = events.list_events(actor), actor.team_id
    is_counted = tallies.catch_up(team_id)
    kinds = Tally.objects.filter(team_id=team_id, span=tallies.ALL_TIME)
    matching = kinds.filter(chosen.of_kind())
    low, high, total = matching.aggregate(
        low=Min("first_seq", default=0),
        high=Max("last_seq", default=0),
        total=Sum("count", default=0),
    ).values()
    indexed = _rarest(chosen, kinds, matching) if is_counted else Q()
    read = partial(_between, log, indexed)
    if chosen.until and not chosen.since:  # The chart bounds the list, and times may be unordered.
        first_event = _first_day(team_id, chosen)
    else:
        first_event = log.filter(seq=low).values_list("time", flat=True).first()
    broad = replace(chosen, text="", execution="", review="")
    counts = counting.from_tallies(team_id, broad, Period.of(chosen, first_event), read)
    if chosen.since or chosen.until:
        low, high = min(counts.seqs, default=0), max(counts.seqs, default=0)
        total = counts.chart.total
    else:
        counts.chart.earlier = total - counts.chart.total
    if not is_counted:
        low, high = 1, checkpoints.tail(team_id).seq
        total = high

    def reach(top: int, batch: int) -> int:
        is_slow = chosen.text and not (chosen.execution or chosen.review)
        return int(max(low, top - batch * (high - low + 1) // max(total, 1)) if is_slow else low)

    charted_from = low if chart_all else reach(high, _FIRST_BATCH)
    if chosen != broad:
        counts = counting.from_log(chosen, read(chosen, charted_from, high))
    top = high if before is None else min(high, before - 1)
    bottom = reach(top, _FIRST_BATCH if before is None else _LATER_BATCH)
    verdict = Review.objects.filter(event=OuterRef("pk"), is_latest=True).values("verdict")[:1]
    rows: QuerySet[Event] = read(chosen, bottom, top).annotate(verdict=Subquery(verdict))
    page = list(rows.order_by("-seq")[: PAGE + 1])
    return Results(
        events=page[:PAGE],
        before=page[PAGE - 1].seq if len(page) > PAGE else bottom if bottom > low else None,
        chart=counts.chart,
        hosts=counts.hosts,
        suggestions={
            name: list(kinds.order_by(name).values_list(name, flat=True).distinct()[:_SUGGESTED])
            for name in ("workspace", "actor", "action")
        },
        is_counted=is_counted,
        first_day=_first_day(team_id, chosen) if counts.chart.earlier else None,
        charted_from=charted_from if charted_from > low else None,
    )


def _between(
    log: QuerySet[Event], indexed: Q, chosen: Filter, low: int, high: int
) -> QuerySet[Event]:
    within, rest = Q(seq__range=(low, high)), chosen.condition()
    if chosen.review:  # Beside a range, SQLite would not look the few reviewed events up.
        reviews = Review.objects.filter(verdict=chosen.review, is_latest=True)
        return by_index(log, Q(seq__in=reviews.values("event__seq")), rest & within)
    if chosen.execution:
        indexed = Q(execution=chosen.execution)
    elif chosen.outcome and not indexed:
        indexed = Q(outcome=chosen.outcome)
    return by_index(log, indexed & within, rest)


def _first_day(team_id: UUID, chosen: Filter) -> datetime | None:
    days = Tally.objects.filter(chosen.of_kind(), team_id=team_id, span=tallies.DAY)
    start = days.order_by("start").values_list("start", flat=True).first()
    return None if start is None else datetime.fromtimestamp(start, UTC)


def _rarest(chosen: Filter, kinds: QuerySet[Tally], matching: QuerySet[Tally]) -> Q:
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
