"""Which runtime `auto` means. An engine can answer and still be of no use, as a snap cannot see the
server's mounts, so a runtime counts only once a trial container has worked on it."""

import json
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from computerd import trial
from computerd.runtimes import RUNTIMES, none_works
from computerd.spec import Options
from primitives.errors import DeskhandError
from workspaces.store import locks

log = logging.getLogger(__name__)

_RETRY_SECONDS = 30

Try = Callable[[Options], str]  # It returns what is wrong, or nothing.


def problem_of(options: Options, data_dir: Path) -> str:
    try:
        return trial.run(options, data_dir).problem
    except DeskhandError as error:
        return error.message


def first_working(options: Options, attempt: Try) -> Options:
    """Returns the options with a runtime's name in them. A runtime that they name is not tried."""
    if options.runtime != "auto":
        return options
    reasons, no_image = {}, None
    for name, kind in RUNTIMES.items():
        runtime = kind(named := replace(options, runtime=name))
        try:
            if not (reason := runtime.why_unavailable()):
                runtime.check_image()
                reason = attempt(named)
        except DeskhandError as error:
            reason, no_image = error.message, no_image or (error.code == "ENOIMAGE" and error)
        if not reason:
            return named
        reasons[name] = reason
    raise no_image or none_works(reasons)


class Remembered:
    """All of a server's processes share the trials' results, so they agree on the runtime. Results
    last until the server starts again, unless no runtime works."""

    def __init__(self, data_dir: Path) -> None:
        self._data_dir, self._file = data_dir, data_dir / "trial" / "results.json"

    def forget(self) -> None:
        self._file.unlink(missing_ok=True)

    def choose(self, options: Options) -> Options:
        try:
            return first_working(options, self._attempt)
        except DeskhandError:
            with suppress(FileNotFoundError):
                if self._file.stat().st_mtime < time.time() - _RETRY_SECONDS:
                    self._write({key: one for key, one in self._read().items() if not one})
            raise

    def _read(self) -> dict[str, str]:
        with suppress(FileNotFoundError, ValueError):
            return dict(json.loads(self._file.read_bytes()))
        return {}

    def _write(self, results: dict[str, str]) -> None:
        self._file.write_text(json.dumps(results))

    def _attempt(self, options: Options) -> str:
        key = f"{options.runtime} {options.image}"
        if (known := self._read().get(key)) is not None:
            return known
        self._file.parent.mkdir(0o700, exist_ok=True)
        with locks.held(self._file.with_suffix(".lock")):
            if key not in (results := self._read()):
                results[key] = problem_of(options, self._data_dir)
                self._write(results)
                if results[key]:
                    log.warning("Containers will not run on %s: %s", options.runtime, results[key])
            return results[key]
