"""The process that forks isolates, kills them and reaps them.

The worker has threads and secrets. This process has neither, and has already imported the shell, so
a fork of it is cheap and starts clean. It kills its children and exits when the worker's end of its
socket closes.
"""

import gc
import os
import signal
import socket
import struct
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

MESSAGE = struct.Struct("!cq")  # It holds the request, and a memory limit or a process id.
KILL = b"k"
KINDS = {"shell": b"s", "javascript": b"j"}


def _run_child(main: Callable[[int], None], memory_bytes: int, link: int, errors: int) -> NoReturn:
    try:
        for number, fd in enumerate((link, link, errors)):
            os.dup2(fd, number)
        os.closerange(3, 256)
        main(memory_bytes)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def serve(control: socket.socket) -> None:
    # The worker imports this module for its constants, and should not load the interpreters.
    import isolates.shell.git.main  # noqa: F401  A confined child can import nothing.
    from isolates import confine
    from isolates.javascript import launch
    from isolates.shell import child

    mains = {KINDS["shell"]: child.main, KINDS["javascript"]: launch.main}
    for kind in KINDS:
        confine.call_filter(kind)
    with suppress(FileNotFoundError):  # Without Deno, each child reports the error.
        launch.program()
    os.environ.clear()
    os.chdir("/")
    gc.freeze()  # Otherwise each child's first collection would copy every page.
    children: set[int] = set()
    dying: set[int] = set()
    while True:
        message, fds, _, _ = socket.recv_fds(control, MESSAGE.size, 2)
        if not message:
            break
        request, number = MESSAGE.unpack(message)
        # Only the killed are reaped, so an id that the worker holds is never another process's.
        dying = {pid for pid in dying if not os.waitpid(pid, os.WNOHANG)[0]}
        if request != KILL:
            try:
                pid = os.fork()
            except OSError as error:  # A failed fork must not end the isolates that are running.
                pid = -(error.errno or 1)
            if not pid:
                control.detach()
                _run_child(mains[request], number, *fds)
            children |= {pid} if pid > 0 else set()
            for fd in fds:
                os.close(fd)
            control.sendall(MESSAGE.pack(request, pid))
        elif number in children:
            os.kill(number, signal.SIGKILL)
            children.remove(number)
            dying.add(number)
    for pid in children | dying:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])))
