"""Keeps processes still while a push replaces a file, so that none writes after it is checked."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack

from computerd.inside.open_files import OpenFile
from primitives import paths

# It pauses the container's processes, and gives the files that they have open.
Pause = Callable[[], AbstractContextManager[Sequence[OpenFile]]]

_LONGEST_SECONDS = 0.05
_GAP_SECONDS = 0.005


class Pauses:
    """One pause covers many small files, since each would otherwise cost more than its write."""

    def __init__(self, pause: Pause | None) -> None:
        self.being_written: set[bytes] = set()
        self.executed: set[bytes] = set()
        self._pause = pause
        self._held = ExitStack()
        self._began: float | None = None

    def begin(self) -> None:
        """Call it before each file is checked."""
        self.end_if_long()
        if self._pause and not self._began:
            in_use = self._held.enter_context(self._pause())
            self._began = time.monotonic()
            self.being_written = {paths.raw(one.path) for one in in_use if one.is_written}
            self.executed = {paths.raw(one.path) for one in in_use if not one.is_written}

    def end_if_long(self) -> None:
        if self._began and time.monotonic() - self._began > _LONGEST_SECONDS:
            self.end()
            time.sleep(_GAP_SECONDS)

    def end(self) -> None:
        self._began = None
        self._held.close()
