"""Timed work that never takes more than a small share of the time, however slow it gets."""

import logging
import time
from collections.abc import Callable

from primitives.errors import DeskhandError

log = logging.getLogger(__name__)

_SHORTEST_PAUSE = 2
_PAUSE_FACTOR = 5


class Chore:
    def __init__(self, work: Callable[[], None]) -> None:
        self._work = work
        self.last_started = time.monotonic()
        self.postpone()

    def postpone(self, seconds: float = 0) -> None:
        self._due = time.monotonic() + max(seconds, _SHORTEST_PAUSE)

    def run_if_due(self) -> None:
        if time.monotonic() < self._due:
            return
        self.last_started = time.monotonic()
        try:
            self._work()
        except DeskhandError as error:
            log.warning("%s", error)
        self.postpone(_PAUSE_FACTOR * (time.monotonic() - self.last_started))
