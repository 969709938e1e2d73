"""Turns what processes write into revisions: each one instant, and credited to its writer."""

import logging
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from computerd.command import Command
from computerd.container import Container
from computerd.files.pending import JOBS, NOBODY, Writers, executions_of, in_background
from computerd.files.syncer import Captured, file_errors
from computerd.gateway import BACKGROUND
from computerd.inside.open_files import OpenFile
from computerd.jobs import Jobs
from primitives import paths
from primitives.errors import DeskhandError
from workspaces.store import Author
from workspaces.store.diff import significant
from workspaces.store.revisions import BY_JOBS, BY_TERMINAL

log = logging.getLogger(__name__)

_OVER_LIMIT = ("EDQUOT", "EFBIG")
_LISTED = 100
_MOST_SCANS = 3
_LONG_SECONDS = 0.2
_QUICK_SECONDS = 0.1  # No command waits for jobs' work that takes longer to commit.


class Capturer:
    """Its caller holds the coordinator's lock."""

    def __init__(self, container: Container, jobs: Jobs, running: list[Command]) -> None:
        """`running` is the coordinator's list of the commands that share /workspace."""
        self.needs_retry = False  # A capture failed, and may have left work that nobody claims.
        self.notices: list[dict[str, Any]] = []  # They go into the next command's `skipped`.
        self._container, self._jobs, self._running = container, jobs, running
        self._syncer, self._tracker = container.syncer, container.syncer.tracker
        self._pending, self._attribution = self._tracker.pending, self._tracker.attribution
        self._in_use: list[OpenFile] = []
        self._holders: dict[bytes, Writers] = {}  # These had each path open for writing.
        self._progress: set[tuple[int, str, int]] = set()
        self._lost: Writers = NOBODY
        self._jobs_are_quick = True

    def _commands(self) -> Writers:
        return frozenset(command.execution for command in self._running)

    def _live(self) -> Writers:
        return self._commands() | self._jobs.writers()

    def expect(self, private: list[Command]) -> None:
        """Names the writers from here on. Call it right after a capture, or when nothing has run
        since the last one."""
        marks = {one.number: frozenset({one.writer}) for one in self._sharing()}
        marks |= {one.number: NOBODY for one in private}
        self._attribution.expect(marks, JOBS in self._jobs.writers())

    def _sharing(self) -> list[Command]:
        return self._running + self._jobs.continuous

    def before_command(self) -> None:
        """What was written before a command began is not that command's."""
        if self._live():
            self._attribution.listen(True)
        if self._live() or self.needs_retry:
            self.capture_jobs(may_defer=True)

    def capture_jobs_if_any_wrote(self) -> None:
        """While a command runs, a needless scan would mostly read that command's files."""
        has_written = in_background(self._attribution.writers_since_scan())
        if has_written or not self._running or in_background(self._pending.writers()):
            self.capture_jobs()

    def capture_jobs(self, *, may_defer: bool = False) -> None:
        self._jobs.refresh()
        try:
            self.capture(None, may_defer=may_defer)
        except DeskhandError as error:
            log.warning("Background work was not committed: %s", error)

    def capture(self, ended: Command | None, *, may_defer: bool = True) -> Captured:
        """Commits the work of the command that `ended`, and of each group of writers that has no
        running command. With `may_defer`, jobs whose commits are slow wait for the timer."""
        name, began = ended.execution if ended else None, time.monotonic()
        with_jobs = self._jobs_are_quick or not may_defer or not self._jobs.exist

        def is_due(group: Writers) -> bool:
            if name in group and self._has_own_work(name):
                return True
            is_deferred = not with_jobs and group == in_background(group)
            return not is_deferred and not group & self._commands()

        self.needs_retry = True
        with file_errors():
            self._scan_consistently(is_due, NOBODY if with_jobs else self._jobs.writers())
            own = NOBODY
            for group in filter(is_due, self._groups()):
                if name in group and self._has_own_work(name):
                    own = group
                else:
                    self._commit_background(group, ended)
                    self._jobs_are_quick = time.monotonic() - began < _QUICK_SECONDS
            captured = self._commit_command(ended, own) if ended else Captured()
            self._syncer.release_unused()
        self.needs_retry = False
        return captured

    def _groups(self) -> list[Writers]:
        return self._pending.groups(self._holders)

    def _scan_consistently(
        self, is_due: Callable[[Writers], bool], deferred: Writers = NOBODY
    ) -> None:
        """Afterwards, the pending work of the groups that are due is as of one instant. Files
        that only the `deferred` have open are read no sooner than they must be."""
        tracker, live = self._tracker, self._live()

        def due() -> Writers:
            return NOBODY.union(*filter(is_due, self._groups()))

        mapped = self._find_open_files(live)
        try:
            changing = self._scan_unpaused(live, deferred, due)
        except (PermissionError, DeskhandError) as error:
            # Files that the host may not read, and directories that keep moving, need a pause.
            if not live or getattr(error, "code", "ELOOP") != "ELOOP":
                raise
            tracker.scan_paused(self._paused_and_readable(), live)
            return
        wanted = due()
        changing = changing.union(*map(self._pending.writers_of, mapped))
        if not live or not (changing & wanted or tracker.lacks_contents(wanted)):
            return

        def is_wanted(path: bytes) -> bool:
            writers = self._pending.writers_of(path)
            return not writers or bool(writers & wanted)

        self._find_open_files(live, afresh=True)
        with suppress(PermissionError):
            tracker.scan_paused(self._container.paused(), live, is_wanted)
            # That scan may have tied in further writers, whose files it left unread.
            if not tracker.lacks_contents(due()):
                return
        self._find_open_files(live, afresh=True)
        tracker.scan_paused(self._paused_and_readable(), live)

    def _scan_unpaused(
        self, live: Writers, deferred: Writers, due: Callable[[], Writers]
    ) -> Writers:
        """Returns the writers that were active meanwhile. A long scan leaves much to be read in the
        pause, so another follows it."""

        def is_wanted(path: bytes) -> bool:
            return not (NOBODY < self._holders.get(path, NOBODY) <= deferred)

        for _ in range(_MOST_SCANS):
            self._container.chown_to_host()
            began = time.monotonic()
            changing = self._tracker.scan(live, is_wanted)
            if time.monotonic() - began < _LONG_SECONDS or not changing & due():
                break
        return changing

    @contextmanager
    def _paused_and_readable(self) -> Iterator[None]:
        with self._container.paused():
            self._container.chown_to_host()
            yield

    def _find_open_files(self, live: Writers, *, afresh: bool = False) -> set[bytes]:
        """Finds who has which file open, and returns those that may be written by a mapping."""
        if live:
            self._container.volume.listen()
        self._in_use = self._container.open_files() if live else []
        marks: dict[bytes, set[int | None]] = {}
        for one in self._in_use:
            if one.is_written:
                marks.setdefault(paths.raw(one.path), set()).add(one.mark)
        self._holders = {path: self._attribution.writers_of(marks[path]) for path in marks}
        progress = {(o.pid, o.path, o.progress) for o in self._in_use if o.progress is not None}
        awake = {
            paths.raw(path) for _, path, _ in (progress if afresh else progress - self._progress)
        }
        self._progress = progress
        self._attribution.mappers = {path: frozenset(marks[path]) for path in awake}
        self._tracker.reread(awake)
        return awake

    def _has_own_work(self, name: str | None) -> bool:
        """Says whether the command may have written more than the files that jobs usually write."""
        return any(
            name in writers and not self._is_jobs_file(change.path, writers)
            for change, writers in self._pending.work()
        )

    def _is_jobs_file(self, path: bytes, writers: Writers) -> bool:
        is_usual = self._jobs.have_written(path) or in_background(self._holders.get(path, NOBODY))
        return bool(in_background(writers) and is_usual)

    def _work_of(self, group: Writers) -> dict[bytes, Writers]:
        pending = self._pending
        changes = [change for change, writers in pending.work() if writers & group]
        return {change.path: pending.writers_of(change.path) for change in significant(changes)}

    def _commit_command(self, command: Command, group: Writers) -> Captured:
        name = command.execution
        if not group:  # What it may have written waits for the others that it is tied to.
            self._mark_uncertain([command], self._work_of(frozenset({name})))
        work = self._work_of(group) if group != {name} else {}
        earlier = set(command.uncertain)
        command.mark_uncertain(
            {path: writers for path, writers in work.items() if writers != {name}}
        )
        try:
            captured = self._syncer.commit(command.author, group, command.pushed)
        except DeskhandError as error:
            command.uncertain = earlier
            if error.code in _OVER_LIMIT:
                others = self._commands()
                self._drop(
                    lambda p, w: name in w and not w & others and not self._is_jobs_file(p, w)
                )
            raise
        self._mark_uncertain(self._sharing(), work)
        return captured

    def _commit_background(self, group: Writers, ended: Command | None) -> None:
        """It also takes what a command left uncommitted, or mixed with the jobs' work."""
        work, owner = self._work_of(group), self._owner(group)
        try:
            captured = self._syncer.commit(self._background_author(group, owner, work), group)
        except DeskhandError as error:
            if error.code not in _OVER_LIMIT:
                raise
            self._drop(lambda _, writers: bool(writers & group))
            reason = f"What background jobs wrote was dropped. {error.message}"
            self.notices = [{"path": paths.absolute(error.path or b""), "reason": reason}]
            return
        self.notices = (self.notices + captured.skipped)[:_LISTED]
        others = [one for one in (ended, *self._jobs.continuous) if one and one is not owner]
        self._mark_uncertain(others, work)
        if owner:
            owner.mark_uncertain({p: found for p, found in work.items() if found != {owner.writer}})
        self._jobs.note_revision([path for path, writers in work.items() if in_background(writers)])

    def _owner(self, group: Writers) -> Command | None:
        """Like a command, a terminal takes the work that is mixed with its own."""
        found = [one for one in self._jobs.continuous if one.writer in group]
        if len(group) > 1:
            found = [one for one in found if one.asked.terminal]
        return found[0] if len(found) == 1 else None

    def _background_author(
        self, group: Writers, owner: Command | None, work: dict[bytes, Writers]
    ) -> Callable[[Captured], Author]:
        terminals = [c for c in self._jobs.continuous if c.asked.terminal and c.writer in group]
        operation = BY_TERMINAL if terminals else BY_JOBS
        if owner is None:
            return self._author(BACKGROUND, operation, group, work)
        mixed = paths.summary([path for path, found in work.items() if found != {owner.writer}])
        jobs_of = self._jobs_of(group - {owner.writer} if terminals else group)
        detail = {"jobs_of": jobs_of, "uncertain": mixed}
        return lambda seen: Author(
            owner.actor, operation, None, owner.execution, {"changes": seen.changes, **detail}
        )

    def _jobs_of(self, group: Writers) -> list[str]:
        return sorted({*executions_of(group), *(self._jobs.origins() if JOBS in group else ())})

    def _author(
        self, actor: str, operation: str, group: Writers, work: dict[bytes, Writers], **more: Any
    ) -> Callable[[Captured], Author]:
        """Describes a revision that belongs to no command."""
        mixed = [path for path, found in work.items() if len(found) > 1 or not in_background(found)]
        detail = {"jobs_of": self._jobs_of(group), "uncertain": paths.summary(mixed), **more}
        return lambda seen: Author(actor, operation, detail={"changes": seen.changes, **detail})

    def _mark_uncertain(self, commands: list[Command], work: dict[bytes, Writers]) -> None:
        """Tells commands that some of what they may have written is in another's revision."""
        for command in commands:
            command.mark_uncertain(
                {p: found for p, found in work.items() if command.writer in found}
            )

    def sync(self, actor: str) -> Captured:
        """Commits everything at once, whoever wrote it."""
        self._jobs.refresh()
        self._tracker.forget_live_reads()
        if self._jobs.continuous:  # Their work stays their own.
            self.capture(None, may_defer=False)
        return self._commit_unfinished(actor, None)

    def capture_work_at(self, targets: Collection[bytes]) -> bool:
        """Commits any work that stands in the way of a change to these paths, with the rest of
        its writers' work so far. Says whether there was any."""
        try:
            self._container.chown_to_host()
            with file_errors():
                if not (in_the_way := self._syncer.work_at(targets)):
                    return False
            self.capture_jobs()
            if writers := NOBODY.union(*map(self._pending.writers_of, in_the_way)):
                self._commit_unfinished(BACKGROUND, writers)
        except DeskhandError as error:
            log.warning("Work was not committed before a change from outside: %s", error)
        return True

    def _commit_unfinished(self, actor: str, writers: Writers | None) -> Captured:
        """One revision takes what these writers, or all, have done, though they go on."""

        def is_due(group: Writers) -> bool:
            return writers is None or bool(group & writers)

        self.needs_retry = True
        with file_errors():
            self._scan_consistently(is_due)
            group = NOBODY.union(*filter(is_due, self._groups()))
            work = self._work_of(group)
            commands = [c for c in self._running if writers is None or c.execution in group]
            during = sorted(command.execution for command in commands)
            author = self._author(actor, "container.sync", group, work, during=during)
            captured = self._syncer.commit(author, group)
        self.needs_retry = False
        self._mark_uncertain(commands + self._jobs.continuous, work)
        for command in commands:
            command.overlap("sync")
        return captured

    def drop_command(self, command: Command) -> None:
        """Drops the work that is surely the command's, or that of others that were lost with it."""
        self._lost |= {command.execution}
        with file_errors():
            self._scan_consistently(lambda _: False)
            self._drop(
                lambda _, writers: writers <= self._lost and bool(writers or not self._live())
            )
        self.needs_retry = bool(self._pending.groups({}))
        if not self._running:
            self._lost = NOBODY

    def _drop(self, is_dropped: Callable[[bytes, Writers], bool]) -> None:
        """A process cannot go on with a file that is put back under it, so it is ended."""
        pending = self._pending
        writers = {
            one.mark
            for one in self._in_use
            if one.is_written
            and (found := pending.writers_of(path := paths.raw(one.path)))
            and is_dropped(path, found)
        }
        if writers := writers - {command.number for command in self._running}:
            self._jobs.kill_marked(writers)
            self._scan_consistently(lambda _: False)
        self._syncer.discard(is_dropped)
        self.push()

    def push(self, *, clean: bool = False) -> None:
        """`clean` means that all work is known to be committed."""
        if self._syncer.is_behind():
            self._container.chown_to_host()
            with file_errors():
                pause = self._container.paused_with_open_files if self._live() else None
                applied = self._syncer.push(clean=clean, pause=pause)
            for command in self._running:
                command.pushed.update(c.path for c in applied if not c.is_directory_time)

    def running_work(self) -> list[tuple[bytes, Writers]]:
        return list(self._work_of(self._live()).items())
