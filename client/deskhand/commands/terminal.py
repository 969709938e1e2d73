"""shell: a terminal in a workspace's container, which behaves like ssh."""

import os
import select
import signal
import sys
import threading
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING, Any

from deskhand.commands.connecting import opened
from deskhand.commands.exits import OWN_ERROR_CODE, run_command, uninterrupted
from deskhand.commands.parsing import Parser
from deskhand.commands.printing import emit, warn
from deskhand.errors import Denied, DeskhandError, Unreachable, error
from deskhand.records import Summary

if TYPE_CHECKING:
    from deskhand import Execution
    from deskhand.sockets import Attachment

_DESCRIPTION = """Open a shell in the workspace's container. Its changes to files become revisions.

It reconnects by itself after a dropped connection. Enter, then ~ and . detaches, and leaves it
running. Its output is recorded, and keystrokes are not."""
# A program may have left the local terminal on its other screen, without a cursor, or reporting
# the mouse.
_RESET = b"\x1b[?1049l\x1b[?25h\x1b[0m\x1b[?1000l\x1b[?1002l\x1b[?1006l\x1b[?2004l\r\n"
_LARGEST = 1000
_RETRY_SECONDS = 3  # What was typed longer ago would come as a surprise.


def shell(arguments: list[str]) -> int:
    examples = "project", "project --attach ID"
    parser = Parser("shell", _DESCRIPTION, *examples, json=False, misuse=OWN_ERROR_CODE)
    parser.add_argument("--attach", metavar="EXECUTION", help="go back to a terminal, or watch one")
    parser.add_argument("--backend", help="a container backend")
    parser.add_argument("--cwd", metavar="PATH", help="the directory to start in")
    parser.pairs("--env", "NAME=VALUE", "set a variable")
    args = parser.read(arguments)
    return run_command(lambda: _shell(args), OWN_ERROR_CODE)


def _shell(args: Namespace) -> int:
    with (
        opened(args.workspace) as workspace,
        opened(args.workspace, wait_for_restart=True) as retrying,
    ):
        name, is_own = args.attach, False
        options: Any = {"backend": args.backend, "cwd": args.cwd, "env": dict(args.env)}
        options |= {"tty": size(), "binary": True}
        try:
            with uninterrupted():
                if name:
                    workspace.execution(name).result()
                else:
                    try:
                        name = workspace.start("exec bash", background=True, **options).id
                    except Denied:  # Without `write`, it gets a container that keeps nothing.
                        name = workspace.start("exec bash", **options).id
                        warn("You may not write here, so changes to files are not kept.")
                    is_own = True
            ended = interact(retrying.execution(name), args.workspace)
        except KeyboardInterrupt:  # As with ssh, closing the window ends the shell.
            if is_own:
                workspace.execution(name).kill("SIGHUP")
            raise
    if ended is None:
        return 0
    if ended.error:
        warn(ended.error.message)
    return OWN_ERROR_CODE if ended.error or ended.exit_code is None else ended.exit_code


def size() -> tuple[int, int]:
    for fd in (0, 1):
        with suppress(OSError):
            if all(found := os.get_terminal_size(fd)):
                return min(found.columns, _LARGEST), min(found.lines, _LARGEST)
    return 80, 24


@contextmanager
def _raw_mode() -> Iterator[None]:
    try:
        import termios
        import tty
    except ImportError:
        raise error(
            "ENOTSUP", "A terminal needs Linux, macOS or WSL. The web UI has one."
        ) from None
    before = termios.tcgetattr(0) if os.isatty(0) else None
    if before:
        tty.setraw(0, termios.TCSADRAIN)
    try:
        yield
    finally:
        if before:
            with suppress(termios.error):  # The window has been closed.
                termios.tcsetattr(0, termios.TCSADRAIN, before)


def interact(execution: "Execution", workspace: str) -> Summary | None:
    """Joins the local terminal to the execution's until that ends. Returns None on a detach."""
    ended, way_back = None, f"`deskhand shell {workspace} --attach {execution.id}` goes back to it."
    try:
        with closing(execution.attach()) as attachment, _raw_mode():
            keyboard = _Keyboard(attachment)
            try:
                for event in attachment.events():
                    emit(event.data, sys.stderr if event.type == "stderr" else sys.stdout)
                    if event.type == "live" and not keyboard.ident:
                        keyboard.start()
                    ended = event.execution
            finally:
                with suppress(OSError):
                    emit(_RESET * (sys.stdout.isatty() and not (ended and ended.ok)))
    except Unreachable as problem:
        raise error(problem.code, f"{problem} The terminal may still run, and {way_back}") from None
    if ended is None:
        warn(f"Detached. {way_back}")
    return ended


class _Keyboard(threading.Thread):
    def __init__(self, attachment: "Attachment") -> None:
        super().__init__(daemon=True)
        self._attachment = attachment
        self._last, self._has_tilde = b"\r", False
        self._resized, wake = os.pipe()
        signal.signal(signal.SIGWINCH, lambda *_: os.write(wake, b"1"))
        os.write(wake, b"1")

    def run(self) -> None:
        attachment, watched = self._attachment, [self._resized, 0]
        while True:
            ready = select.select(watched, [], [])[0][0]
            try:
                data = os.read(ready, 1 << 16)
            except OSError:
                data = b""
            with suppress(DeskhandError):  # The main thread reconnects, or reports it.
                if not data:
                    watched.remove(ready)
                    if attachment.may_type:
                        attachment.end_input()
                elif ready == 0:
                    self._type(data)
                elif attachment.may_type and attachment.is_terminal:
                    attachment.resize(*size())

    def _type(self, data: bytes) -> None:
        kept = bytearray()
        for key in (data[at : at + 1] for at in range(len(data))):
            is_detach = self._has_tilde and key == b"."
            if is_detach or (key == b"\x03" and not self._attachment.may_type):
                self._attachment.close()
                return
            if self._has_tilde:
                kept, self._has_tilde = kept + b"~" + key * (key != b"~"), False
            elif key == b"~" and self._last == b"\r" and os.isatty(0):
                self._has_tilde = True
            else:
                kept += key
            self._last = key
        deadline = time.monotonic() + _RETRY_SECONDS
        while self._attachment.may_type and time.monotonic() < deadline:
            with suppress(Unreachable):
                self._attachment.send(bytes(kept))
                return
            time.sleep(0.05)
