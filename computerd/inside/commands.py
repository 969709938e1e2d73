"""One running command: its bash process, and its pipes or its terminal."""

from __future__ import annotations

import fcntl
import os
import selectors
import shlex
import shutil
import signal
import socket
import struct
import termios
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from . import home, processes, sessions

_BASH = shutil.which("bash") or "/bin/bash"
# The source arrives on descriptor 3: an argument is limited to 128 KiB, and would make
# `pkill -f NAME` match the command that runs it.
_READ = processes.PRELUDE + (
    'IFS= read -rd "" __setup <&3; IFS= read -rd "" __source <&3; exec 3<&-; '
    'eval "$__setup" </dev/null >/dev/null 2>&1; unset __setup; '
)
_PROFILE = "/etc/deskhand/profile"
_BYPASS = "DESKHAND_NO_PROFILE"
_ENDED = f"~/.profile or ~/.bashrc ended the shell. To mend it, run with {_BYPASS}=1 in env."
# A profile may be written for a person's shell, and must not end this one or take its place.
_SOURCE = f"""exec() {{ :; }}; exit() {{ :; }}; trap 'echo "{_ENDED}" >&2; builtin exit 126' EXIT
. {_PROFILE} || :
set +eux +o pipefail; trap - EXIT; unset -f exec exit"""
_RUN = 'eval "$__source"'
KERNEL_FD = 4
_UNLIMITED = 1 << 62
_IUTF8 = 0o40000  # With it, a backspace erases a whole character.
_LINGER_SECONDS = 0.1  # Output may still be on its way through `tee >(...)`.
_READ_BYTES = 1 << 16
_TERMINAL_BYTES = 1 << 17
_F_GETPIPE_SZ = 1032


def _terminal(cols: int, rows: int) -> tuple[int, int]:
    master, slave = os.openpty()
    fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", rows, cols, 0, 0))
    modes = termios.tcgetattr(slave)
    modes[0] |= _IUTF8
    termios.tcsetattr(slave, termios.TCSANOW, modes)
    return master, slave


def _setup(request: dict[str, Any]) -> bytes:
    """Reads the image's profile, if it has one. What the request says wins over that."""
    if not request["source_size"] or request["env"].get(_BYPASS) or not os.path.exists(_PROFILE):
        return b""
    lines = [_SOURCE]
    if home.is_entered():  # A template's installers have written to root's profile.
        lines = [f"HOME={home.ROOT_HOME}", _SOURCE, f"HOME={home.USER_HOME}", _SOURCE]
    lines += [f"builtin cd {shlex.quote(request['cwd'])}", "unset OLDPWD; export OLDPWD"]
    for name, value in request["env"].items():
        quoted = shlex.quote(name if value is None else f"{name}={value}")
        lines.append(f"{'unset -v' if value is None else 'export'} -- {quoted}")
    return "\n".join(lines).encode("utf-8", "surrogateescape")


