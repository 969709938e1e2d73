"""A network interface for a bubblewrap container, from slirp4netns."""

import os
import subprocess

from computerd import linux
from primitives.errors import DeskhandError

RESOLV_CONF = "nameserver 10.0.2.3\n"
_OPTIONS = ("--configure", "--mtu=65520", "--disable-host-loopback", "--enable-seccomp")


class Slirp:
    """It ends with this process, if not before."""

    def __init__(self, pid: int) -> None:
        program = linux.which("slirp4netns")
        if program is None:
            message = "Under bubblewrap, a direct policy needs slirp4netns on the server."
            raise DeskhandError("EUNAVAILABLE", message)
        # Root must not enter the container's user namespace: it has no id there.
        is_root = os.geteuid() == 0
        target = ("--netns-type=path", f"/proc/{pid}/ns/net") if is_root else (str(pid),)
        ready, ready_end = os.pipe()
        self._process = subprocess.Popen(
            [program, *_OPTIONS, "--exit-fd=0", f"--ready-fd={ready_end}", *target, "tap0"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            pass_fds=(ready_end,),
        )
        os.close(ready_end)
        with open(ready, "rb") as said:
            if not said.read(1):
                problem = self._process.communicate()[1].decode(errors="replace").strip()[-300:]
                raise DeskhandError("EUNAVAILABLE", f"slirp4netns failed: {problem}")
        assert self._process.stderr
        self._process.stderr.close()  # Nobody would read it. slirp4netns ignores SIGPIPE.

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
