"""Turns every way that a command can end into an exit code, and at most one line."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from deskhand.commands.printing import warn
from deskhand.errors import DeskhandError

FAILED = 1
OWN_ERROR_CODE = 125  # `docker run`, `env` and `timeout` use this code too.


class Interrupted(KeyboardInterrupt):
    """SIGTERM and SIGHUP unwind like Ctrl-C, so that the same cleaning up is done."""

    def __init__(self, number: int) -> None:
        self.number = number


def _interrupt(number: int, _: object = None) -> None:
    raise Interrupted(number)


@contextmanager
def _handling(handler: Callable[[int, object], None]) -> Iterator[None]:
    numbers = [signal.SIGINT, signal.SIGTERM]
    # Under nohup, SIGHUP stays ignored.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A first signal takes effect when the block ends, and a second at once."""
    held: list[int] = []

    def hold(number: int, _: object) -> None:
        if held:
            _interrupt(number)
        held.append(number)

    with _handling(hold):
        yield
    if held:
        _interrupt(held[0])


def run_command(command: Callable[[], int | None], failed: int = FAILED) -> int:
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # The caller has closed it, as with `>&-`.
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    try:
        with _handling(_interrupt):
            code = command() or 0
            sys.stdout.flush()
            return code
    except Interrupted as interruption:
        return 128 + interruption.number
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except DeskhandError as problem:
        warn(str(problem))
    except BrokenPipeError:
        _drop_output()
        return 141  # A process that SIGPIPE ends has this code.
    except OSError as problem:
        name = "" if problem.filename is None else f"{os.fsdecode(problem.filename)}: "
        warn(f"{name}{problem.strerror or problem}.")
        try:
            sys.stdout.flush()
        except OSError:
            _drop_output()
    return failed


def _drop_output() -> None:
    """Discards buffered output, which Python would try to flush again as it exits."""
    with open(os.devnull, "wb") as nowhere:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(nowhere.fileno(), stream.fileno())
