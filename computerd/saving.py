"""Saves a container's system files: at quiet moments, on request and as it stops.

A save is one instant. It reads the changes while processes run, and looks again afterwards. If
more has changed by then, it gives up, or else pauses the processes and adds the rest.
"""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from pathlib import Path

from computerd.container import Container
from computerd.inside.system import DIRECTORY, STASH
from computerd.system import changes, helper, layers, local_paths, spool
from computerd.system.helper import Helper, Seen
from computerd.system.layers import Entry, Layer
from primitives import paths
from primitives.errors import DeskhandError
from workspaces.store import Store, Tree

log = logging.getLogger(__name__)

Pause = Callable[[], AbstractContextManager[None]]  # It stops every process but the helper's.

_QUIET_SECONDS = 3
# Jobs alone are looked at so often. If they have kept changing files for so long, they are paused.
_JOB_SECONDS = 30
_REST_FACTOR = 10  # A look is followed by a rest that is so many times as long.
_FOR_JOBS = _JOB_SECONDS, 5 * _REST_FACTOR
_MOST_WAITING = 8
_CLOCK_STEP_SECONDS = 0.02
_INSTALLING = "A Debian package is being installed."
_CUT_SHORT = "An install of Debian packages was cut short."


class Saver:
    def __init__(self, container: Container) -> None:
        self._container, self._system = container, container.spec.system
        self._spool = spool.Spool(Path(self._system.spool))
        self.is_kept = self._system.is_kept
        self.was_cut_short = False  # A process was killed, and no command has started since.
        self.dropped: list[str] = []  # These local paths were kept, and have no place now.
        self._lock = threading.Lock()
        self._saved: changes.Scan = {}
        self._count = 0
        self._was_unfinished = False
        self._had_jobs = False  # Processes may have run on after the last look.
        self._used = self._looked = self._tried = time.monotonic()
        self._took = 0.0
        self._restless_since = math.inf
        if self._system.stack:
            try:
                self._restore_local_paths()
            except DeskhandError as error:
                message = "The kept local paths could not be put back. Reset the container."
                raise DeskhandError("EUNAVAILABLE", message) from error
        if self._system.spool:
            self._spool.set_note(spool.IMAGE, container.image)

    def _restore_local_paths(self) -> None:
        container = self._container
        with helper.started(container.agent) as inside:
            kept, has_more = inside.stashed(list(container.spec.limits.local_paths))
            if not (kept or has_more):
                return
            with self._head() as tree:
                places = local_paths.places(tree, kept)
            inside.restore(places)
            container.chown_to_host()
            container.syncer.tracker.local = set(map(paths.raw, places.values()))
            self.dropped = [paths.absolute(paths.raw(path)) for path in kept.keys() - places.keys()]
            if has_more or any(places.get(path) != path for path in kept):
                # The next save then replaces all that is kept of them.
                self._saved = {STASH: Seen(Entry(STASH, DIRECTORY))}
            else:
                self._saved = changes.scan(inside, {}, kept)
        time.sleep(_CLOCK_STEP_SECONDS)

    @contextmanager
    def _head(self) -> Iterator[Tree]:
        """The container's own store belongs to other threads."""
        spec = self._container.spec
        with closing(Store(Path(spec.store_path), spec.limits)) as store:
            yield store.tree()

    def note_use(self) -> None:
        self._used = time.monotonic()

    def save_if_due(self, has_jobs: bool, pause: Pause) -> None:
        """Call it while no command runs."""
        now = time.monotonic()
        if self._may_have_changed or has_jobs:
            is_used = self._used > self._looked
            least, factor = (_QUIET_SECONDS, _REST_FACTOR) if is_used else _FOR_JOBS
            due = max(self._used + _QUIET_SECONDS, self._tried + max(least, factor * self._took))
            if self.is_kept and now > due and len(self._spool.waiting()) < _MOST_WAITING:
                self._try(pause if now > self._restless_since + _JOB_SECONDS else None, has_jobs)
                self._tried, self._took = time.monotonic(), time.monotonic() - now

    @property
    def _may_have_changed(self) -> bool:
        return self._used > self._looked or self._had_jobs

    def _try(self, pause: Pause | None, has_jobs: bool) -> None:
        try:
            self._save(pause)
            self._had_jobs = has_jobs
        except DeskhandError as error:
            self._restless_since = min(self._restless_since, time.monotonic())
            if error.code != "EBUSY":
                with suppress(OSError):  # The disk may be full.
                    self._spool.set_note(spool.TROUBLE, error.message)

    def save(self, pause: Pause) -> None:
        """Raises EBUSY during an install."""
        if self._system.spool:
            self._save(pause)

    def save_at_end(self, had_jobs: bool) -> None:
        """Call it once no process is left."""
        if not self._system.spool:
            return
        self.was_cut_short |= had_jobs
        trouble = ""
        try:
            if self.is_kept and (had_jobs or self._may_have_changed):
                self._save(nullcontext, is_still=True)
        except DeskhandError as error:
            log.warning("%s: The system files were not saved. %s", self._spool.folder.name, error)
            trouble = error.message
        with suppress(OSError):  # Without the note, the container counts as having died.
            self._spool.set_note(spool.END, trouble)

    def _save(self, pause: Pause | None, *, is_still: bool = False) -> None:
        with self._lock, helper.started(self._container.agent) as inside:
            began = time.monotonic()
            try:
                now = self._scan(inside, self._saved)
                if first := changes.between(self._saved, now):
                    now = self._write(inside, first, now, pause, is_still)
            finally:
                self._spool.clear_partial()
            self._saved, self._looked, self._restless_since = now, began, math.inf
            self._had_jobs = True
            self._spool.set_note(spool.TROUBLE, None)

    def _scan(self, inside: Helper, before: changes.Scan) -> changes.Scan:
        container = self._container
        local = {}
        if found := container.syncer.tracker.local:
            with self._head() as tree:
                local = local_paths.with_inodes(tree, found)
        return changes.scan(inside, changes.wanted(container.runtime.changes(), before), local)

    def _write(
        self,
        inside: Helper,
        first: list[Seen],
        seen: changes.Scan,
        pause: Pause | None,
        is_still: bool,
    ) -> changes.Scan:
        is_unfinished = self._require_whole_packages(inside)
        parts = [self._write_part(inside, "first", first)]
        seen |= {path: seen[path]._replace(stamp=-1) for path in inside.short & seen.keys()}
        if inside.short or (not is_still and changes.between(seen, self._scan(inside, seen))):
            if pause is None:
                raise DeskhandError("EBUSY", "They are still changing.")
            with pause():
                is_unfinished = self._require_whole_packages(inside)
                now = self._scan(inside, seen)
                parts.append(self._write_part(inside, "second", changes.between(seen, now)))
            if inside.short:
                raise DeskhandError("EIO", f"/{min(inside.short)[:200]} could not be read.")
            seen = now
            both = [Layer.in_file(*part) for part in parts]
            shown = layers.flatten([index for _, index in parts])
            parts = [self._spool.write("both", layers.merged(both, shown))]
        else:
            self._require_whole_packages(inside)
        self._container.volume.require_intact()
        self._spool.add(parts[0][0], self._count + 1)
        self._count, self._was_unfinished = self._count + 1, is_unfinished
        return seen

    def _write_part(
        self, inside: Helper, name: str, wanted: list[Seen]
    ) -> tuple[Path, list[Entry]]:
        distinct = {one.inode or one.entry.path: one.entry for one in wanted}
        most = self._container.spec.limits.workspace_bytes
        if layers.size_of(distinct.values()) > most:  # A sparse file can have any size.
            message = f"A workspace may hold at most {most} bytes (DESKHAND_MAX_WORKSPACE_BYTES)."
            raise DeskhandError("EDQUOT", message)
        time.sleep(_CLOCK_STEP_SECONDS)  # From here on, a write gives its file a later time.
        return self._spool.write(name, inside.members(wanted))

    def _require_whole_packages(self, inside: Helper) -> bool:
        """Returns whether a package is half installed. An install that has failed by itself, or
        that later commands have seen, is part of the machine and is saved with it."""
        is_running, is_unfinished = inside.packages()
        if is_running:
            raise DeskhandError("EBUSY", _INSTALLING)
        if is_unfinished and self.was_cut_short and not self._was_unfinished:
            raise DeskhandError("EBUSY", _CUT_SHORT)
        return is_unfinished
