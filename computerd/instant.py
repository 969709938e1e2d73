"""Reads a container's work as of one instant, and pauses it only for what is still changing."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from computerd.container import Container
from computerd.files.pending import NOBODY, Writers
from computerd.inside.open_files import OpenFile
from primitives import paths
from primitives.errors import DeskhandError

_LOOKS = 3
_LONG_SECONDS = 0.2


class Gatherer:
    def __init__(self, container: Container) -> None:
        self.in_use: list[OpenFile] = []  # As of the last look.
        self.holders: dict[bytes, Writers] = {}  # Who had each path open for writing.
        self._container, self._observer = container, container.mirror.observer
        self._pending, self._blame = self._observer.pending, self._observer.blame
        self._progress: set[tuple[int, str, int]] = set()

    def groups(self) -> list[Writers]:
        return self._pending.groups(self.holders)

    def gather(
        self, live: Writers, is_due: Callable[[Writers], bool], put_off: Writers = NOBODY
    ) -> None:
        """Afterwards, the pending work of the groups that are due is as of one instant. Files
        that only the `put_off` have open are read no sooner than they must be."""
        observer = self._observer

        def due() -> Writers:
            return NOBODY.union(*filter(is_due, self.groups()))

        mapped = self._inspect(live)
        try:
            changing = self._look(live, put_off, due)
        except (PermissionError, DeskhandError) as error:
            # Files that are shut to the host, or directories that keep moving, need a pause too.
            if not live or getattr(error, "code", "ELOOP") != "ELOOP":
                raise
            observer.look_in(self._handing_over(), live)
            return
        wanted = due()
        changing = changing.union(*map(self._pending.writers_of, mapped))
        if not live or not (changing & wanted or observer.lacks_contents(wanted)):
            return

        def is_wanted(path: bytes) -> bool:
            writers = self._pending.writers_of(path)
            return not writers or bool(writers & wanted)

        self._inspect(live, afresh=True)
        with suppress(PermissionError):
            observer.look_in(self._container.paused(), live, is_wanted)
            # That look may have tied in further writers, whose files it left unread.
            if not observer.lacks_contents(due()):
                return
        self._inspect(live, afresh=True)
        observer.look_in(self._handing_over(), live)

    def _look(self, live: Writers, put_off: Writers, due: Callable[[], Writers]) -> Writers:
        """A long look leaves much to be read in the pause, so another follows it."""

        def is_wanted(path: bytes) -> bool:
            return not put_off or self.holders.get(path) != put_off

        for _ in range(_LOOKS):
            self._container.hand_over()
            began = time.monotonic()
            changing = self._observer.look(live, is_wanted)
            if time.monotonic() - began < _LONG_SECONDS or not changing & due():
                break
        return changing

    @contextmanager
    def _handing_over(self) -> Iterator[None]:
        with self._container.paused():
            self._container.hand_over()
            yield

    def _inspect(self, live: Writers, *, afresh: bool = False) -> set[bytes]:
        """Finds who has which file open, and returns those that may be written by a mapping."""
        if live:
            self._container.volume.listen()
        self.in_use = self._container.open_files() if live else []
        marks: dict[bytes, set[int | None]] = {}
        for one in self.in_use:
            if one.is_written:
                marks.setdefault(paths.raw(one.path), set()).add(one.mark)
        self.holders = {path: self._blame.writers_of(marks[path]) for path in marks}
        progress = {(o.pid, o.path, o.progress) for o in self.in_use if o.progress is not None}
        awake = {
            paths.raw(path) for _, path, _ in (progress if afresh else progress - self._progress)
        }
        self._progress = progress
        self._blame.mappers = {path: frozenset(marks[path]) for path in awake}
        self._observer.reread(awake)
        return awake
