"""Decides when a container's commands run, when changes go in and out, and when it stops."""

import logging
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from computerd.capture import Capturer
from computerd.command import GRACE_SECONDS, Command
from computerd.connections import Connections
from computerd.container import Container
from computerd.files.pending import JOBS
from computerd.files.syncer import Captured, file_errors
from computerd.jobs import Jobs
from computerd.kernel import Cell, Kernels
from computerd.private_overlay import PrivateOverlay
from computerd.sessions import Sessions
from primitives.errors import DeskhandError
from workspaces.store import Store
from workspaces.store.diff import Change, changed_paths
from workspaces.store.in_use import FilesInUse, Writer

log = logging.getLogger(__name__)

_THROWAWAY_IDLE_SECONDS = 30
_PUSH_SECONDS = 0.1
_WAIT_SECONDS = 2
_CATCH_UP_SECONDS = 30
_SHORTEST_PAUSE = 2
_PAUSE_FACTOR = 5


class NotStarted(Exception):
    """The container was on its way down. The command did not run, and may be sent again."""


class _PeriodicTask:
    """The task never takes more than a small share of the time, however slow it gets."""

    def __init__(self, work: Callable[[], None]) -> None:
        self._work = work
        self.last_started = time.monotonic()
        self._due = self.last_started + _SHORTEST_PAUSE

    def run_if_due(self) -> None:
        if time.monotonic() < self._due:
            return
        self.last_started = time.monotonic()
        try:
            self._work()
        except DeskhandError as error:
            log.warning("%s", error)
        now = time.monotonic()
        self._due = now + max(_PAUSE_FACTOR * (now - self.last_started), _SHORTEST_PAUSE)


