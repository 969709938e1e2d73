"""Timing trials, and the rows that report them."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

Trial = Callable[[], float]  # It returns the seconds that it took.


class Row(NamedTuple):
    work: str
    ours: float
    baseline: float
    target: float | None = None
    unit: str = "ms"  # Figures that are shown in ms are given in seconds.
    peak_mib: float = 0
    growth: str = ""

    @property
    def is_met(self) -> bool:
        return self.target is None or self.ours <= self.target * self.baseline

    def __str__(self) -> str:
        verdict = (
            f"at most {self.target}: {'met' if self.is_met else 'MISSED'}" if self.target else ""
        )
        scale = 1000 if self.unit == "ms" else 1
        times = "".join(f"{n * scale:8.1f} {self.unit:<3}" for n in (self.ours, self.baseline))
        peak = f"{self.peak_mib:.0f} MiB" if self.peak_mib else ""
        notes = filter(None, (verdict, peak, self.growth))
        return f"{self.work:<58} {times}{self.ours / self.baseline:6.2f}  {'; '.join(notes)}"


HEADING = f"{'work':<58} {'Deskhand':>11} {'baseline':>11} {'ratio':>6}"


def timed(work: Callable[[], object]) -> Trial:
    def trial() -> float:
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    return trial


def rested(trial: Trial, seconds: float) -> Trial:
    def after_a_pause() -> float:
        time.sleep(seconds)
        return trial()

    return after_a_pause


def peak_mib(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def compare(ours: Trial, baseline: Trial, rounds: int) -> tuple[float, float]:
    """Returns the medians of alternating trials, after one of each to warm up."""
    pairs = [(ours(), baseline()) for _ in range(rounds + 1)][1:]
    return statistics.median(p[0] for p in pairs), statistics.median(p[1] for p in pairs)
