"""Which runtime `auto` means. An engine can answer and still be of no use, as a snap cannot see the
server's mounts, so a runtime counts only once a trial container has worked on it."""

import json
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from computerd import trial
from computerd.runtimes import RUNTIMES, none_works
from computerd.spec import Options
from primitives.errors import DeskhandError
from workspaces.store import locks

log = logging.getLogger(__name__)

_RETRY_SECONDS = 30


def first_working(options: Options, attempt: Callable[[Options], trial.Trial]) -> Options:
    """Returns the options with a runtime's name in them. A runtime that they name is not tried."""
    if options.runtime != "auto":
        return options
    reasons, cure, no_image = {}, "", None
    for name, kind in RUNTIMES.items():
        runtime = kind(named := replace(options, runtime=name))
        try:
            if not (reason := runtime.why_unavailable()):
                runtime.check_image()
                reason = attempt(named).problem
        except DeskhandError as error:
            no_image = no_image or (error if error.code == "ENOIMAGE" else None)
            reasons[name], cure = error.message, trial.CURE
        else:
            if not reason:
                return named
            reasons[name], cure = reason, kind.cure()
    raise no_image or none_works(reasons, cure)


class Remembered:
    """A server's processes share one choice for each image, so that a workspace's containers do not
    change runtimes. It lasts until the server starts again. A failure is soon tried again."""

    def __init__(self, data_dir: Path) -> None:
        self._data_dir, self._file = data_dir, data_dir / "trial" / "choices.json"

    def forget(self) -> None:
        self._file.unlink(missing_ok=True)

    def choose(self, options: Options) -> Options:
        if options.runtime != "auto":
            return options
        if known := self._known(options):
            return known
        self._file.parent.mkdir(0o700, exist_ok=True)
        with locks.held(self._file.with_suffix(".lock")):
            return self._known(options) or self._settle(options)

    def _known(self, options: Options) -> Options | None:
        match self._read().get(options.image):
            case {"runtime": name}:
                return replace(options, runtime=name)
            case {"error": error, "until": until} if time.time() < until:
                raise DeskhandError(*error)
        return None

    def _settle(self, options: Options) -> Options:
        tried = []

        def attempt(named: Options) -> trial.Trial:
            tried.append(named.runtime)
            return trial.run(named, self._data_dir)

        try:
            chosen = first_working(options, attempt)
        except DeskhandError as error:
            if tried:  # Whatever else is wrong costs little to find again.
                until = time.time() + _RETRY_SECONDS
                self._keep(options, error=[error.code, error.message], until=until)
            raise
        if tried[0] != chosen.runtime:
            message = "A trial failed on %s, so containers run on %s. `deskhand doctor` says why."
            log.warning(message, tried[0], chosen.runtime)
        self._keep(options, runtime=chosen.runtime)
        return chosen

    def _read(self) -> dict[str, Any]:
        with suppress(FileNotFoundError, ValueError):  # A reader without the lock may see a part.
            return dict(json.loads(self._file.read_bytes()))
        return {}

    def _keep(self, options: Options, **result: object) -> None:
        self._file.write_text(json.dumps(self._read() | {options.image: result}))
