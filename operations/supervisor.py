"""A child process of `serve`, which is started again when it dies."""

import logging
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass

from computerd.linux import die_with_parent

log = logging.getLogger(__name__)

_STOP_SECONDS = 60
_STEADY_SECONDS = 10  # A child that lived this long is started again at once.


def find_redis() -> str | None:
    return shutil.which("redis-server") or shutil.which("valkey-server")


@dataclass
class Child:
    name: str
    command: list[str]
    environment: dict[str, str]
    pass_fds: tuple[int, ...] = ()
    after_death: Callable[[], None] | None = None
    process: subprocess.Popen[bytes] | None = None
    _started: float = 0
    _pause: float = 0
    _due: float = 0

    def ensure_running(self) -> bool:
        """Starts it if need be, and says whether it had died. It must run in the main thread."""
        now = time.monotonic()
        if self.process is None and now >= self._due:
            self._started = now
            self.process = subprocess.Popen(
                self.command,
                env=os.environ | self.environment,
                stdin=subprocess.DEVNULL,
                pass_fds=self.pass_fds,
                # Its own group keeps Ctrl-C from it, so that `serve` decides the order of stopping.
                process_group=0,
                preexec_fn=die_with_parent,
            )
        if self.process is None or self.process.poll() is None:
            return False
        log.error("The %s process ended with status %s.", self.name, self.process.returncode)
        steady = now - self._started > _STEADY_SECONDS
        self._pause = 0 if steady else min(max(2 * self._pause, 0.25), 10)
        self.process, self._due = None, now + self._pause
        if self.after_death:
            self.after_death()
        return True

    def stop(self) -> None:
        if self.process is None:
            return
        self.process.send_signal(signal.SIGTERM)
        try:
            self.process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            log.error("The %s process did not stop, and is killed.", self.name)
            self.process.kill()
            self.process.wait()
        self.process = None
