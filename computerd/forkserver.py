"""Forks each computerd, which spares it Python's start and lets them all share its memory.

The worker has threads and secrets, and this process has neither. It ends when the worker's end of
its standard input closes. Its children go on.
"""

import gc
import json
import logging
import os
import signal
import socket
import sys
from contextlib import suppress

from computerd import daemon, linux, spare
from computerd.runtimes import RUNTIMES
from computerd.spec import Options
from primitives import frames
from primitives.errors import DeskhandError
from telemetry import logs

log = logging.getLogger("computerd.forkserver")  # Its `__name__` is `__main__`.

_YOUNG_OBJECTS = 20_000  # With Python's 700, collections take a tenth of a large capture.


def main(options: Options) -> None:
    logs.set_up("computerd")
    control = socket.socket(fileno=os.dup(0))
    os.dup2(1, 0)  # That is /dev/null.
    os.umask(0o022)
    linux.raise_descriptor_limit()  # A scan holds one for each level of the deepest path.
    with suppress(DeskhandError):  # Each child then reports the error.
        spare.preload(RUNTIMES[options.runtime](options))
    linux.name_process("forks")
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    gc.freeze()  # Otherwise each child's first collection would copy every page.
    gc.set_threshold(_YOUNG_OBJECTS)

    def work(link: socket.socket) -> None:
        control.close()
        os.setsid()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        daemon.main(link)

    with suppress(ConnectionError):
        while True:
            frames.receive(control, fds=(fds := list[int]()))
            with socket.socket(fileno=fds[0]) as link:
                try:
                    linux.fork(work, link)
                except OSError as error:
                    log.error("computerd could not be forked: %s", error)


if __name__ == "__main__":
    main(Options(**json.loads(sys.argv[1])))
