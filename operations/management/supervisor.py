"""A child process of `serve`, which is started again when it dies.

Children are forked, so Python and Django are loaded once for all of them. That is safe only while
`serve` has no thread and no connection, so whatever needs the database is a child too.
"""

import logging
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.process import BaseProcess

from django.core.management.base import CommandError

from computerd.linux import die_with_parent, name_process
from operations.management.base import as_command_error

log = logging.getLogger(__name__)

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_STOP_SECONDS = 60
_STEADY_SECONDS = 10  # A child that lived this long is started again at once.


@dataclass
class Child:
    name: str
    work: Callable[[], object]
    private_fds: Sequence[int] = ()  # The child closes these.
    after_death: Callable[[], object] | None = None
    process: BaseProcess | None = None
    _started: float = 0
    _pause: float = 0
    _due: float = 0

    def start(self) -> BaseProcess:
        self._started = time.monotonic()
        self.process = multiprocessing.get_context("fork").Process(target=self._main)
        # A signal that came before the child had reset its handlers would be lost.
        signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        self.process.start()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        return self.process

    def _main(self) -> None:
        # Its own group keeps Ctrl-C from it, so that `serve` decides the order of stopping.
        os.setpgid(0, 0)
        die_with_parent()
        for number in STOP_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:  # nohup's choice stands.
                signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        for fd in self.private_fds:
            os.close(fd)
        name_process(self.name)
        try:
            with as_command_error():
                self.work()
        except CommandError as error:
            sys.exit(f"CommandError: {error}")
        except Exception:
            log.exception("The %s process failed.", self.name)
            sys.exit(1)

    def run(self) -> bool:
        """Runs it once, to its end, and says whether it succeeded."""
        (process := self.start()).join()
        return process.exitcode == 0

    def ensure_running(self) -> bool:
        """Starts it if need be, and says whether it had died."""
        now = time.monotonic()
        if self.process is None and now >= self._due:
            self.start()
        if self.process is None or self.process.is_alive():
            return False
        log.error("The %s process ended with status %s.", self.name, self.process.exitcode)
        steady = now - self._started > _STEADY_SECONDS
        self._pause = 0 if steady else min(max(2 * self._pause, 0.25), 10)
        self.process, self._due = None, now + self._pause
        if self.after_death:
            self.after_death()
        return True

    def interrupt(self) -> None:
        """Stops it together with the programs that it started."""
        if self.process and self.process.pid and self.process.is_alive():
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGTERM)
        self.stop()

    def stop(self) -> None:
        if self.process is None:
            return
        self.process.terminate()
        deadline = time.monotonic() + _STOP_SECONDS
        while self.process.is_alive() and time.monotonic() < deadline:
            time.sleep(0.01)  # `join` ignores its timeout once a child has called exec.
        if self.process.is_alive():
            log.error("The %s process did not stop, and is killed.", self.name)
            self.process.kill()
            self.process.join()
        self.process = None
