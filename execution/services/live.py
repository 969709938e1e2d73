"""Talking to a command while it runs: its input, its terminal's size, and attaching to it."""

import time
from contextlib import suppress
from typing import Any

from computerd import client
from execution import lifecycle
from execution.backends.container import folder_of
from execution.models import Execution
from execution.services.executions import find, require_output
from primitives.errors import DeskhandError
from workspaces.access import Action, Actor, operation
from workspaces.errors import Denied
from workspaces.models import Scope, Workspace

INPUT = Action("exec.input", (Scope.EXEC,))
RESIZE = Action("exec.resize", (Scope.EXEC,))
WATCH = Action("exec.watch", (Scope.READ,))
ATTACH = Action("exec.attach", (Scope.EXEC,))

MOST_INPUT_BYTES = 1 << 20
_START_SECONDS = 20


def why_no_input(actor: Actor, execution: Execution) -> DeskhandError | None:
    """Only its own actor may type, since all that it does is put down to that actor."""
    name = execution.name
    if not execution.interactive:
        message = f"Execution {name} takes no input. Start it with `interactive` or `tty`."
        return DeskhandError("EINVAL", message)
    if actor.name != execution.actor:
        return Denied("EACCES", f"Only {execution.actor} may send input to execution {name}.")
    if not actor.has(Scope.EXEC) or (execution.may_write and not actor.has(Scope.WRITE)):
        return Denied("EACCES", f"Input to execution {name} needs the scopes that started it.")
    return None


def _tell(actor: Actor, execution: Execution, op: str, data: bytes = b"", **fields: Any) -> None:
    """Waits for a command that has yet to start."""
    if refusal := why_no_input(actor, execution):
        raise refusal
    deadline = time.monotonic() + _START_SECONDS
    while not execution.is_final:
        with suppress(client.NotRunning):
            client.ask(folder_of(execution), op, data, execution=execution.name, **fields)
            return
        if time.monotonic() > deadline:
            raise DeskhandError("EAGAIN", f"Execution {execution.name} has not started yet.")
        time.sleep(0.02)
        execution = lifecycle.refresh(execution)
    if data or op != "input":  # Closing the input of a command that has ended is no fault.
        raise DeskhandError("EPIPE", f"Execution {execution.name} has ended.")


def send_input(actor: Actor, workspace: Workspace, name: str, data: bytes, close: bool) -> None:
    """The event has only the size, since input may be a password."""
    with operation(actor, INPUT, workspace, execution=name) as op:
        op.detail = {"size": len(data), "close": close}
        if len(data) > MOST_INPUT_BYTES:
            raise DeskhandError("E2BIG", f"Send at most {MOST_INPUT_BYTES} bytes at a time.")
        _tell(actor, find(workspace, name), "input", data, close=close)


def resize(actor: Actor, workspace: Workspace, name: str, cols: int, rows: int) -> None:
    with operation(actor, RESIZE, workspace, execution=name) as op:
        op.detail = {"cols": cols, "rows": rows}
        _tell(actor, require_terminal(find(workspace, name)), "resize", size=[cols, rows])


def require_terminal(execution: Execution) -> Execution:
    if not execution.tty:
        raise DeskhandError("EINVAL", f"Execution {execution.name} has no terminal (`tty`).")
    return execution


def attach(actor: Actor, workspace: Workspace, name: str) -> Execution:
    """Whoever may read can watch. The event says whether the actor could also type."""
    with operation(actor, WATCH, workspace, execution=name) as op:
        execution = require_output(find(workspace, name))
        if not (execution.is_final or why_no_input(actor, execution)):
            op.action = ATTACH
        return execution
