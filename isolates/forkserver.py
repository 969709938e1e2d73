"""The process that forks isolates, kills them and reaps them.

It has one thread and holds no secret, so a fork of it is cheap and starts clean. It ends, and
takes its children along, when the worker's end of its socket closes.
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

MESSAGE = struct.Struct("!cq")  # What to do, and a memory limit or a process id.
KILL = b"k"
KINDS = {"shell": b"s", "javascript": b"j"}


def _become(main: Callable[[int], None], memory_bytes: int, link: int, errors: int) -> NoReturn:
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
    import isolates.shell.git.main  # noqa: F401  A confined child can import nothing.
    from isolates import confine
    from isolates.javascript import launch
    from isolates.shell import child

    mains = {KINDS["shell"]: child.main, KINDS["javascript"]: launch.main}
    for kind in KINDS:
        confine.call_filter(kind)
    with suppress(FileNotFoundError):  # Then each child says so.
        launch.program()
    os.environ.clear()
    os.chdir("/")
    gc.freeze()  # Or each child's first collection would copy every page.
    children: set[int] = set()
    dying: set[int] = set()
    while True:
        message, fds, _, _ = socket.recv_fds(control, MESSAGE.size, 2)
        if not message:
            break
        order, number = MESSAGE.unpack(message)
        # Only the killed are reaped, so an id that the worker holds is never another process's.
        dying = {pid for pid in dying if not os.waitpid(pid, os.WNOHANG)[0]}
        if order != KILL:
            try:
                pid = os.fork()
            except OSError as error:  # Those that already run must not suffer for it.
                pid = -(error.errno or 1)
            if not pid:
                control.detach()
                _become(mains[order], number, *fds)
            children |= {pid} if pid > 0 else set()
            for fd in fds:
                os.close(fd)
            control.sendall(MESSAGE.pack(order, pid))
        elif number in children:
            os.kill(number, signal.SIGKILL)
            children.remove(number)
            dying.add(number)
    for pid in children | dying:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])))
