"""Works out who may have made each change. It names too many rather than the wrong one.

Each process bears a mark: the number of the command that it descends from. fanotify gives the
writer's process, and so its mark. Where that process has gone, or inotify gives none, the
suspects are those whose CPU clocks moved around the event, since a writer must have been awake.
Reading those clocks needs no privilege and slows no system call.
"""

import bisect
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from computerd.files.pending import JOBS, NOBODY, Writers
from computerd.files.volume import Volume
from computerd.files.watch import REUSED, Cause, Causes, Window
from primitives import paths
from workspaces.store.diff import Change

_CLOCK_MONOTONIC_COARSE = 6

Marks = frozenset[int | None]


class Span(NamedTuple):
    start: float
    end: float
    ran: Marks
    forked: Marks  # One of its processes began or ended.


class Attribution:
    """The set of possible writers must not change between two scans."""

    def __init__(self, volume: Volume, sample: Callable[[bool], list[Span]]) -> None:
        """`sample` returns what has run since its last call. Its argument says whether to go on."""
        self.everyone: Writers = frozenset({JOBS})
        self.mappers: Mapping[bytes, Marks] = {}  # No event reports a mapping's writes.
        self._volume, self._sample = volume, sample
        self._commands: Mapping[int, Writers] = {}
        self._is_listening = False
        self._causes: Causes | None = None
        self._causes_during_scan: Causes | None = None
        self._since = self._scan_began = self._sampled = 0.0
        self._spans: list[Span] = []
        self._awake_marks: dict[Window, Marks] = {}
        # A running process's time is counted only at the kernel's next tick.
        self._lag = time.clock_getres(_CLOCK_MONOTONIC_COARSE) + 0.002

    def listen(self, is_wanted: bool) -> None:
        """Listening must begin before the last scan that precedes a second writer."""
        if is_wanted == self._is_listening:
            return
        self._is_listening, self._causes, self._spans = is_wanted, None, []
        if is_wanted:
            self._volume.listen()
        self._sample(is_wanted)
        if self._volume.watch:
            self._volume.watch.track_causes(is_wanted)

    def expect(self, commands: Mapping[int, Writers], has_jobs: bool) -> None:
        """The key of `commands` is a mark. A command with a private /workspace maps to nobody."""
        self._commands = commands
        known = NOBODY.union(*commands.values())
        self.everyone = known | {JOBS} if has_jobs or not known else known
        self.listen(len(self.everyone) > 1)

    def writers_of(self, marks: Iterable[int | None]) -> Writers:
        found: set[str] = set()
        for mark in marks:
            found |= self.everyone if mark is None else self._commands.get(mark, frozenset({JOBS}))
        return self.everyone & found

    def _read_causes(self) -> Causes | None:
        watch = self._volume.watch
        taken = watch.causes() if watch and self._is_listening else None
        if taken is None:
            self._causes = None
        for event, causes in (taken or {}).items():
            earlier = () if REUSED in causes or not self._causes else self._causes.get(event, ())
            causes.discard(REUSED)
            if self._causes is not None:
                self._causes[event] = causes.union(earlier)
        return taken

    def begin_scan(self) -> None:
        self._scan_began = time.monotonic()
        self._read_causes()

    def end_scan(
        self, changes: list[Change], inode_paths: Mapping[int, Collection[bytes]]
    ) -> list[tuple[Change, Writers]]:
        """An event during the scan may be in its result or not, so it counts for the next too."""
        self._causes_during_scan = self._read_causes()
        if len(self.everyone) == 1 or not changes:
            found = [(change, self.everyone) for change in changes]
        else:
            found = list(self._attribute(changes, inode_paths))
        self._causes, self._since = self._causes_during_scan, self._scan_began
        del self._spans[: self._spans_before(self._since)]
        self._awake_marks.clear()
        return found

    def writers_during_scan(self, is_ours: Callable[[int], bool]) -> Writers:
        """`is_ours` tells an inode of /workspace from the rest of the disk."""
        if len(self.everyone) == 1 or self._causes_during_scan is None:
            return self.everyone
        found = (causes for (ino, _), causes in self._causes_during_scan.items() if is_ours(ino))
        return self._suspects(set[Cause]().union(*found))

    def writers_since_scan(self) -> Writers:
        """It also condenses the causes, so that they stay few however long a command runs."""
        self._read_causes()
        if len(self.everyone) == 1:
            return self.everyone
        now = Window(self._since, time.monotonic())
        ran = self._marks([now])
        if self._causes:
            self._causes = {e: set(self._marks(c) or [None]) for e, c in self._causes.items()}
        old = self._spans_before(now.end - 1)
        self._spans[:old] = [Span(0, self._spans[old - 1].end, ran, ran)] if old else []
        self._awake_marks.clear()
        if self._causes is None:
            return self.writers_of(ran)
        return self._suspects(set[Cause]().union(*self._causes.values()))

    def _attribute(
        self, changes: list[Change], inode_paths: Mapping[int, Collection[bytes]]
    ) -> Iterator[tuple[Change, Writers]]:
        named: defaultdict[bytes, set[Cause]] = defaultdict(set)
        written: defaultdict[bytes, set[Cause]] = defaultdict(set)
        if self._causes is not None:
            for (ino, name), causes in self._causes.items():
                for path in inode_paths.get(ino, ()):
                    (named if name else written)[paths.join(path, name)] |= causes
            for path, marks in self.mappers.items():
                written[path] |= marks
        anytime = {Window(self._since, time.monotonic())}
        directories: dict[bytes, Writers] = {}  # Whoever made or removed one shares its contents.
        for change in changes:
            path = change.path
            found = self._suspects(named[path] | written[path] if change.new else named[path])
            found |= directories.get(paths.split(path)[0], NOBODY)
            if not found and not change.is_directory_time:
                above = (named[directory] for directory in paths.ancestors(path))
                found = self._suspects(set[Cause]().union(*above))
            found = found or self._suspects(anytime)
            if not change.keeps_directory:
                directories[path] = found
            yield change, found

    def _suspects(self, causes: Collection[Cause]) -> Writers:
        return (self.writers_of(self._marks(causes)) or self.everyone) if causes else NOBODY

    def _marks(self, causes: Iterable[Cause]) -> Marks:
        found: set[int | None] = set()
        for cause in causes:
            found |= self._awake(cause) if isinstance(cause, Window) else {cause}
        return frozenset(found)

    def _spans_before(self, moment: float) -> int:
        return bisect.bisect_left(self._spans, moment, key=lambda span: span.end)

    def _awake(self, window: Window) -> Marks:
        if window not in self._awake_marks:
            end = window.end + self._lag
            if self._sampled < end:
                time.sleep(max(end - time.monotonic(), 0))
                self._sampled = time.monotonic()
                self._spans += self._sample(True)
            found: set[int | None] = set()
            index = self._spans_before(window.start)
            while index < len(self._spans) and (span := self._spans[index]).start <= end:
                found |= span.forked if window.has_exited else span.ran
                index += 1
            self._awake_marks[window] = frozenset(found)
        return self._awake_marks[window]
