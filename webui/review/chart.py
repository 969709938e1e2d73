"""Activity and denials over time, and the most denied hosts. Both come from the tallies."""

import math
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID

from django.db.models import Count, Max, Min, Q, Sum

from audit.filters import Filter
from audit.models import Outcome
from webui.models import DeniedHost, Tally
from webui.review.tallies import DAY, HOUR, KEPT_SECONDS, MINUTE

_MIN_BARS = 30
_MAX_BARS = 96
_DEFAULT_DAYS = 30
_HOSTS = 8


@dataclass(frozen=True)
class Period:
    """Covers whole spans, so at each end it may take in a little more than the filter does."""

    span: int
    start: int
    end: int

    @classmethod
    def of(cls, chosen: Filter, first_event: datetime | None) -> "Period":
        now = int(time.time())
        last = min(int(chosen.until.timestamp()), now) if chosen.until else now
        first = int(first_event.timestamp()) if first_event else last
        if chosen.since:
            first = max(int(chosen.since.timestamp()), 0)
        elif not chosen.until:
            first = min(max(first, now - (_DEFAULT_DAYS - 1) * DAY), now - _MIN_BARS * MINUTE)
        last = max(last, 0)
        first = min(first, last)
        fitting = (
            span
            for span, kept in KEPT_SECONDS.items()
            if last - first <= 2 * _MAX_BARS * span and now - first < kept
        )
        span = next(fitting, DAY)
        return cls(span, first - first % span, last - last % span + span)

    def condition(self, team_id: UUID) -> Q:
        return Q(team_id=team_id, span=self.span, start__gte=self.start, start__lt=self.end)


@dataclass
class Bar:
    start: datetime
    end: datetime
    events: int = 0
    denied: int = 0

    @property
    def since(self) -> str:
        return f"{self.start:%Y-%m-%d %H:%M}"

    @property
    def until(self) -> str:
        return f"{self.end - timedelta(microseconds=1):%Y-%m-%d %H:%M:%S.%f}"


@dataclass
class Chart:
    bars: list[Bar]
    step: str
    seqs: list[int] = field(default_factory=list)  # Their least and greatest bound its events.

    @property
    def series(self) -> list[dict[str, Any]]:
        """Each series has its own scale, or a few denials would not show beside much work."""
        found = []
        for name in ("events", "denied"):
            counts = [getattr(bar, name) for bar in self.bars]
            most = max(counts)
            heights = [count and max(100 * count // most, 4) for count in counts]
            bars = zip(self.bars, counts, heights, (100 - h for h in heights), strict=True)
            found.append({"name": name, "total": sum(counts), "most": most, "bars": list(bars)})
        return found


def chart(team_id: UUID, chosen: Filter, period: Period) -> Chart:
    spans = math.ceil((period.end - period.start) / period.span / _MAX_BARS)
    width, unit = spans * period.span, {MINUTE: "minute", HOUR: "hour", DAY: "day"}[period.span]
    starts = range(period.start, period.end, width)
    bars = [
        Bar(datetime.fromtimestamp(s, UTC), datetime.fromtimestamp(s + width, UTC)) for s in starts
    ]
    drawn = Chart(bars, unit if spans == 1 else f"{spans} {unit}s")
    rows = Tally.objects.filter(period.condition(team_id), chosen.of_kind()).values_list("start")
    denied = Sum("count", filter=Q(outcome=Outcome.DENIED), default=0)
    for start, events, denials, *seqs in rows.annotate(
        events=Sum("count"), denied=denied, first=Min("first_seq"), last=Max("last_seq")
    ):
        bar = bars[(start - period.start) // width]
        bar.events, bar.denied = bar.events + events, bar.denied + denials
        drawn.seqs += seqs
    return drawn


def denied_hosts(team_id: UUID, chosen: Filter, period: Period) -> list[Any]:
    rows = DeniedHost.objects.filter(period.condition(team_id), chosen.by_actor())
    rows = rows.filter(workspace=chosen.workspace) if chosen.workspace else rows
    grouped = rows.values("host").annotate(
        denied=Sum("count"),
        seq=Max("last_seq"),
        workspaces=Count("workspace", distinct=True),
        example=Max("workspace"),
    )
    return list(grouped.order_by("-denied", "host")[:_HOSTS])
