"""Counters, histograms and gauges. Until a recorder is set, they do nothing.

Declare them at the top of a module. Names get the prefix `deskhand_`. Every set of label values
is kept for as long as the server runs, so give none that a caller chooses.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol, TypeVar

SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600)

Reading = float | Mapping[str, float]
Read = TypeVar("Read", bound=Callable[[], Reading])


@dataclass(frozen=True, eq=False)
class Counter:
    name: str  # It leaves out `_total`.
    meaning: str

    def add(self, amount: float = 1, /, **labels: str) -> None:
        if recorder:
            recorder.record(self, amount, labels)


@dataclass(frozen=True, eq=False)
class Histogram:
    name: str
    meaning: str

    def observe(self, value: float, /, **labels: str) -> None:
        if recorder:
            recorder.record(self, value, labels)

    @contextmanager
    def timing(self, **labels: str) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        finally:
            self.observe(time.perf_counter() - started, **labels)


@dataclass(frozen=True)
class Gauge:
    name: str
    meaning: str
    label: str
    read: Callable[[], Reading]


class Recorder(Protocol):
    def record(self, metric: Counter | Histogram, value: float, labels: dict[str, str]) -> None: ...


recorder: Recorder | None = None
gauges: list[Gauge] = []


def gauge(name: str, meaning: str, label: str = "") -> Callable[[Read], Read]:
    """The web process calls the function at each scrape, so it must have imported its module.
    With a `label`, the function gives a number for each of the label's values."""

    def register(read: Read) -> Read:
        gauges.append(Gauge(name, meaning, label, read))
        return read

    return register
