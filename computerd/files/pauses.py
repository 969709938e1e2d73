"""Keeps processes still while a push replaces a file, so that none writes after it is checked."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack

from computerd.inside.open_files import OpenFile
from primitives import paths

# It pauses the container's processes, and gives the files that they have open.
PushPause = Callable[[], AbstractContextManager[Sequence[OpenFile]]]

_WORK_SECONDS = 0.05


class Pauses:
    """One pause covers many small files, since pausing costs more than writing one of them."""

    def __init__(self, pause: PushPause | None) -> None:
        self.being_written: set[bytes] = set()
        self.executed: set[bytes] = set()
        self._pause = pause
        self._held = ExitStack()
        self._began = 0.0
        self._deadline: float | None = None  # It is None while processes run.

    def begin(self) -> None:
        """Call it before each file is checked."""
        self.end_if_long()
        if self._pause and self._deadline is None:
            self._began = time.monotonic()
            in_use = self._held.enter_context(self._pause())
            self._deadline = time.monotonic() + _WORK_SECONDS
            self.being_written = {paths.raw(one.path) for one in in_use if one.is_written}
            self.executed = {paths.raw(one.path) for one in in_use if not one.is_written}

    def end_if_long(self) -> None:
        """Processes then get half as long as they have waited."""
        if self._deadline is not None and (now := time.monotonic()) > self._deadline:
            self.end()
            time.sleep((now - self._began) / 2)

    def end(self) -> None:
        self._deadline = None
        self._held.close()