class Coordinator:
    def __init__(self, container: Container) -> None:
        self.container = container
        self.stopping = threading.Event()
        self._options = container.spec.options
        self._syncer = container.syncer
        self._lock = threading.Condition()  # It guards the syncer, the store and all below.
        self._running: list[Command] = []
        self._private: list[Command] = []  # Each has a /workspace of its own.
        self.jobs = Jobs(container.agent)
        self.kernels = Kernels(container)
        self.connections = Connections(container, self._note_use, self.catch_up)
        self._second_store = Store(container.store.db.path)  # It is read without the lock.
        self._second_store_lock = threading.Lock()
        self._sessions = Sessions()
        self._capturer = Capturer(container, self.jobs, self._running)
        self._sole_owner: tuple[str, str] | None = None  # It owns every process, jobs too.
        self._may_commit = self._is_unused = not container.spec.throwaway
        self._last_command = self._last_active = time.monotonic()
        self._disk_check = _PeriodicTask(self._check_disk)
        self._background_sync = _PeriodicTask(self._sync_background)
        threading.Thread(target=self._keep_pushing, daemon=True).start()

    def run(self, command: Command) -> dict[str, Any]:
        container = self.container
        is_private = command.may_be_held and container.can_overlay and not container.spec.throwaway
        with self._lock:
            while self._must_wait(command):
                if not command.is_still_wanted():
                    return command.result()
                self._lock.wait(0.05)
            self._admit(command)
            self._enter(command, is_private)
        if is_private:
            return self._run_privately(command)
        try:
            command.run()
        except BaseException:
            self._may_commit = False
            self.stopping.set()
            raise
        finally:
            with self._lock:
                try:
                    result = self._finish(command)
                finally:
                    self._expect()
        return result

    def _must_wait(self, command: Command) -> bool:
        is_queued = isinstance(command, Cell) and self.kernels.is_taken(command.asked.session)
        return is_queued or (not command.may_be_held and self._is_exclusive())

    def _enter(self, command: Command, is_private: bool) -> None:
        if isinstance(command, Cell):
            self.kernels.take(command)
            self.jobs.lend_to_cell(command.number, command.kernel.pid)
        command.join(self._sessions)
        if self._is_unused and command.asked.source:  # An empty one only starts the container.
            self._is_unused = False
            command.fresh.append("container")
        command.is_alone = not self._commands() and not self.jobs.exist
        for other in self._commands():
            other.is_alone = False
        if command.is_continuous:
            self.jobs.continuous.append(command)
        elif is_private:
            self._private.append(command)
        else:
            for other in self._running:
                other.overlap(command.execution)
                command.overlap(other.execution)
            self._running.append(command)
        self._sole_owner = (command.actor, command.execution) if command.is_alone else None
        self._tell_proxy_listener()
        self._expect()
        self._lock.notify_all()

    def _commands(self) -> list[Command]:
        return self._running + self._private + self.jobs.continuous

    def execution_of(self, mark: int | None) -> str | None:
        running = (command.execution for command in self._commands() if command.number == mark)
        return next(running, None) or self.jobs.execution_of(mark)

    def list_jobs(self) -> list[dict[str, Any]]:
        kernels = self.kernels.names()
        return [
            job
            | {
                "command": kernels.get(job["pid"], job["command"]),
                "is_kernel": job["pid"] in kernels,
            }
            for job in self.jobs.listed()
        ]

    def _is_exclusive(self) -> bool:
        """Says whether a command that may be held back is running in the shared /workspace."""
        return any(command.may_be_held for command in self._running)

    def _admit(self, command: Command) -> None:
        spec = self.container.spec
        wanted, had = (
            (command.asked.is_direct, command.asked.local_paths),
            (spec.is_direct, spec.limits.local_paths),
        )
        if self.stopping.is_set() or not self.container.is_healthy() or wanted != had:
            self.stopping.set()
            raise NotStarted
        store = self.container.store
        store.limits = replace(store.limits, reserved_bytes=command.asked.reserved_bytes)
        if command.may_be_held:
            self.require_can_hold_back()
        self._prepare()
        if command.may_be_held and self._capturer.needs_retry and not self.container.can_overlay:
            raise DeskhandError("EBUSY", "The container has work that could not be committed.")

    def require_can_hold_back(self) -> None:
        if not self.container.can_overlay and (
            self._running or (self.jobs.exist and self.jobs.listed())
        ):
            message = (
                "In copy mode, or before Linux 5.2, on_success and never need a container with "
                "no other command and no background job."
            )
            raise DeskhandError("EBUSY", message)

    def _note_use(self) -> None:
        self._last_command = self._last_active = time.monotonic()

    def _leave(self, command: Command) -> None:
        if command.is_continuous:
            self.jobs.note_end(command)
        else:
            (self._running if command in self._running else self._private).remove(command)
        if isinstance(command, Cell):
            command.kernel.is_taken = False
        self._note_use()
        self._tell_proxy_listener()
        self._lock.notify_all()

    def _run_privately(self, command: Command) -> dict[str, Any]:
        captured = Captured()
        try:
            with PrivateOverlay(self.container, self._syncer.tracker.local) as overlay:
                command.run(overlay.root)
                if command.never_started:
                    raise NotStarted
                try:
                    captured = self._finish_privately(command, overlay)
                except DeskhandError as error:
                    command.error = error
        finally:
            with self._lock:
                self._leave(command)
        return command.result() | captured.as_json()

    def _finish_privately(self, command: Command, overlay: PrivateOverlay) -> Captured:
        captured = overlay.finish(command, self._before_private_commit)
        if overlay.syncer.tracker.local and command.status != "lost" and not command.is_to_be_held:
            with overlay.copying_new_local_paths(), self._lock, suppress(DeskhandError, NotStarted):
                self._prepare()
            shared = self._syncer.tracker
            shared.local = shared.local | overlay.syncer.tracker.local
        return captured

    def _before_private_commit(self, changes: list[Change]) -> None:
        """A private command's commit is a change from outside to the shared /workspace."""
        if not all(change.new for change in changes):
            FilesInUse(self.being_written(False)).require_undeleted(changes)
        self.commit_work_at(changed_paths(changes))

    def _tell_proxy_listener(self) -> None:
        if proxy_listener := self.container.proxy_listener:
            commands, may_write = self._commands(), not self.container.spec.throwaway
            is_dry_run = any(command.is_dry_run for command in commands)
            files = [command.asked.denial_file for command in commands]
            proxy_listener.expect(self._sole_owner, files, may_write, is_dry_run)

    def _expect(self) -> None:
        with suppress(DeskhandError):  # The container has gone, which its commands find out.
            self._capturer.expect(self._private)

    def _prepare(self) -> None:
        """Commits earlier work apart from what follows, and then pushes outside changes."""
        try:
            if self._may_commit:
                self._capturer.before_command()
            self._capturer.push(clean=not self.is_busy())
        except DeskhandError as error:
            if not self.container.is_healthy():
                self.stopping.set()
                raise NotStarted from error
            raise
        self._syncer.tracker.wait_for_tick()

    def _finish(self, command: Command) -> dict[str, Any]:
        if not command.is_continuous:
            self._leave(command)
            return self._conclude(command)
        try:  # Its last revision needs to know whose work it is.
            return self._conclude(command)
        finally:
            self._leave(command)

    def _conclude(self, command: Command) -> dict[str, Any]:
        if not self.container.is_healthy():
            self.stopping.set()
            if command.never_started:
                raise NotStarted
            if not self.container.volume.is_served():
                command.status = "lost"
        captured = Captured()
        try:
            with suppress(DeskhandError):
                self.jobs.adopt(command, command.kernel.pid if isinstance(command, Cell) else None)
            if command.is_continuous:
                if self._may_commit and self.container.is_healthy():
                    self._capturer.capture(None, may_defer=False)
            elif command.status == "lost":
                self._drop_work(command)
            elif command.may_be_held and (command.is_to_be_held or self.container.spec.throwaway):
                captured = self._hold(command)
            elif self._may_commit:
                captured = self._capturer.capture(command)
            elif self.container.spec.throwaway:
                self.stopping.set()
                self.container.chown_to_host()
                with file_errors():
                    captured = self._syncer.measure()
            else:
                command.status = "lost"
        except DeskhandError as error:
            command.error = error
        if command.status != "lost":  # Nobody is left to read a lost command's result.
            captured.skipped += self._capturer.notices
            self._capturer.notices = []
        return command.result() | captured.as_json()

    def _hold(self, command: Command) -> Captured:
        try:
            self.container.chown_to_host()
            with file_errors():
                return self._syncer.hold(command.author(Captured()), command.asked.hold_seconds)
        finally:
            self._drop_work(command)

    def is_busy(self) -> bool:
        return bool(self._running) or self.jobs.exist or self._capturer.needs_retry

    def idle_seconds(self) -> float | None:
        """Returns None if stopping the container would end a command, a job or a connection."""
        is_used = self.is_busy() or self._private or self.connections
        return None if is_used else time.monotonic() - self._last_active

    def stop_if_idle(self) -> bool:
        with self._lock:
            if self.stopping.is_set():
                raise NotStarted
            if self.idle_seconds() is not None:
                self.stopping.set()
            return self.stopping.is_set()

    def _drop_work(self, command: Command) -> None:
        """If the work cannot be dropped, the container stops and commits nothing more."""
        may_commit, self._may_commit = self._may_commit, False
        try:
            if may_commit and self.container.is_healthy():
                self._capturer.drop_command(command)
                self._may_commit = True
        finally:
            if not self._may_commit:
                self.stopping.set()

    def sync(self, actor: str) -> dict[str, Any]:
        with self._lock:
            if self.stopping.is_set() or not self._may_commit:
                raise NotStarted
            if self._is_exclusive():
                raise DeskhandError("EBUSY", "A command is running whose changes may be held back.")
            captured = self._capturer.sync(actor)
            self._expect()
            self._capturer.push(clean=not self.is_busy())
            return captured.as_json()

    def _has_work_to_commit(self) -> bool:
        return self.is_busy() and self._may_commit and self._can_push()

    def commit_work_at(self, targets: list[bytes]) -> None:
        """A change from outside calls this first. It does not wait for a long capture."""
        if self._has_work_to_commit() and self._lock.acquire(timeout=_WAIT_SECONDS):
            try:
                if self._has_work_to_commit() and self._capturer.capture_work_at(targets):
                    self._expect()
            finally:
                self._lock.release()

    def being_written(self, thorough: bool) -> list[Writer]:
        """With `thorough`, the jobs' work is committed first, so that the caller sees it.
        Otherwise it waits for no capture."""
        if not self._has_work_to_commit():
            return []
        closed = []
        if thorough:
            with self._lock:
                if self._has_work_to_commit():
                    self._capturer.capture_jobs()
                    self._expect()
                    closed = self._capturer.running_work()
        closed += [(path, frozenset({JOBS})) for path in self.jobs.busy_paths()]
        return list(self.jobs.name_writers(self.container.open_files(), closed, self._running))

    def _keep_pushing(self) -> None:
        """Outside changes reach running processes at once. Otherwise the next command gets them."""
        try:
            while not self.stopping.wait(_PUSH_SECONDS):
                with self._lock:
                    self._lock.wait_for(lambda: self._running or self.jobs.exist)
                    self._push_if_head_moved()
        finally:  # After a bug, a container that stays behind would give wrong answers.
            self.stopping.set()

    def _push_if_head_moved(self) -> None:
        try:
            if self._can_push() and self._syncer.head_has_moved():
                self._capturer.push()
        except DeskhandError as error:
            log.warning("Outside changes were not pushed: %s", error)

    def catch_up(self) -> None:
        """Input or a request that follows a write must find that write in the container."""
        with self._second_store_lock:
            is_behind = self.is_busy() and self._can_push()
            is_behind = is_behind and self._syncer.head_has_moved(self._second_store)
        if is_behind and self._lock.acquire(timeout=_CATCH_UP_SECONDS):
            try:
                self._push_if_head_moved()
            finally:
                self._lock.release()

    def commit_jobs(self) -> None:
        with self._lock:
            if self._has_work_to_commit():
                self._capturer.capture_jobs_if_any_wrote()
                self._expect()

    def _can_push(self) -> bool:
        """A command that may be held back sees one revision, as it does in a private overlay."""
        return not self.stopping.is_set() and not self._is_exclusive()

    def tick(self) -> None:
        now = time.monotonic()
        if not self.container.is_healthy():
            self.stopping.set()
            return
        is_active = self.is_busy() or bool(self._private)
        if is_active or self._last_command > self._disk_check.last_started:
            self._disk_check.run_if_due()
        if is_active:
            self._background_sync.run_if_due()
            self._last_active = time.monotonic()
        with self._lock:
            if not self.is_busy():
                self.container.volume.stop_listening()
            is_awaited = any(not command.asked.is_background for command in self._commands())
            if not (is_awaited or self.connections) and self._has_idled(now):
                self.stopping.set()

    def _has_idled(self, now: float) -> bool:
        if self.jobs.exist or self._capturer.needs_retry:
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
        self.abort(DeskhandError("ENOSPC", message))

    def abort(self, error: DeskhandError) -> None:
        """Kills commands and jobs, and stops. It takes no lock, which a capture may hold long."""
        log.warning("%s: %s", self.container.spec.folder.name, error.message)
        self.stopping.set()
        for command in self._commands():
            command.error = error
            command.end("failed", signal.SIGKILL)
        with suppress(DeskhandError):
            self.container.agent.ask({"op": "kill_all", "signal": signal.SIGKILL, "grace": 0})

    def _sync_background(self) -> None:
        """Commits the jobs' work on a timer. A crash loses what they wrote since the last time."""
        with self._lock:
            if not self._can_push():
                return
            if self._may_commit and self.is_busy():
                self._capturer.capture_jobs_if_any_wrote()
                self._expect()
            self._capturer.push(clean=not self.is_busy())

    def stop(self) -> None:
        """Cancels running commands, sends jobs a SIGTERM, and commits what they wrote."""
        with self._lock:
            self.stopping.set()
            for command in self._commands():
                command.end("cancelled")
            self._lock.wait_for(lambda: not self._commands())
            with suppress(DeskhandError):
                if self.jobs.exist:
                    request = {"op": "kill_all", "signal": signal.SIGTERM, "grace": GRACE_SECONDS}
                    self.container.agent.ask(request)
                self.container.chown_to_host()
            self.container.agent.close()
            self.container.halt()
            self.jobs.forget()
            with self._second_store_lock:
                self._second_store.close()
            if self._may_commit:  # The agent may have hidden jobs, so this always scans.
                self._capturer.capture_jobs()
