"""Network namespaces with no way out, so that tests can use any name and any address."""

import ctypes
import os
import subprocess
from contextlib import contextmanager

from computerd import linux

_NEWNET = 0x40000000
_OURS = "/proc/thread-self/ns/net"
_libc = ctypes.CDLL(None, use_errno=True)


def _check(result):
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextmanager
def _returning():
    with open(_OURS) as before:
        try:
            yield
        finally:
            _check(_libc.setns(before.fileno(), _NEWNET))


class Namespace:
    """Sockets, threads and processes that are made while it is entered stay in it."""

    def __init__(self, pid=None):
        """A new one, or that of a process."""
        if pid:
            self._fd = os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
            return
        with _returning():
            _check(_libc.unshare(_NEWNET))
            self._fd = os.open(_OURS, os.O_RDONLY)
        self.ip("link set lo up")

    @property
    def path(self):
        return f"/proc/{os.getpid()}/fd/{self._fd}"

    @contextmanager
    def entered(self):
        with _returning():
            _check(_libc.setns(self._fd, _NEWNET))
            yield

    def ip(self, *commands):
        with self.entered():
            for command in commands:
                subprocess.run([linux.which("ip"), *command.split()], check=True)

    def close(self):
        os.close(self._fd)
