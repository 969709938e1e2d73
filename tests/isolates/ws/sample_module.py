"""ws:sample, as an operator would write it."""

import threading
import time
from pathlib import Path

from workspaces.store import DeskhandError

__all__ = ["crash", "echo", "meet", "outstay", "refuse", "sign"]
_pair = threading.Barrier(2, timeout=30)


def echo(caller, *arguments):
    return {"workspace": caller.workspace, "may_write": caller.may_write, "got": arguments}


def sign(caller, path):
    caller.write_file(path, caller.read_file(path) + b" signed")


def meet(caller):
    """Returns only if another call is running too."""
    return _pair.wait()


def refuse(caller):
    raise DeskhandError("EINVAL", "Not like that.")


def crash(caller):
    raise SystemExit("a detail of the host")


def outstay(caller, report):
    """Keeps writing until it is refused, and says so in a file of the host."""
    try:
        while True:
            caller.write_file("late", str(time.time_ns()).encode())
            time.sleep(0.01)
    except DeskhandError as error:
        Path(report).write_text(error.code)
