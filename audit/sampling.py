"""A bound on the events that a caller can cause at will. Past a rate they are only counted, and the
next one that is written has the count. Each caller has its own, so no flood can hide another."""

import threading
import time
from collections import Counter
from typing import Any

_MOST_CALLERS = 10_000  # A caller may never come back, so only the latest keep their counts.

_lock = threading.Lock()
_minute = 0
_seen: Counter[tuple[str, str]] = Counter()
_dropped: Counter[tuple[str, str]] = Counter()


def admit(kind: str, who: str, per_minute: int = 600) -> dict[str, Any] | None:
    """Returns what to add to the event's detail, or None if the event is only to be counted."""
    global _minute
    key = kind, who
    with _lock:
        if (minute := int(time.monotonic() // 60)) != _minute:
            _minute = minute
            _seen.clear()
            for old in list(_dropped)[:-_MOST_CALLERS]:
                del _dropped[old]
        _seen[key] += 1
        if _seen[key] > per_minute:
            _dropped[key] = _dropped.pop(key, 0) + 1  # This moves it to the end.
            return None
        return {"unrecorded_before": _dropped.pop(key)} if key in _dropped else {}
