"""Decides when a container's commands run, what becomes of their work, and when it stops."""

import logging
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from computerd.command import GRACE_SECONDS, Command
from computerd.connections import Connections
from computerd.container import Container
from computerd.files.syncer import Captured, file_errors
from computerd.kernel import Cell, Kernels
from computerd.private_overlay import PrivateOverlay
from computerd.sessions import Sessions
from computerd.shared_files import NotStarted, SharedFiles
from primitives.errors import DeskhandError

log = logging.getLogger(__name__)

_THROWAWAY_IDLE_SECONDS = 30
_SHORTEST_PAUSE = 2
_PAUSE_FACTOR = 5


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
        self.shared = SharedFiles(container)
        self.stopping, self.jobs = self.shared.stopping, self.shared.jobs
        self._options = container.spec.options
        self._syncer = container.syncer
        self.kernels = Kernels(container)
        self.connections = Connections(container, self._note_use, self.shared.catch_up)
        self._sessions = Sessions()
        self._sole_owner: tuple[str, str] | None = None  # It owns every process, jobs too.
        self._is_unused = not container.spec.throwaway
        self._last_command = self._last_active = time.monotonic()
        self._disk_check = _PeriodicTask(self._check_disk)
        self._background_sync = _PeriodicTask(self.shared.commit_on_timer)

    def run(self, command: Command) -> dict[str, Any]:
        container = self.container
        is_private = command.may_be_held and container.can_overlay and not container.spec.throwaway
        with self.shared.lock:
            while self._must_wait(command):
                if not command.is_still_wanted():
                    return command.result()
                self.shared.lock.wait(0.05)
            self._admit(command)
            self._enter(command, is_private)
        if is_private:
            return self._run_privately(command)
        try:
            command.run()
        except BaseException:
            self.shared.may_commit = False
            self.stopping.set()
            raise
        finally:
            with self.shared.lock:
                try:
                    result = self._finish(command)
                finally:
                    self.shared.expect()
        return result

    def _must_wait(self, command: Command) -> bool:
        is_queued = isinstance(command, Cell) and self.kernels.is_taken(command.asked.session)
        return is_queued or (not command.may_be_held and self.shared.is_exclusive())

    def _enter(self, command: Command, is_private: bool) -> None:
        if isinstance(command, Cell):
            self.kernels.take(command)
            self.jobs.lend_to_cell(command.number, command.kernel.pid)
        command.join(self._sessions)
        self.shared.saver.was_cut_short = False
        if self._is_unused and command.asked.source:  # An empty one only starts the container.
            self._is_unused = False
            command.fresh.append("container")
        command.is_alone = not self._commands() and not self.jobs.exist
        for other in self._commands():
            other.is_alone = False
        if command.is_continuous:
            self.jobs.continuous.append(command)
        elif is_private:
            self.shared.private.append(command)
        else:
            for other in self.shared.running:
                other.overlap(command.execution)
                command.overlap(other.execution)
            self.shared.running.append(command)
        self._sole_owner = (command.actor, command.execution) if command.is_alone else None
        self._tell_proxy_listener()
        self.shared.expect()
        self.shared.lock.notify_all()

    def _commands(self) -> list[Command]:
        return self.shared.running + self.shared.private + self.jobs.continuous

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
            self.require_room_to_hold_back()
        self._prepare()
        if (
            command.may_be_held
            and self.shared.capturer.needs_retry
            and not self.container.can_overlay
        ):
            raise DeskhandError("EBUSY", "The container has work that could not be committed.")

    def require_room_to_hold_back(self) -> None:
        if not self.container.can_overlay and (
            self.shared.running or (self.jobs.exist and self.jobs.listed())
        ):
            message = (
                "In copy mode, or before Linux 5.2, on_success and never need a container with "
                "no other command and no background job."
            )
            raise DeskhandError("EBUSY", message)

    def _note_use(self) -> None:
        self._last_command = self._last_active = time.monotonic()
        self.shared.saver.note_use()

    def _leave(self, command: Command) -> None:
        if command.is_continuous:
            self.jobs.note_end(command)
        else:
            (self.shared.running if command in self.shared.running else self.shared.private).remove(
                command
            )
        if isinstance(command, Cell):
            command.kernel.is_taken = False
        self.shared.saver.was_cut_short |= command.status not in ("completed", "failed")
        self._note_use()
        self._tell_proxy_listener()
        self.shared.lock.notify_all()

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
            with self.shared.lock:
                self._leave(command)
        return command.result() | captured.as_json()

    def _finish_privately(self, command: Command, overlay: PrivateOverlay) -> Captured:
        captured = overlay.finish(command, self.shared.before_private_commit)
        if overlay.syncer.tracker.local and command.status != "lost" and not command.is_to_be_held:
            with (
                overlay.copying_new_local_paths(),
                self.shared.lock,
                suppress(DeskhandError, NotStarted),
            ):
                self._prepare()
            shared = self._syncer.tracker
            shared.local = shared.local | overlay.syncer.tracker.local
        return captured

    def _tell_proxy_listener(self) -> None:
        if proxy_listener := self.container.proxy_listener:
            commands, may_write = self._commands(), not self.container.spec.throwaway
            is_dry_run = any(command.is_dry_run for command in commands)
            files = [command.asked.denial_file for command in commands]
            proxy_listener.expect(self._sole_owner, files, may_write, is_dry_run)

    def _prepare(self) -> None:
        """Commits earlier work apart from what follows, and then pushes outside changes."""
        try:
            if self.shared.may_commit:
                self.shared.capturer.before_command()
            self.shared.capturer.push(clean=not self.shared.is_busy())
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
                if self.shared.may_commit and self.container.is_healthy():
                    self.shared.capturer.capture(None, may_defer=False)
            elif command.status == "lost":
                self._drop_work(command)
            elif command.may_be_held and (command.is_to_be_held or self.container.spec.throwaway):
                captured = self._hold(command)
            elif self.shared.may_commit:
                captured = self.shared.capturer.capture(command)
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
            captured.skipped += self.shared.capturer.notices
            self.shared.capturer.notices = []
        return command.result() | captured.as_json()

    def _hold(self, command: Command) -> Captured:
        try:
            self.container.chown_to_host()
            with file_errors():
                return self._syncer.hold(command.author(Captured()), command.asked.hold_seconds)
        finally:
            self._drop_work(command)

    def idle_seconds(self) -> float | None:
        """Returns None if stopping the container would end a command, a job or a connection."""
        is_used = self.shared.is_busy() or self.shared.private or self.connections
        return None if is_used else time.monotonic() - self._last_active

    def stop_if_idle(self) -> bool:
        with self.shared.lock:
            if self.stopping.is_set():
                raise NotStarted
            if self.idle_seconds() is not None:
                self.stopping.set()
            return self.stopping.is_set()

    def _drop_work(self, command: Command) -> None:
        """If the work cannot be dropped, the container stops and commits nothing more."""
        may_commit, self.shared.may_commit = self.shared.may_commit, False
        try:
            if may_commit and self.container.is_healthy():
                self.shared.capturer.drop_command(command)
                self.shared.may_commit = True
        finally:
            if not self.shared.may_commit:
                self.stopping.set()

    def tick(self) -> None:
        now = time.monotonic()
        if not self.container.is_healthy():
            self.stopping.set()
            return
        is_active = self.shared.is_busy() or bool(self.shared.private)
        if is_active or self._last_command > self._disk_check.last_started:
            self._disk_check.run_if_due()
        if is_active:
            self.container.show_memory_in_use()
            self._background_sync.run_if_due()
            self._last_active = time.monotonic()
        with self.shared.lock:
            if not self.shared.is_busy():
                self.container.volume.stop_listening()
            is_awaited = any(not command.asked.is_background for command in self._commands())
            if not (is_awaited or self.connections) and self._has_idled(now):
                self.stopping.set()

    def _has_idled(self, now: float) -> bool:
        if self.jobs.exist or self.shared.capturer.needs_retry:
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

    def stop(self) -> None:
        """Cancels running commands, sends jobs a SIGTERM, and keeps what they wrote."""
        with self.shared.lock:
            self.stopping.set()
            for command in self._commands():
                command.end("cancelled")
            self.shared.lock.wait_for(lambda: not self._commands())
            had_jobs = self.jobs.exist
            with suppress(DeskhandError):
                if had_jobs:
                    request = {"op": "kill_all", "signal": signal.SIGTERM, "grace": GRACE_SECONDS}
                    self.container.agent.ask(request)
                self.container.chown_to_host()
            # A save may take long, and needs the local paths that this scan finds.
            if had_jobs and self.shared.may_commit and self.container.is_healthy():
                self.shared.capturer.capture_jobs()
        if self.container.is_healthy():
            self.shared.saver.save_at_end(had_jobs)
        with self.shared.lock:
            self.container.agent.close()
            self.container.halt()
            self.jobs.forget()
            self.shared.close()
            if self.shared.may_commit:  # The agent may have hidden jobs, so this always scans.
                self.shared.capturer.capture_jobs()
                if not self.shared.capturer.needs_retry:
                    self._syncer.keep_copy()
