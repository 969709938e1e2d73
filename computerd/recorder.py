"""Turns what processes write into revisions: each one instant, and credited to its writer."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from computerd.command import Command
from computerd.container import Container
from computerd.files.mirror import Captured, everything, file_errors
from computerd.files.pending import JOBS, NOBODY, Writers
from computerd.gateway import BACKGROUND
from computerd.inside.open_files import OpenFile
from computerd.jobs import Jobs
from workspaces.store import Author, DeskhandError, paths
from workspaces.store.diff import significant
from workspaces.store.revisions import BY_JOBS

log = logging.getLogger(__name__)

_OVER_LIMIT = ("EDQUOT", "EFBIG")
_LISTED = 100
_LOOKS = 3
_QUICK_SECONDS = 0.1  # Jobs' work that takes longer to commit keeps no command waiting.
_HABITS = 10_000
_BUSY_SECONDS = 5  # A file in two of the jobs' revisions within this time is being written.
_LONG_AGO = -math.inf, -math.inf


class Recorder:
    """Its caller holds the session's lock."""

    def __init__(self, container: Container, jobs: Jobs, running: list[Command]) -> None:
        """`running` is the session's list of the commands that share /workspace."""
        self.is_owed = False  # A capture failed, and work may be left that no writer will claim.
        self.notices: list[dict[str, Any]] = []  # For the next command's `skipped`.
        self._container, self._jobs, self._running = container, jobs, running
        self._mirror, self._blame = container.mirror, container.mirror.blame
        self._in_use: list[OpenFile] = []
        self._holders: dict[bytes, Writers] = {}
        self._progress: set[tuple[int, str, int | None]] = set()
        self._origins: set[str] = set()  # Of the jobs, since their last revision.
        self._lost: Writers = NOBODY
        self._habits: dict[bytes, tuple[float, float]] = {}  # When jobs last wrote a path, twice.
        self._jobs_are_quick = True

    def _commands(self) -> Writers:
        return frozenset(command.execution for command in self._running)

    def _live(self) -> Writers:
        return self._commands() | {JOBS} if self._jobs.exist else self._commands()

    def expect(self, private: list[Command]) -> None:
        """Right after a capture, or when nothing has run since the last one."""
        marks = {command.number: frozenset({command.execution}) for command in self._running}
        self._blame.expect(marks | {c.number: NOBODY for c in private}, self._jobs.exist)

    def before_command(self) -> None:
        """What was written before a command began is not that command's."""
        if self._live():
            self._blame.listen(True)
        if self._live() or self.is_owed:
            self.record_jobs(may_put_off=True)

    def record_jobs_if_any_wrote(self) -> None:
        """Beside a command, a look would mostly read that command's files."""
        has_written = JOBS in self._blame.heard_since_scan()
        if has_written or not self._running or self._mirror.pending.has_work_of(JOBS):
            self.record_jobs()

    def record_jobs(self, *, may_put_off: bool = False) -> None:
        self._refresh_jobs()
        try:
            self._record(None, may_put_off)
        except DeskhandError as error:
            log.warning("Background work was not committed: %s", error)

    def _refresh_jobs(self) -> None:
        """Before a look, so that a job's last write is seen."""
        self._origins.update(before := self._jobs.refresh())
        if len(self._jobs.executions()) < len(before):  # It may be the writer that has ended.
            self._habits = dict.fromkeys(self._habits, _LONG_AGO)

    def record_command(self, ended: Command) -> Captured:
        return self._record(ended, may_put_off=True)

    def _record(self, ended: Command | None, may_put_off: bool) -> Captured:
        name, began = ended and ended.execution, time.monotonic()
        with_jobs = self._jobs_are_quick or not may_put_off or not self._jobs.exist

        def is_due(group: Writers) -> bool:
            is_free = not group & self._commands() and (with_jobs or group != {JOBS})
            return is_free or (name in group and self._is_own(name))

        self.is_owed = True
        with file_errors():
            self._gather(is_due, NOBODY if with_jobs else frozenset({JOBS}))
            own = frozenset({name} if name else ())
            for group in filter(is_due, self._mirror.pending.groups(self._holders)):
                if name in group and self._is_own(name):
                    own = group
                else:
                    self._commit_background(group, ended)
                    self._jobs_are_quick = time.monotonic() - began < _QUICK_SECONDS
            captured = self._commit_command(ended, own) if ended else Captured()
            self._mirror.tidy()
        self.is_owed = False
        return captured

    def _is_own(self, name: str | None) -> bool:
        """Otherwise all that points to the command is that it ran while jobs wrote their files."""
        return any(
            name in writers and not self._is_jobs_file(change.path, writers)
            for change, writers in self._mirror.pending.work()
        )

    def _is_jobs_file(self, path: bytes, writers: Writers) -> bool:
        is_usual = path in self._habits or JOBS in self._holders.get(path, NOBODY)
        return JOBS in writers and is_usual

    def _gather(self, is_due: Callable[[Writers], bool], put_off: Writers) -> None:
        """Afterwards, the pending work of the groups that are due is as of one instant."""
        mirror, live = self._mirror, self._live()

        def due() -> Writers:
            return NOBODY.union(*filter(is_due, mirror.pending.groups(self._holders)))

        mapped = self._inspect(live)
        try:
            changing = self._look(live, put_off, due)
        except (PermissionError, DeskhandError) as error:
            if not live or getattr(error, "code", "ELOOP") != "ELOOP":
                raise
            mirror.look_in(self._handing_over(), live)
            return
        wanted = due()
        changing = changing.union(*map(mirror.pending.writers_of, mapped))
        if not live or not (changing & wanted or mirror.lacks_contents(wanted)):
            return

        def is_wanted(path: bytes) -> bool:
            writers = mirror.pending.writers_of(path)
            return not writers or bool(writers & wanted)

        self._inspect(live, afresh=True)
        try:
            mirror.look_in(self._container.paused(), live, is_wanted)
            if not mirror.lacks_contents(due()):
                return
        except PermissionError:
            pass
        self._inspect(live, afresh=True)
        mirror.look_in(self._handing_over(), live, everything)

    def _look(self, live: Writers, put_off: Writers, due: Callable[[], Writers]) -> Writers:
        """A long look leaves much to be read in the pause, so another follows it."""

        def is_wanted(path: bytes) -> bool:
            return not put_off or self._holders.get(path) != put_off

        for _ in range(_LOOKS):
            self._container.hand_over()
            began = time.monotonic()
            changing = self._mirror.look(live, is_wanted)
            if time.monotonic() - began < 2 * _QUICK_SECONDS or not changing & due():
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
        self._in_use = self._container.open_files() if live else []
        marks: dict[bytes, set[int | None]] = {}
        for one in self._in_use:
            if one.is_written:
                marks.setdefault(paths.raw(one.path), set()).add(one.mark)
        self._holders = {path: self._blame.writers_of(marks[path]) for path in marks}
        progress = {(o.pid, o.path, o.progress) for o in self._in_use if o.progress is not None}
        awake = {
            paths.raw(path) for _, path, _ in (progress if afresh else progress - self._progress)
        }
        self._progress = progress
        self._blame.mappers = {path: frozenset(marks[path]) for path in awake}
        self._mirror.reread(awake)
        return awake

    def _work_of(self, group: Writers) -> dict[bytes, Writers]:
        pending = self._mirror.pending
        changes = [change for change, writers in pending.work() if writers & group]
        return {change.path: pending.writers_of(change.path) for change in significant(changes)}

    def _commit_command(self, command: Command, group: Writers) -> Captured:
        name = command.execution
        work = self._work_of(group) if group != {name} else {}
        earlier = set(command.uncertain)
        command.share({path: writers for path, writers in work.items() if writers != {name}})
        try:
            captured = self._mirror.commit(command.author, group, command.pushed)
        except DeskhandError as error:
            command.uncertain = earlier
            if error.code in _OVER_LIMIT:
                others = self._commands()
                self._drop(
                    lambda p, w: name in w and not w & others and not self._is_jobs_file(p, w)
                )
            raise
        self._tell(self._running, work)
        return captured

    def _commit_background(self, group: Writers, ended: Command | None) -> None:
        """Also what a command left that could not be committed, or told from the jobs' work."""
        work = self._work_of(group)
        uncertain = [path for path, writers in work.items() if writers != {JOBS}]
        detail = {"jobs_of": self._jobs_of(), "uncertain": paths.summary(uncertain)}
        try:
            captured = self._mirror.commit(
                lambda seen: Author(
                    BACKGROUND, BY_JOBS, detail={"changes": seen.changes, **detail}
                ),
                group,
            )
        except DeskhandError as error:
            if error.code not in _OVER_LIMIT:
                raise
            self._drop(lambda _, writers: bool(writers & group))
            reason = f"What background jobs wrote was dropped. {error.message}"
            self.notices = [{"path": paths.absolute(error.path or b""), "reason": reason}]
            return
        self.notices = (self.notices + captured.skipped)[:_LISTED]
        self._origins.clear()
        self._tell([ended] if ended else [], work)
        self._learn_habits([path for path, writers in work.items() if JOBS in writers])

    def _jobs_of(self) -> list[str]:
        return sorted(self._origins.union(self._jobs.executions()))[:_LISTED]

    def _tell(self, commands: list[Command], work: dict[bytes, Writers]) -> None:
        """Some of what they may have written is now in another's revision."""
        for command in commands:
            command.share(
                {p: writers for p, writers in work.items() if command.execution in writers}
            )

    def _learn_habits(self, written: list[bytes]) -> None:
        now = time.monotonic()
        for path in written:
            self._habits[path] = self._habits.pop(path, _LONG_AGO)[1], now
        for path in list(self._habits)[:-_HABITS]:
            del self._habits[path]

    def sync(self, actor: str) -> Captured:
        """Everything at once, whoever wrote it."""
        self._refresh_jobs()
        self._mirror.distrust()
        self.is_owed = True
        with file_errors():
            self._gather(lambda _: True, NOBODY)
            work = self._work_of(NOBODY.union(*self._mirror.pending.groups({})))
            uncertain = [path for path, writers in work.items() if writers != {JOBS}]
            detail = {
                "during": sorted(self._commands()),
                "jobs_of": self._jobs_of(),
                "uncertain": paths.summary(uncertain),
            }
            captured = self._mirror.commit(
                lambda seen: Author(
                    actor, "container.sync", detail={"changes": seen.changes, **detail}
                )
            )
        self.is_owed = False
        self._tell(self._running, work)
        return captured

    def drop_command(self, command: Command) -> None:
        """Drops what is surely its own, or that of others that were lost with it."""
        self._lost |= {command.execution}
        with file_errors():
            self._gather(lambda _: False, NOBODY)
            self._drop(
                lambda _, writers: writers <= self._lost and bool(writers or not self._live())
            )
        self.is_owed = bool(self._mirror.pending.groups({}))
        if not self._running:
            self._lost = NOBODY

    def _drop(self, is_doomed: Callable[[bytes, Writers], bool]) -> None:
        """A process cannot go on with a file that is put back under it, so it is ended."""
        pending = self._mirror.pending
        writers = {
            one.mark
            for one in self._in_use
            if one.is_written
            and (found := pending.writers_of(path := paths.raw(one.path)))
            and is_doomed(path, found)
        }
        if writers := writers - {command.number for command in self._running}:
            self._jobs.kill_marked(writers)
            self._gather(lambda _: False, NOBODY)
        self._mirror.discard(is_doomed)
        self.push()

    def push(self, *, clean: bool = False) -> None:
        """`clean` means that all work is known to be committed."""
        if self._mirror.is_behind():
            self._container.hand_over()
            with file_errors():
                in_use = self._container.open_files() if self._live() else None
                applied = self._mirror.push(clean=clean, in_use=in_use)
            for command in self._running:
                command.pushed.update(c.path for c in applied if not c.is_directory_time)

    def being_written(self, *, thorough: bool) -> list[dict[str, Any]]:
        """Files that a process has open for writing. With `thorough`, also those that a running
        command has changed, and those that jobs open again and again."""
        if not self._live():
            return []
        commands = {command.number: command.execution for command in self._running}
        found = [
            {
                "path": one.path,
                "pid": one.pid,
                "command": one.command,
                "execution": commands.get(one.mark or 0) or self._jobs.execution_of(one.mark),
                "is_job": one.mark not in commands,
            }
            for one in self._container.open_files()
            if one.is_written
        ]
        if thorough:
            found += self._lately_written({paths.raw(str(one["path"])) for one in found})
        return found

    def _lately_written(self, but_for: set[bytes]) -> Iterator[dict[str, Any]]:
        work = self._work_of(self._live())
        for path, (before, last) in self._habits.items() if self._jobs.exist else ():
            if time.monotonic() - last < _BUSY_SECONDS and last - before < _BUSY_SECONDS:
                work[path] = work.get(path, NOBODY) | {JOBS}
        jobs = self._jobs.listed() if self._jobs.exist else []
        leaders = [job for job in jobs if job["ppid"] == 1][:5]
        for path in work.keys() - but_for:
            for name in work[path] & self._commands():
                yield {"path": paths.text(path), "execution": name, "is_job": False}
            for job in leaders if JOBS in work[path] else ():
                described = {name: job[name] for name in ("pid", "command", "execution")}
                yield {"path": paths.text(path), "is_job": True, **described}
