"""One running command: its bash process and its three pipes."""

from __future__ import annotations

import fcntl
import os
import selectors
import shutil
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from . import processes

_BASH = shutil.which("bash") or "/bin/bash"
# The source arrives on descriptor 3: an argument is limited to 128 KiB, and would make
# `pkill -f NAME` match the command that runs it. The score keeps the OOM killer off the agent.
_PRELUDE = (
    "{ echo 1000 >/proc/self/oom_score_adj; } 2>/dev/null; "
    'IFS= read -rd "" __source <&3; exec 3<&-; eval "$__source"'
)
_LINGER_SECONDS = 0.1  # Output may still be on its way through `tee >(...)`.
_READ_BYTES = 1 << 16
_F_GETPIPE_SZ = 1032


class Command:
    def __init__(
        self,
        request: dict[str, Any],
        payload: bytes,
        selector: selectors.BaseSelector,
        send: Callable[[dict[str, Any], bytes], None],
    ) -> None:
        self.id: int = request["id"]
        self.exit_code: int | None = None
        self.killing = False
        self.ends_jobs: bool = request.get("ends_jobs", False)
        self._selector = selector
        self._send = send
        self._ended = 0.0
        self._outputs: dict[int, int] = {}
        # One byte past the limit tells the host that there was more.
        self._room = dict.fromkeys((1, 2), request["output_limit"] + 1)
        self._input = memoryview(payload)[request["source_size"] :]
        self._stdin: int | None = None
        self.pid = self._spawn(request, payload[: request["source_size"]])

    def _spawn(self, request: dict[str, Any], source: bytes) -> int:
        pipes = [os.pipe() for _ in range(3)]
        usual_root = os.open("/", os.O_PATH)
        script = os.memfd_create("source")
        theirs = [pipes[0][0], pipes[1][1], pipes[2][1], script]
        ours = [pipes[0][1], pipes[1][0], pipes[2][0]]
        try:
            os.pwrite(script, source, 0)
            actions: list[tuple[Any, ...]] = [
                (os.POSIX_SPAWN_DUP2, fd, number) for number, fd in enumerate(theirs)
            ]
            if not self._input:
                actions[0] = (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)
            if request.get("root"):
                os.chroot(request["root"])
            os.chdir(request["cwd"].encode("utf-8", "surrogateescape"))
            processes.mark_children(self.id)
            pid = os.posix_spawn(
                _BASH,
                ["bash", "-c", _PRELUDE],
                {**os.environ, **request["env"], "PWD": request["cwd"]},
                file_actions=actions,
                setsid=True,
                setsigdef=signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP},
            )
        except BaseException:
            theirs += ours
            raise
        finally:
            os.fchdir(usual_root)
            os.close(usual_root)
            if request.get("root"):
                os.chroot(".")
            for fd in theirs:
                os.close(fd)
        for fd in ours:
            os.set_blocking(fd, False)
        self._stdin = ours[0]
        self._selector.register(ours[0], selectors.EVENT_WRITE, self._feed)
        for stream in (1, 2):
            self._outputs[stream] = ours[stream]
            self._selector.register(ours[stream], selectors.EVENT_READ, partial(self._pump, stream))
        return pid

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

    def _pump(self, stream: int, size: int = _READ_BYTES) -> None:
        with suppress(BlockingIOError, KeyError):
            data = os.read(self._outputs[stream], size)
            if not data:
                self._close(self._outputs.pop(stream))
            elif data := data[: self._room[stream]]:
                self._room[stream] -= len(data)
                self._send({"id": self.id, "stream": stream}, data)

    def exited(self, status: int) -> None:
        signalled = os.WIFSIGNALED(status)
        self.exit_code = 128 + os.WTERMSIG(status) if signalled else os.WEXITSTATUS(status)
        self._ended = time.monotonic()

    def is_over(self) -> bool:
        if self.exit_code is None or self.killing:
            return False
        return not self._outputs or time.monotonic() > self._ended + _LINGER_SECONDS

    def finish(self) -> None:
        """Pipes that a background job holds stay open and are drained, or it would get SIGPIPE."""
        self._close_stdin()
        for stream, fd in list(self._outputs.items()):
            self._pump(stream, fcntl.fcntl(fd, _F_GETPIPE_SZ))
        self._room = dict.fromkeys(self._room, 0)