class Command:
    def __init__(
        self,
        request: dict[str, Any],
        payload: bytes,
        selector: selectors.BaseSelector,
        send: Callable[[dict[str, Any], bytes], None],
    ) -> None:
        self.id: int = request["id"]
        self.mark: int = request.get("mark", self.id)
        self.exit_code: int | None = None
        self.killing = False
        self.ends_jobs: bool = request.get("ends_jobs", False)
        # The host takes this, and writes to it: an open stdin, a terminal, or a kernel's socket.
        self.for_host: int | None = None
        self.on_output_closed: Callable[[], None] = lambda: None
        self._selector = selector
        self._send = send
        self._ended = 0.0
        self._outputs: dict[int, int] = {}
        # One byte past the limit tells the host that there was more.
        self._room = dict.fromkeys((1, 2), request.get("output_limit", _UNLIMITED) + 1)
        self._input = memoryview(payload)[request["source_size"] :]
        self._stdin: int | None = None
        given = {**os.environ, **request["env"], "PWD": request["cwd"]}
        self._env = {name: value for name, value in given.items() if value is not None}
        self._session: int | None = None
        theirs: dict[int, int] = {}  # The key is the number that a descriptor gets in bash.
        try:
            self._open(request, payload[: request["source_size"]], theirs)
            self.pid = self._spawn(request, theirs)
        except BaseException:
            for fd in {self._stdin, self.for_host, self._session, *self._outputs.values()}:
                if fd is not None:
                    os.close(fd)
            raise
        finally:
            for fd in set(theirs.values()):
                os.close(fd)
        if self._stdin is not None:
            os.set_blocking(self._stdin, False)
            selector.register(self._stdin, selectors.EVENT_WRITE, self._feed)
        for stream, fd in self._outputs.items():
            os.set_blocking(fd, False)
            selector.register(fd, selectors.EVENT_READ, partial(self._pump, stream))

    def _open(self, request: dict[str, Any], source: bytes, theirs: dict[int, int]) -> None:
        if request.get("terminal"):
            self._outputs[1], slave = _terminal(*request["terminal"])
            theirs.update(dict.fromkeys((0, 1, 2), slave))
            self.for_host = os.dup(self._outputs[1])
        else:
            if request.get("is_interactive"):
                theirs[0], self.for_host = os.pipe()
            elif self._input:
                theirs[0], self._stdin = os.pipe()
            else:
                theirs[0] = os.open(os.devnull, os.O_RDONLY)
            for stream in (1, 2):
                self._outputs[stream], theirs[stream] = os.pipe()
        theirs[3] = os.memfd_create("source")
        os.pwrite(theirs[3], _setup(request) + b"\0" + source, 0)
        if request.get("is_kernel"):
            self.for_host, theirs[KERNEL_FD] = (end.detach() for end in socket.socketpair())
        if request.get("saves_session"):
            self._session = os.memfd_create("session")
            theirs[sessions.FD] = os.dup(self._session)

    def _spawn(self, request: dict[str, Any], theirs: dict[int, int]) -> int:
        actions: list[tuple[Any, ...]] = [(os.POSIX_SPAWN_DUP2, fd, n) for n, fd in theirs.items()]
        if request.get("terminal"):  # Only opening it makes it the controlling terminal.
            actions.append((os.POSIX_SPAWN_OPEN, 0, os.ttyname(theirs[0]), os.O_RDWR, 0))
        usual_root = os.open("/", os.O_PATH)
        try:
            if request.get("root"):
                os.chroot(request["root"])
            os.chdir(request["cwd"].encode("utf-8", "surrogateescape"))
            processes.mark_children(self.mark)
            return os.posix_spawn(
                _BASH,
                ["bash", "-c", _READ + (_RUN if self._session is None else sessions.saving(_RUN))],
                self._env,
                file_actions=actions,
                setsid=True,
                setsigdef=signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP},
            )
        finally:
            os.fchdir(usual_root)
            os.close(usual_root)
            if request.get("root"):
                os.chroot(".")

    def _feed(self) -> None:
        if self._stdin is None:
            return
        try:
            self._input = self._input[os.write(self._stdin, self._input[:_READ_BYTES]) :]
        except BlockingIOError:
            return
        except BrokenPipeError:
            self._input = memoryview(b"")
        if not self._input:
            self._close_stdin()

    def _close_stdin(self) -> None:
        if self._stdin is not None:
            self._close(self._stdin)
        self._stdin, self._input = None, memoryview(b"")

    def _close(self, fd: int) -> None:
        self._selector.unregister(fd)
        os.close(fd)

    def _pump(self, stream: int) -> int:
        """Passes on what is waiting, and returns how many bytes that was."""
        try:
            data = os.read(self._outputs[stream], _READ_BYTES)
        except (BlockingIOError, KeyError):
            return 0
        except OSError:  # This is how a terminal ends.
            data = b""
        if not data:
            self._close(self._outputs.pop(stream))
            if not self._outputs:
                self.on_output_closed()
        elif kept := data[: self._room[stream]]:
            self._room[stream] -= len(kept)
            self._send({"id": self.id, "stream": stream}, kept)
        return len(data)

    def drain(self) -> None:
        """Passes on all that has been written so far, but does not chase a writer that goes on."""
        for stream, fd in list(self._outputs.items()):
            left = _TERMINAL_BYTES if os.isatty(fd) else fcntl.fcntl(fd, _F_GETPIPE_SZ)
            while left > 0 and (size := self._pump(stream)):
                left -= size

    def exited(self, status: int) -> None:
        signalled = os.WIFSIGNALED(status)
        self.exit_code = 128 + os.WTERMSIG(status) if signalled else os.WEXITSTATUS(status)
        self._ended = time.monotonic()

    def is_over(self) -> bool:
        if self.exit_code is None or self.killing:
            return False
        return not self._outputs or time.monotonic() > self._ended + _LINGER_SECONDS

    def finish(self) -> dict[str, Any]:
        """Returns the fields of its reply. Output that a job holds open goes on, with no limit."""
        self._close_stdin()
        self.drain()
        self._room = dict.fromkeys(self._room, _UNLIMITED)
        fields: dict[str, Any] = {"exit_code": self.exit_code, "goes_on": bool(self._outputs)}
        if self._session is not None:
            fields["session"] = sessions.changes(self._session)
            os.close(self._session)
        return fields
