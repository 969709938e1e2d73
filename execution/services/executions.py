"""Starting, reading and killing executions."""

import hashlib
import signal
import time
import uuid

from django.conf import settings
from django.db.models import QuerySet

from execution import backends, bells, lifecycle, requests, tasks
from execution.backends.protocol import Result
from execution.models import Execution, Status
from execution.requests import AUTO, Request
from workspaces.access import Action, Actor, operation
from workspaces.models import Scope, Workspace
from workspaces.store import DeskhandError, paths
from workspaces.stores import open_store

START = Action("exec.start", (Scope.EXEC,), atomic=True)
LIST = Action("exec.list", (Scope.READ,))
READ = Action("exec.read", (Scope.READ,))
OUTPUT = Action("exec.output", (Scope.READ,))
KILL = Action("exec.kill", (Scope.EXEC,))
DROP = Action("exec.delete", (Scope.EXEC, Scope.WRITE), atomic=True)
BACKENDS = Action("backend.list", (Scope.READ, Scope.MANAGE), either=True)

_CANCEL_SECONDS = 30


def start(actor: Actor, workspace: Workspace, request: Request) -> Execution:
    """Repeating an id returns the execution that has it, and runs nothing."""
    with operation(actor, START, workspace, request.cwd, request.id or "") as op:
        # On PostgreSQL this makes the checks below and the insert one step.
        if not Workspace.objects.select_for_update().filter(pk=workspace.pk, deleted_at=None):
            raise DeskhandError("ENOENT", f"The workspace {workspace.name} was deleted.")
        for earlier in workspace.executions.filter(name=request.id) if request.id else ():
            if earlier.fingerprint != request.fingerprint():
                message = f"The id {request.id} belongs to an execution with a different request."
                raise DeskhandError("ECONFLICT", message)
            op.detail = {"repeated": True}
            return earlier
        backend, reason = choose_backend(workspace, request.backend)
        _check_room(workspace)
        if request.cwd:  # It may be missing: a running command's directories are not yet stored.
            with open_store(workspace) as store:
                store.tree().resolve(request.cwd)
        execution = Execution.objects.create(
            workspace=workspace,
            name=request.id or uuid.uuid4().hex,
            fingerprint=request.fingerprint(),
            actor=actor.name,
            may_write=actor.has(Scope.WRITE),
            backend=backend,
            backend_reason=reason,
            source=request.source,
            encoding=request.encoding,
            active_in=workspace.id,
        )
        requests.leave(execution, request)
        op.execution, op.target = execution.name, paths.absolute(request.cwd)
        op.detail = {
            "backend": backend,
            "source_sha256": hashlib.sha256(request.source.encode()).hexdigest(),
            "env": sorted(request.env),
            "may_write": execution.may_write,
        }
    tasks.enqueue(execution.pk)
    return execution


def choose_backend(workspace: Workspace, asked: str) -> tuple[str, str]:
    offered = workspace.offered_backends
    if not offered:
        message = f"{workspace.name} has no backend: it holds files only. Set its `backends`."
        raise DeskhandError("EINVAL", message)
    if asked == AUTO:
        return offered[0], "It is the only backend that this workspace offers."
    if asked not in offered:
        raise DeskhandError("EINVAL", f"{workspace.name} offers only {', '.join(offered)}.")
    return asked, ""


def _check_room(workspace: Workspace) -> None:
    active = list(Execution.objects.active().values_list("active_in", flat=True))
    if active.count(workspace.id) >= settings.MAX_RUNNING:
        limit = f"{settings.MAX_RUNNING} executions at once (DESKHAND_MAX_RUNNING)"
        raise DeskhandError("EAGAIN", f"A workspace may run {limit}.")
    if len(active) >= settings.MAX_RUNNING_TOTAL:
        limit = f"{settings.MAX_RUNNING_TOTAL} executions at once (DESKHAND_MAX_RUNNING_TOTAL)"
        raise DeskhandError("EAGAIN", f"The server may run {limit}.")


def _find(workspace: Workspace, name: str) -> Execution:
    for execution in workspace.executions.filter(name=name):
        return lifecycle.refresh(execution) if execution.status == Status.RUNNING else execution
    raise DeskhandError("ENOENT", f"There is no execution {name}.")


def list_executions(actor: Actor, workspace: Workspace) -> QuerySet[Execution]:
    with operation(actor, LIST, workspace):
        return workspace.executions.all()


def read(actor: Actor, workspace: Workspace, name: str) -> Execution:
    with operation(actor, READ, workspace, execution=name):
        return _find(workspace, name)


def open_output(actor: Actor, workspace: Workspace, name: str) -> Execution:
    with operation(actor, OUTPUT, workspace, execution=name):
        execution = _find(workspace, name)
        if execution.output_dropped:
            raise DeskhandError("EEXPIRED", f"The output of execution {name} was deleted.")
        return execution


def kill(actor: Actor, workspace: Workspace, name: str, number: signal.Signals) -> Execution:
    with operation(actor, KILL, workspace, execution=name) as op:
        op.detail = {"signal": number.name}
        execution = _find(workspace, name)
        _cancel(execution, number)
    return execution


def _cancel(execution: Execution, number: int) -> None:
    if not execution.is_final and not lifecycle.finish(
        execution, Status.QUEUED, Result.cancelled()
    ):
        bells.signals.ring(execution.key.hex, str(int(number)))


def drop_output(actor: Actor, workspace: Workspace, name: str) -> None:
    """The row stays, so that its id still cannot run a second time."""
    with operation(actor, DROP, workspace, execution=name):
        execution = _find(workspace, name)
        if not execution.is_final:
            raise DeskhandError("EBUSY", f"Execution {name} is still running. Kill it first.")
        Execution.objects.filter(pk=execution.pk).update(output_dropped=True)
        execution.output_path.unlink(missing_ok=True)


def list_backends(actor: Actor) -> dict[str, str | None]:
    """Each backend, and why it is unavailable if it is."""
    with operation(actor, BACKENDS):
        return {name: backends.get(name).why_unavailable() for name in settings.BACKENDS}


def shut_down(workspace: Workspace, backend: str) -> None:
    active = list(workspace.executions.active().filter(backend=backend))
    for execution in active:
        _cancel(execution, signal.SIGTERM)
    # One that is still starting its container would otherwise leave it running.
    deadline = time.monotonic() + _CANCEL_SECONDS
    for execution in active:
        while not lifecycle.refresh(execution).is_final and time.monotonic() < deadline:
            time.sleep(0.02)
    backends.get(backend).release(workspace)


def withdraw(workspace: Workspace) -> None:
    """Stops what runs on backends that the workspace no longer offers."""
    offered = [] if workspace.deleted_at else workspace.offered_backends
    for name in settings.BACKENDS.keys() - offered:
        shut_down(workspace, name)
