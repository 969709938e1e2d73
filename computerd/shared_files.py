"""The files that a container's commands share, and the work on them that no command sets off:
pushing outside changes, committing jobs' work, and saving the system files."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from computerd.capture import Capturer
from computerd.command import Command
from computerd.container import Container
from computerd.files.pending import JOBS
from computerd.jobs import Jobs
from computerd.saving import Saver
from primitives.errors import DeskhandError
from workspaces.store import Store
from workspaces.store.diff import Change, changed_paths
from workspaces.store.in_use import FilesInUse, Writer

log = logging.getLogger(__name__)

_PUSH_SECONDS = 0.1
_SAVE_SECONDS = 0.5
_WAIT_SECONDS = 2
_CATCH_UP_SECONDS = 30
_LISTED = 100
_DROPPED = "This local path is lost: its directory was removed, or moved where it is not local."


class NotStarted(Exception):
    """The container was on its way down. The command did not run, and may be sent again."""


class SharedFiles:
    def __init__(self, container: Container) -> None:
        self.container = container
        self.stopping = threading.Event()
        self.lock = threading.Condition()  # It guards the syncer, the store and all below.
        self.running: list[Command] = []
        self.private: list[Command] = []  # Each has a /workspace of its own.
        self.jobs = Jobs(container.agent)
        self.capturer = Capturer(container, self.jobs, self.running)
        self.may_commit = not container.spec.throwaway
        self.saver = Saver(container)
        self.capturer.notices += [
            {"path": path, "reason": _DROPPED} for path in self.saver.dropped[:_LISTED]
        ]
        self._second_store: Store | None = None  # It is read without the lock.
        self._second_store_lock = threading.Lock()
        for loop in (self._keep_pushing, self._keep_saving):
            threading.Thread(target=loop, daemon=True).start()

    def close(self) -> None:
        with self._second_store_lock:
            if self._second_store:
                self._second_store.close()

    def is_exclusive(self) -> bool:
        """Says whether a command that may be held back is running in the shared /workspace."""
        return any(command.may_be_held for command in self.running)

    def expect(self) -> None:
        with suppress(DeskhandError):  # The container has gone, which its commands find out.
            self.capturer.expect(self.private)

    def is_busy(self) -> bool:
        return bool(self.running) or self.jobs.exist or self.capturer.needs_retry

    def sync(self, actor: str) -> dict[str, Any]:
        with self.lock:
            if self.stopping.is_set() or not self.may_commit:
                raise NotStarted
            if self.is_exclusive():
                raise DeskhandError("EBUSY", "A command is running whose changes may be held back.")
            captured = self.capturer.sync(actor)
            self.expect()
            self.capturer.push(clean=not self.is_busy())
            return captured.as_json()

    def _has_work_to_commit(self) -> bool:
        return self.is_busy() and self.may_commit and self._can_push()

    def commit_work_at(self, targets: list[bytes]) -> None:
        """A change from outside calls this first. It does not wait for a long capture."""
        if self._has_work_to_commit() and self.lock.acquire(timeout=_WAIT_SECONDS):
            try:
                if self._has_work_to_commit() and self.capturer.capture_work_at(targets):
                    self.expect()
            finally:
                self.lock.release()

    def being_written(self, thorough: bool) -> list[Writer]:
        """With `thorough`, the jobs' work is committed first, so that the caller sees it.
        Otherwise it waits for no capture."""
        if not self._has_work_to_commit():
            return []
        closed = []
        if thorough:
            with self.lock:
                if self._has_work_to_commit():
                    self.capturer.capture_jobs()
                    self.expect()
                    closed = self.capturer.running_work()
        closed += [(path, frozenset({JOBS})) for path in self.jobs.busy_paths()]
        return list(self.jobs.name_writers(self.container.open_files(), closed, self.running))

    def before_private_commit(self, changes: list[Change]) -> None:
        """A private command's commit is a change from outside to the shared /workspace."""
        if not all(change.new for change in changes):
            FilesInUse(self.being_written(False)).require_undeleted(changes)
        self.commit_work_at(changed_paths(changes))

    def _keep_pushing(self) -> None:
        """Outside changes reach running processes at once. Otherwise the next command gets them."""
        try:
            while not self.stopping.wait(_PUSH_SECONDS):
                with self.lock:
                    self.lock.wait_for(lambda: self.running or self.jobs.exist)
                    self._push_if_head_moved()
        finally:  # After a bug, a container that stays behind would give wrong answers.
            self.stopping.set()

    def _push_if_head_moved(self) -> None:
        try:
            if self._can_push() and self.container.syncer.head_has_moved():
                self.capturer.push()
        except DeskhandError as error:
            log.warning("Outside changes were not pushed: %s", error)

    def catch_up(self, *, even_if_idle: bool = False) -> None:
        """Input or a request that follows a write must find that write in the container."""
        with self._second_store_lock:
            if not ((even_if_idle or self.is_busy()) and self._can_push()):
                return
            self._second_store = self._second_store or Store(self.container.store.db.path)
            is_behind = self.container.syncer.head_has_moved(self._second_store)
        if is_behind and self.lock.acquire(timeout=_CATCH_UP_SECONDS):
            try:
                self._push_if_head_moved()
            finally:
                self.lock.release()

    def commit_jobs(self) -> None:
        with self.lock:
            if self._has_work_to_commit():
                self.capturer.capture_jobs_if_any_wrote()
                self.expect()

    def _can_push(self) -> bool:
        """A command that may be held back sees one revision, as it does in a private overlay."""
        return not self.stopping.is_set() and not self.is_exclusive()

    def commit_on_timer(self) -> None:
        """Commits the jobs' work on a timer. A crash loses what they wrote since the last time."""
        with self.lock:
            if not self._can_push():
                return
            if self.may_commit and self.is_busy():
                self.capturer.capture_jobs_if_any_wrote()
                self.expect()
            self.capturer.push(clean=not self.is_busy())

    def _keep_saving(self) -> None:
        while not self.stopping.wait(_SAVE_SECONDS):
            if not self.running and not self.private:
                self.saver.save_if_due(self.jobs.exist, self._paused_between_commands)

    @contextmanager
    def _paused_between_commands(self) -> Iterator[None]:
        with self.lock:
            if self.running or self.private:
                raise DeskhandError("EBUSY", "A command has started.")
            with self._paused():
                yield

    @contextmanager
    def _paused(self) -> Iterator[None]:
        with self.lock, self.container.signalled_to_pause():
            yield

    def save_system(self) -> None:
        if self.stopping.is_set():
            raise NotStarted
        self.saver.save(self._paused)
