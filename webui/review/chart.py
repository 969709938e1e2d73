"""The chart of activity and denials over time: its period, and its bars."""

import math
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from audit.filters import Filter
from deskhand.times import TICK
from webui.review.tallies import DAY, HOUR, KEPT_SECONDS, MINUTE

_MIN_BARS = 30
_MAX_BARS = 96
_DEFAULT_DAYS = 30


def as_typed(moment: datetime, *, is_end: bool = False) -> str:
    """Spells a time so that the filter reads exactly that time from it."""
    edge = moment + TICK * is_end
    return f"{moment:%Y-%m-%d %H:%M}" + f"{moment::%S.%f}" * bool(edge.second or edge.microsecond)


@dataclass(frozen=True)
class Period:
    """Covers whole spans of the tallies."""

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


@dataclass
class Bar:
    start: datetime
    end: datetime
    events: int = 0
    denied: int = 0

    @property
    def since(self) -> str:
        return as_typed(self.start)

    @property
    def until(self) -> str:
        return as_typed(self.end - TICK, is_end=True)


class Chart:
    def __init__(self, period: Period, chosen: Filter) -> None:
        spans = math.ceil((period.end - period.start) / period.span / _MAX_BARS)
        unit = {MINUTE: "minute", HOUR: "hour", DAY: "day"}[period.span]
        self._start, self._width = period.start, spans * period.span
        self.step = unit if spans == 1 else f"{spans} {unit}s"
        self.bars = [
            Bar(datetime.fromtimestamp(s, UTC), datetime.fromtimestamp(s + self._width, UTC))
            for s in range(period.start, period.end, self._width)
        ]
        # A click on an outer bar must not widen the filter.
        first, last = self.bars[0], self.bars[-1]
        first.start = min(max(first.start, chosen.since or first.start), first.end)
        last.end = min(last.end, chosen.until + TICK) if chosen.until else last.end
        self.earlier = self.later = 0  # These events match, and lie outside the bars.

    def add(self, second: int, events: int, denied: int) -> None:
        index = (second - self._start) // self._width
        if index < 0:
            self.earlier += events
        elif index >= len(self.bars):
            self.later += events
        else:
            self.bars[index].events += events
            self.bars[index].denied += denied

    @property
    def total(self) -> int:
        return self.earlier + sum(bar.events for bar in self.bars) + self.later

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
