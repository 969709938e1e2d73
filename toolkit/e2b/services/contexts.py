"""The code interpreter's contexts, each of which is a Python kernel."""

import secrets
import signal
import uuid

from computerd.inside.home import USER_HOME
from execution.services import containers, executions
from primitives import paths
from primitives.errors import DeskhandError
from toolkit.e2b.models import CodeContext, Sandbox
from toolkit.e2b.services import files
from workspaces.access import Action, Actor, operation
from workspaces.errors import suppress_codes
from workspaces.models import Scope

_SCOPES = (Scope.EXEC, Scope.WRITE)
CREATE = Action("context.create", _SCOPES)
LIST = Action("context.list", _SCOPES)
RESTART = Action("context.restart", _SCOPES, stops=True)
DELETE = Action("context.delete", _SCOPES, stops=True)

DEFAULT = "default"
MOST = 64


def find(sandbox: Sandbox, name: str) -> CodeContext:
    if name == DEFAULT:
        return sandbox.contexts.get_or_create(name=DEFAULT, defaults={"cwd": USER_HOME})[0]
    for context in sandbox.contexts.filter(name=name):
        return context
    raise DeskhandError("ENOENT", f"There is no context {name}.")


def create(actor: Actor, sandbox: Sandbox, cwd: bytes) -> CodeContext:
    """Its kernel starts with its first cell."""
    files.find_directory(actor, sandbox.workspace, cwd)
    with operation(actor, CREATE, sandbox.workspace, name := str(uuid.uuid4())):
        if sandbox.contexts.count() >= MOST:
            raise DeskhandError("EDQUOT", f"A sandbox may have {MOST} contexts. Remove one.")
        return sandbox.contexts.create(name=name, session=name, cwd=paths.text(cwd))


def list_contexts(actor: Actor, sandbox: Sandbox) -> list[CodeContext]:
    with operation(actor, LIST, sandbox.workspace):
        return [find(sandbox, DEFAULT), *sandbox.contexts.exclude(name=DEFAULT).order_by("pk")]


def _kernel(context: CodeContext) -> int | None:
    workspace = context.sandbox.workspace
    kernels = containers.pids(workspace, containers.usual_name(workspace), "kernels")
    return kernels.get(context.session)


def cwd_for_cell(context: CodeContext) -> str | None:
    """A running kernel stays wherever its cells have moved it."""
    return None if _kernel(context) else context.cwd


def _end_kernel(actor: Actor, context: CodeContext) -> None:
    workspace = context.sandbox.workspace
    for cell in workspace.executions.active().filter(session=context.session).exclude(kernel=""):
        executions.kill(actor, workspace, cell.name, signal.SIGKILL)
    if pid := _kernel(context):
        with suppress_codes("ENOENT"):
            containers.kill_job(actor, workspace, containers.usual_name(workspace), pid)


def restart(actor: Actor, sandbox: Sandbox, name: str) -> None:
    """With a new session, the next cell is not told of a loss that was asked for."""
    with operation(actor, RESTART, sandbox.workspace, name):
        _end_kernel(actor, context := find(sandbox, name))
        context.session = f"{name}-{secrets.token_hex(4)}"
        context.save()


def delete(actor: Actor, sandbox: Sandbox, name: str) -> None:
    if name == DEFAULT:
        restart(actor, sandbox, name)
        return
    with operation(actor, DELETE, sandbox.workspace, name):
        _end_kernel(actor, context := find(sandbox, name))
        context.delete()
