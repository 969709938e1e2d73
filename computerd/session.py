"""The life of a running container: when changes flow in and out, and when it stops."""

import logging
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from computerd.branch import Branch
from computerd.chore import Chore
from computerd.command import GRACE_SECONDS, Command
from computerd.container import Container
from computerd.files.mirror import Captured, file_errors
from computerd.gateway import BACKGROUND
from workspaces.store import Author, DeskhandError, paths

log = logging.getLogger(__name__)

_THROWAWAY_IDLE_SECONDS = 30
_OVER_LIMIT = ("EDQUOT", "EFBIG")
_LISTED = 100
_JOBS = ":jobs"  # No execution has this name.


class NotStarted(Exception):
    """The container was on its way down. The command did not run, and may be sent again."""


class Session:
    def __init__(self, container: Container) -> None:
        self.container = container
        self.stopping = threading.Event()
        self._options = container.spec.options
        self._mirror = container.mirror
        self._lock = threading.Condition()  # Guards the mirror, the store and all below.
        self._running: list[Command] = []
        self._private: list[Command] = []  # Each has a /workspace of its own.
        self._has_jobs = False
        self._sole_owner: tuple[str, str] | None = None  # Of every process, jobs included.
        self._unsaved = False  # A capture failed, and is still owed.
        self._may_commit = not container.spec.throwaway
        self._executions: dict[int, str] = {}
        self._actors: dict[str, str] = {}  # Of the executions that have left jobs.
        self._notices: list[dict[str, Any]] = []
        self._last_command = self._last_active = time.monotonic()
        self._disk_check = Chore(self._check_disk)
        self._background_sync = Chore(self._sync_background)

    def run(self, command: Command, payload: bytes) -> dict[str, Any]:
        container = self.container
        is_private = command.is_guarded and container.can_branch and not container.spec.throwaway
        with self._lock:
            while not command.is_guarded and self._is_reserved():
                if not command.is_still_wanted():
                    return command.outcome()
                self._lock.wait(0.05)
            self._admit(command)
            command.is_alone = not self._commands() and not self._has_jobs
            for other in self._commands():
                other.is_alone = False
            for other in () if is_private else self._running:
                _overlap(other, command.execution)
                _overlap(command, other.execution)
            (self._private if is_private else self._running).append(command)
            self._sole_owner = (command.actor, command.execution) if command.is_alone else None
            self._tell_doorway()
        if is_private:
            return self._run_privately(command, payload)
        try:
            command.run(payload)
        except BaseException:
            self._may_commit = False
            self.stopping.set()
            raise
        finally:
            with self._lock:
                self._leave(self._running, command)
                result = self._conclude(command)
        return result

    def _commands(self) -> list[Command]:
        return self._running + self._private

    def _is_reserved(self) -> bool:
        """By a command whose changes may have to be dropped, and has no overlay of its own."""
        return any(command.is_guarded for command in self._running)

    def _admit(self, command: Command) -> None:
        spec = self.container.spec
        wanted, had = (
            (command.is_direct, command.local_paths),
            (spec.is_direct, spec.limits.local_paths),
        )
        if self.stopping.is_set() or not self.container.is_healthy() or wanted != had:
            self.stopping.set()
            raise NotStarted
        store = self.container.store
        store.limits = replace(store.limits, reserved_bytes=command.reserved_bytes)
        if command.is_guarded:
            self.require_room_to_hold_back()
        self._prepare()
        if command.is_guarded and self._unsaved and not self.container.can_branch:
            raise DeskhandError("EBUSY", "The container has work that could not be committed.")

    def require_room_to_hold_back(self) -> None:
        if not self.container.can_branch and (self._running or (self._has_jobs and self.jobs())):
            message = (
                "In copy mode, or before Linux 5.2, on_success and never need a container with "
                "no other command and no background job."
            )
            raise DeskhandError("EBUSY", message)

    def _leave(self, commands: list[Command], command: Command) -> None:
        commands.remove(command)
        self._last_command = self._last_active = time.monotonic()
        self._tell_doorway()
        self._lock.notify_all()

    def _run_privately(self, command: Command, payload: bytes) -> dict[str, Any]:
        captured = Captured()
        try:
            with Branch(self.container, self._mirror.local) as branch:
                command.run(payload, branch.root)
                if command.never_started:
                    raise NotStarted
                try:
                    captured = self._conclude_privately(command, branch)
                except DeskhandError as error:
                    command.error = error
        finally:
            with self._lock:
                self._leave(self._private, command)
        return command.outcome() | captured.as_json()

    def _conclude_privately(self, command: Command, branch: Branch) -> Captured:
        captured = branch.conclude(command)
        if branch.mirror.local and command.status != "lost" and not command.is_to_be_held:
            with branch.keeping_new_local_paths(), self._lock, suppress(DeskhandError, NotStarted):
                self._prepare()
            self._mirror.local = self._mirror.local | branch.mirror.local
        return captured

    def _tell_doorway(self) -> None:
        if doorway := self.container.doorway:
            commands, may_write = self._commands(), not self.container.spec.throwaway
            is_dry_run = any(command.is_dry_run for command in commands)
            files = [command.denial_file for command in commands]
            doorway.expect(self._sole_owner, files, may_write, is_dry_run)

    def _prepare(self) -> None:
        """Earlier background work gets a revision of its own, then outside changes come in."""
        try:
            if not self._running:
                self._capture_background()
            self._push()
        except DeskhandError as error:
            if not self.container.is_healthy():
                self.stopping.set()
                raise NotStarted from error
            raise
        self._mirror.wait_for_tick()

    def _conclude(self, command: Command) -> dict[str, Any]:
        self._background_sync.postpone()
        if not self.container.is_healthy():
            self.stopping.set()
            if command.never_started:
                raise NotStarted
            if not self.container.volume.is_served():
                command.status = "lost"
        self._has_jobs = self.container.link.is_busy
        if self._has_jobs:
            self._executions[command.number] = command.execution
            self._actors[command.execution] = command.actor
        captured = Captured()
        try:
            if command.status == "lost":
                self._drop_work(f"execution {command.execution} was lost.")
            elif command.is_guarded and (command.is_to_be_held or self.container.spec.throwaway):
                captured = self._hold(command)
            elif self._may_commit:
                captured = self._capture(command.author)
            elif self.container.spec.throwaway:
                self.stopping.set()
                self.container.hand_over()
                with file_errors():
                    captured = self._mirror.measure()
            else:
                command.status = "lost"
        except DeskhandError as error:
            command.error = error
        notices = self._notices
        if command.status != "lost":  # Nobody is left to read a lost command's result.
            self._notices = []
        captured.skipped += notices
        return command.outcome() | captured.as_json()

    def _hold(self, command: Command) -> Captured:
        try:
            self.container.hand_over()
            with file_errors():
                return self._mirror.hold(command.author(Captured()), command.hold_seconds)
        finally:
            self._drop_work(f"execution {command.execution} was held back.")

    def _writers(self) -> frozenset[str]:
        return frozenset([*(c.execution for c in self._running), *[_JOBS] * self._has_jobs])

    def is_busy(self) -> bool:
        return bool(self._running) or self._has_jobs or self._unsaved

    def idle_seconds(self) -> float | None:
        """None if stopping it would end a command or a job."""
        return None if self.is_busy() or self._private else time.monotonic() - self._last_active

    def stop_if_idle(self) -> bool:
        with self._lock:
            if self.stopping.is_set():
                raise NotStarted
            if self.idle_seconds() is not None:
                self.stopping.set()
            return self.stopping.is_set()

    def _is_quiet(self) -> bool:
        return not self._writers()

    def _capture(self, author: Callable[[Captured], Author]) -> Captured:
        self._unsaved = True
        try:
            self.container.hand_over()
            with file_errors():
                captured = self._mirror.capture(author, self._writers())
        except DeskhandError as error:
            if error.code in _OVER_LIMIT:
                self._drop_work(f"of a limit. {error.message}")
            raise
        self._unsaved = False
        return captured

    def _drop_work(self, cause: str) -> None:
        """Beside a running command nothing can be dropped: the files are that command's too."""
        if not self.container.is_healthy() or self.container.spec.throwaway:
            self._may_commit = False
            self.stopping.set()
        elif not self._running:
            may_commit, self._may_commit = self._may_commit, False
            try:
                self.container.hand_over()
                with file_errors():
                    self._mirror.roll_back()
            except DeskhandError:
                self.stopping.set()
                raise
            self._may_commit, self._unsaved = may_commit, False
            if self._has_jobs:
                reason = "Uncommitted work was dropped, with any by background jobs, because "
                self._notices = [{"path": paths.absolute(b""), "reason": reason + cause}]

    def _capture_background(self) -> None:
        if not self._may_commit or not (self._has_jobs or self._unsaved):
            return
        origins = sorted(set(self._executions.values()))[:_LISTED]
        if self._has_jobs:  # Asked before the scan, so that a job's last write is in it.
            self._keep_origins(self.jobs())
        try:
            captured = self._capture(
                lambda seen: Author(
                    BACKGROUND,
                    "container.background",
                    detail={"changes": seen.changes, "jobs_of": origins},
                )
            )
        except DeskhandError as error:
            log.warning("Background work was not committed: %s", error)
            if error.code in _OVER_LIMIT:
                reason = f"What background jobs wrote was dropped. {error.message}"
                self._notices = [{"path": paths.absolute(error.path or b""), "reason": reason}]
        else:
            self._notices = (self._notices + captured.skipped)[:_LISTED]

    def _keep_origins(self, jobs: list[dict[str, Any]]) -> None:
        self._has_jobs = bool(jobs)
        living = {job["execution"] for job in jobs}
        self._executions = {n: name for n, name in self._executions.items() if name in living}

    def _push(self) -> None:
        if self._mirror.is_behind():
            self.container.hand_over()
            with file_errors():
                clean = not self._running and not self._unsaved
                self._mirror.push(clean=clean, quiet=self._is_quiet())

    def jobs(self) -> list[dict[str, Any]]:
        try:
            return [
                {
                    "pid": int(pid),
                    "ppid": int(parent),
                    "command": str(line)[:500],
                    "execution": self._executions.get(number),
                }
                for pid, parent, number, line in self.container.link.ask({"op": "jobs"})["jobs"]
            ]
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            self.container.link.close()
            raise DeskhandError("EUNAVAILABLE", "The container does not answer.") from error

    def kill_job(self, pid: int) -> None:
        request = {"op": "kill_job", "pid": pid, "signal": signal.SIGTERM, "grace": GRACE_SECONDS}
        if self.container.link.ask(request).get("error"):
            raise DeskhandError("ENOENT", f"There is no background job {pid}.")

    def _owners(self, job: dict[str, Any]) -> set[str]:
        """A job that has shed its mark may be anyone's."""
        actor = self._actors.get(job["execution"])
        return {actor} if actor else set(self._actors.values())

    def job_owners(self) -> list[str]:
        jobs = self.jobs() if self._has_jobs else []
        return sorted({actor for job in jobs for actor in self._owners(job)})

    def kill_jobs_of(self, actor: str) -> int:
        doomed = [job["pid"] for job in self.jobs() if actor in self._owners(job)]
        for pid in doomed:
            request = {"op": "kill_job", "pid": pid, "signal": signal.SIGKILL, "grace": 0}
            self.container.link.ask(request)
        return len(doomed)

    def sync(self, actor: str) -> dict[str, Any]:
        with self._lock:
            if self.stopping.is_set() or not self._may_commit:
                raise NotStarted
            if self._is_reserved():
                raise DeskhandError("EBUSY", "A command is running whose changes may be held back.")
            running = [command.execution for command in self._running]
            self._mirror.distrust()
            captured = self._capture(
                lambda seen: Author(
                    actor, "container.sync", detail={"changes": seen.changes, "during": running}
                )
            )
            for command in self._running:
                _overlap(command, "sync")
            self._push()
            return captured.as_json()

    def tick(self) -> None:
        now = time.monotonic()
        if not self.container.is_healthy():
            self.stopping.set()
            return
        is_active = not self._is_quiet() or self._unsaved or bool(self._private)
        if is_active or self._last_command > self._disk_check.last_started:
            self._disk_check.run_if_due()
        if is_active:
            self._background_sync.run_if_due()
            self._last_active = time.monotonic()
        with self._lock:
            if not self._commands() and self._has_idled(now):
                self.stopping.set()

    def _has_idled(self, now: float) -> bool:
        if self._has_jobs or self._unsaved:
            return now - self._last_command > self._options.job_seconds
        throwaway = self.container.spec.throwaway
        limit = _THROWAWAY_IDLE_SECONDS if throwaway else self._options.idle_seconds
        return now - self._last_active > limit

    def _check_disk(self) -> None:
        if not self.container.is_over_disk_limit():
            return
        message = (
            f"The container was stopped at its limit of {self._options.disk_bytes} bytes of disk "
            "(DESKHAND_CONTAINER_DISK_BYTES)."
        )
        log.warning("%s: %s", self.container.spec.folder.name, message)
        with self._lock:
            self.stopping.set()
            for command in self._commands():
                command.error = DeskhandError("ENOSPC", message)
                command.end("failed", signal.SIGKILL)

    def _sync_background(self) -> None:
        with self._lock:
            if not self._running:
                self._capture_background()
                self._push()

    def stop(self) -> None:
        """Running commands are cancelled, jobs get a SIGTERM, and what they wrote is committed."""
        with self._lock:
            self.stopping.set()
            for command in self._commands():
                command.end("cancelled")
            self._lock.wait_for(lambda: not self._commands())
            self._unsaved = True  # Whatever the agent has said of jobs.
            with suppress(DeskhandError):
                if self._has_jobs:
                    request = {"op": "kill_all", "signal": signal.SIGTERM, "grace": GRACE_SECONDS}
                    self.container.link.ask(request)
                self.container.hand_over()
            self.container.link.close()
            self.container.halt()
            self._has_jobs = False
            self._capture_background()


def _overlap(command: Command, other: str) -> None:
    if other not in command.overlapped_with and len(command.overlapped_with) < _LISTED:
        command.overlapped_with.append(other)
