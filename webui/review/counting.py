"""Counts the events that a filter matches, for the chart and the most denied hosts.

The tallies give whole spans. What they cannot tell comes from the log: the part of a span at either
end of the period, and any match by text, execution or review.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import NamedTuple
from uuid import UUID

from django.db.models import Max, Min, Q, QuerySet, Sum

from audit.filters import Filter
from audit.models import Event, Outcome
from deskhand.times import TICK
from egress.gateway.records import ACTION as REQUEST
from webui.models import DeniedHost, Tally
from webui.review import tallies
from webui.review.chart import Chart, Period

_HOSTS = 8

# It returns the events between two numbers that match a filter.
Reader = Callable[[Filter, int, int], QuerySet[Event]]


class Host(NamedTuple):
    host: str
    denied: int
    seq: int  # This is its newest denial.


@dataclass
class Counts:
    chart: Chart
    seqs: list[int] = field(default_factory=list)  # Their least and greatest bound the events.
    _denied: Counter[str] = field(default_factory=Counter)
    _newest: dict[str, int] = field(default_factory=dict)

    def add_host(self, host: str, denied: int, seq: int) -> None:
        if host:
            self._denied[host] += denied
            self._newest[host] = max(self._newest.get(host, 0), seq)

    @property
    def hosts(self) -> list[Host]:
        ranked = sorted(self._denied.items(), key=lambda pair: (-pair[1], pair[0]))
        return [Host(host, denied, self._newest[host]) for host, denied in ranked[:_HOSTS]]


def from_log(chosen: Filter, matches: QuerySet[Event]) -> Counts:
    columns = ("time", "outcome", "denial", "seq")
    rows = list(matches.annotate(denial=tallies.DENIAL).values_list(*columns))
    first = chosen.since or min((row[0] for row in rows), default=None)
    counts = Counts(Chart(Period.of(replace(chosen, since=first), None), chosen))
    for moment, outcome, denial, seq in rows:
        counts.chart.add(int(moment.timestamp()), 1, outcome == Outcome.DENIED)
        counts.add_host(tallies.denied_host(denial), 1, seq)
    return counts


def from_tallies(team_id: UUID, chosen: Filter, period: Period, read: Reader) -> Counts:
    counts, cut = Counts(Chart(period, chosen)), _cut_spans(chosen, period.span)
    first = max(int(chosen.since.timestamp()), period.start) if chosen.since else period.start
    spans = Q(team_id=team_id, span=period.span, start__gt=first - period.span)
    if chosen.until:
        spans &= Q(start__lte=int(chosen.until.timestamp()))
    rows = Tally.objects.filter(spans, chosen.of_kind()).values_list("start")
    for start, events, denied, low, high in rows.annotate(
        events=Sum("count"),
        denied=Sum("count", filter=Q(outcome=Outcome.DENIED), default=0),
        first=Min("first_seq"),
        last=Max("last_seq"),
    ):
        counts.seqs += low, high
        if start in cut:
            _add_part(counts, start, cut[start], read, low, high)
        else:
            counts.chart.add(start, events, denied)
    for host in _tallied_hosts(chosen, spans & ~Q(start__in=cut), are_all=bool(counts.hosts)):
        counts.add_host(*host)
    return counts


def _cut_spans(chosen: Filter, span: int) -> dict[int, Filter]:
    """Maps the start of each span that the filter takes only a part of to a filter for the part."""
    found = {}
    for moment in filter(None, (chosen.since, chosen.until)):
        start = int(moment.timestamp()) // span * span
        first, end = (datetime.fromtimestamp(second, UTC) for second in (start, start + span))
        last = end - TICK
        since, until = max(first, chosen.since or first), min(last, chosen.until or last)
        if (since, until) != (first, last):
            found[start] = replace(chosen, since=since, until=until)
    return found


def _add_part(counts: Counts, start: int, part: Filter, read: Reader, low: int, high: int) -> None:
    denials = []
    if part.outcome in ("", Outcome.DENIED):
        denied = read(replace(part, outcome=Outcome.DENIED), low, high)
        denials = list(denied.annotate(denial=tallies.DENIAL).values_list("denial", "seq"))
    counts.chart.add(start, read(part, low, high).count(), len(denials))
    for denial, seq in denials:
        counts.add_host(tallies.denied_host(denial), 1, seq)


def _tallied_hosts(chosen: Filter, spans: Q, are_all: bool) -> Iterable[tuple[str, int, int]]:
    """Only the first few are needed, unless other counts will be added to them."""
    is_request = not chosen.action or f"{REQUEST}.".startswith(chosen.action.rstrip(".") + ".")
    if not is_request or chosen.outcome not in ("", Outcome.DENIED):
        return ()
    rows = DeniedHost.objects.filter(spans, chosen.by_actor())
    rows = rows.filter(workspace=chosen.workspace) if chosen.workspace else rows
    grouped = rows.values_list("host").annotate(denied=Sum("count"), seq=Max("last_seq"))
    return grouped if are_all else grouped.order_by("-denied", "host")[:_HOSTS]
