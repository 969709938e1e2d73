from collections import Counter
from types import SimpleNamespace

from audit import sampling


def test_only_the_counts_of_the_latest_callers_are_kept(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(sampling, "time", clock)
    monkeypatch.setattr(sampling, "_dropped", Counter())
    for who in (*range(10_002), 0):
        sampling.admit("visit", str(who), 0)
    clock.monotonic = lambda: 60

    assert sampling.admit("visit", "0") == {"unrecorded_before": 2}
    assert sampling.admit("visit", "1") == {}
    assert len(sampling._dropped) < 10_000
