"""Running the shell's git from outside a script."""

import copy
from dataclasses import replace
from typing import Any

from execution.backends.git import command
from execution.models import Execution
from execution.requests import Request
from execution.services import executions
from workspaces.access import Action, Actor, operation
from workspaces.models import Scope, Workspace

RUN = Action("git.run", (Scope.WRITE,))


def run(actor: Actor, workspace: Workspace, argv: list[str], **more: Any) -> Execution:
    """As an execution, for its limits, its diff and its undo. git runs nothing else, so it needs
    neither `exec` nor a workspace that offers the shell."""
    with operation(actor, RUN, workspace, more["cwd"]) as op:
        offering = copy.copy(workspace)
        offering.backends = ["shell"]
        request = Request(command(argv), backend="shell", takes_turns=True, **more)
        runner = replace(actor, scopes=actor.scopes | {Scope.EXEC})
        execution = executions.start(runner, offering, request)
        op.execution = execution.name
    return execution
