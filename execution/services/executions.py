"""Starting, reading and killing executions."""

import copy
import hashlib
import json
import signal
import time
import uuid
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models.functions import Left

from audit import prepared
from computerd import client
from execution import (
    auto,
    backends,
    housekeeping,
    lifecycle,
    notifications,
    requests,
    retention,
    tasks,
)
from execution.admission import containers, running
from execution.backends import git
from execution.backends.base import Backend, Result
from execution.backends.container import ContainerBackend, folder_of
from execution.models import Commit, Execution, ExecutionQuerySet, Kind, Status
from execution.requests import Request
from primitives import paths
from primitives.errors import DeskhandError
from workspaces.access import Action, Actor, Operation, operation
from workspaces.errors import Denied
from workspaces.models import Scope, Workspace
from workspaces.placement import remote
from workspaces.store import locks
from workspaces.stores import open_store

START = Action("exec.start", (Scope.EXEC,))
LIST = Action("exec.list", (Scope.READ,))
READ = Action("exec.read", (Scope.READ,))
OUTPUT = Action("exec.output", (Scope.READ,))
KILL = Action("exec.kill", (Scope.EXEC,), stops=True)
DROP = Action("exec.delete", (Scope.EXEC, Scope.WRITE), atomic=True)
RUN_GIT = Action("git.run", (Scope.WRITE,))

_CANCEL_SECONDS = 30
_HANDOVER_SECONDS = 1
_KEPT_BY = "DESKHAND_KEEP_HISTORY_SECONDS, DESKHAND_KEEP_HISTORY_BYTES"


def start(actor: Actor, workspace: Workspace, request: Request) -> Execution:
    """Repeating an id returns the execution that has it, and runs nothing."""
    with operation(actor, START, workspace, request.cwd or b"", request.id or "") as op:
        if earlier := _repeated(op, workspace, request):
            return earlier
        # This stays out of the transaction, which blocks writers.
        route = _route(actor, workspace, request)
        accept = partial(_accept, op, workspace, request, route)
        if isinstance(route.backend, ContainerBackend):
            if request.commit != Commit.ALWAYS and actor.has(Scope.WRITE):
                route.backend.require_room_to_hold_back(workspace)
            execution = containers.making_room(accept)
        else:
            execution = accept()
    if op.is_recorded:  # Otherwise it is a repeat.
        tasks.enqueue(execution.pk)
    return execution


def _accept(op: Operation, workspace: Workspace, request: Request, route: auto.Route) -> Execution:
    backend = route.backend
    with transaction.atomic():
        running.lock_workspace(workspace)
        if earlier := _repeated(op, workspace, request):
            return earlier
        if request.background or request.tty:
            running.require_room_to_last(workspace, is_terminal=bool(request.tty))
        if not (op.actor.has_slot or request.background):
            running.acquire_slot(workspace, backend.kind)
        if isinstance(backend, ContainerBackend):
            containers.acquire_slot(workspace, backend, is_shared=_may_write(op.actor, backend))
        return _create(op, workspace, request, route)


def _may_write(actor: Actor, backend: Backend) -> bool:
    return actor.has(Scope.WRITE) and not backend.config.is_read_only


def _repeated(op: Operation, workspace: Workspace, request: Request) -> Execution | None:
    for earlier in workspace.executions.filter(name=request.id) if request.id else ():
        if earlier.fingerprint != request.fingerprint():
            message = f"The id {request.id} belongs to an execution with a different request."
            raise DeskhandError("ECONFLICT", message)
        op.detail = {"repeated": True}
        return earlier
    return None


def _route(actor: Actor, workspace: Workspace, request: Request) -> auto.Route:
    with open_store(workspace) as store:
        # A missing directory passes, since a running command may have made it.
        store.tree().resolve(b"" if "cwd" in request.live else request.cwd or b"")
    route = auto.route(workspace, request, actor.has(Scope.WRITE))
    backend, name = route.backend, route.backend.config.id
    _check_live(actor, request, backend)
    if (request.timeout_ms or 0) > backend.longest_timeout_ms:
        is_own = backend.config.timeout_ms
        setting = "its longest timeout" if is_own else "DESKHAND_ISOLATE_TIMEOUT_MS"
        limit = f"{backend.longest_timeout_ms} on the backend {name} ({setting})"
        raise DeskhandError("EINVAL", f"timeout_ms: May be at most {limit}.")
    if request.input is not None:
        if backend.kind != Kind.JAVASCRIPT:
            message = f"input: The backend {name} takes none. Use javascript, or stdin."
            raise DeskhandError("EINVAL", message)
        text = json.dumps(request.input, ensure_ascii=False, separators=(",", ":"))
        settings.ISOLATE.check("value_bytes", len(text.encode(errors="replace")))
    return route


def _check_live(actor: Actor, request: Request, backend: Backend) -> None:
    name = backend.config.id
    if backend.kind != Kind.CONTAINER and "cwd" in request.live:
        message = f"cwd: It is outside /workspace, which is all that the backend {name} has."
        raise DeskhandError("EACCES", message)
    if backend.kind != Kind.CONTAINER and request.live:
        message = f"{min(request.live)}: It needs a container, and the backend {name} is none."
        raise DeskhandError("EINVAL", message)
    if lasting := request.live.keys() & {"background", "session", "kernel"}:
        why = f"{min(lasting)}: It lasts in the workspace's shared container"
        if not actor.has(Scope.WRITE):
            raise Denied("EACCES", f"{why}, which needs the scope write.")
        if backend.config.is_read_only:
            raise DeskhandError("EROFS", f"{why}, and the backend {name} is read-only.")


def _timeout_ms(request: Request, backend: Backend) -> int:
    if request.background and not request.timeout_ms:
        return backend.config.timeout_ms or 0
    return min(request.timeout_ms or int(settings.DEFAULT_TIMEOUT_MS), backend.longest_timeout_ms)


def _create(op: Operation, workspace: Workspace, request: Request, route: auto.Route) -> Execution:
    backend = route.backend
    execution = Execution(
        workspace=workspace,
        name=request.id or uuid.uuid4().hex,
        fingerprint=request.fingerprint(),
        actor=op.actor.name,
        is_code_mode=bool(request.code_mode),
        parent=op.actor.parent,
        may_write=_may_write(op.actor, backend),
        backend=backend.config.id,
        backend_reason=route.reason,
        source=request.source,
        encoding=request.encoding,
        commit=request.commit,
        background=request.background,
        interactive=request.interactive or bool(request.tty),
        tty=bool(request.tty),
        session=request.session or "",
        kernel=request.kernel or "",
        active_in=workspace.id,
    )
    prepared.insert(execution)
    fallback = route.fallback and requests.Fallback(
        route.fallback.config.id,
        _may_write(op.actor, route.fallback),
        _timeout_ms(request, route.fallback),
    )
    requests.spool(
        execution,
        request,
        timeout_ms=_timeout_ms(request, backend),
        fallback=fallback,
        takes_turns=route.takes_turns,
    )
    op.execution, op.target = execution.name, paths.absolute(request.cwd or b"")
    op.detail = {
        "backend": execution.backend,
        "source_sha256": hashlib.sha256(request.source.encode()).hexdigest(),
        "env": sorted(request.env),
        "may_write": execution.may_write,
        **({"code_mode": True} if request.code_mode else {}),
        **({} if request.commit == Commit.ALWAYS else {"commit": request.commit}),
        **{name: value for name, value in request.live.items() if name != "cwd"},
    }
    op.record()
    op.is_recorded = True
    return execution


def run_git(actor: Actor, workspace: Workspace, argv: list[str], **more: Any) -> Execution:
    """Runs the shell's git as an execution, which gives it limits, a diff and an undo. git runs
    nothing else, so it needs neither `exec` nor a workspace that offers the shell."""
    with operation(actor, RUN_GIT, workspace, more["cwd"]) as op:
        with_shell = copy.copy(workspace)
        with_shell.backends = ["shell"]
        request = Request(git.command(argv), backend="shell", takes_turns=True, **more)
        execution = start(replace(actor, scopes=actor.scopes | {Scope.EXEC}), with_shell, request)
        op.execution = execution.name
    return execution


def find(workspace: Workspace, name: str) -> Execution:
    for execution in workspace.executions.filter(name=name):
        return lifecycle.refresh(execution) if execution.status == Status.RUNNING else execution
    raise DeskhandError("ENOENT", f"There is no execution {name}.")


def list_executions(actor: Actor, workspace: Workspace) -> ExecutionQuerySet:
    with operation(actor, LIST, workspace):
        return workspace.executions.all()


def source_previews(
    actor: Actor, wanted: Collection[tuple[uuid.UUID | None, str]], within: Workspace | None = None
) -> dict[tuple[uuid.UUID | None, str], str]:
    """Returns the start of each execution's source, by its workspace's id and its own id."""
    with operation(actor, LIST, within):
        rows = Execution.objects.filter(
            workspace__in={uuid.UUID(int=0), *(pk for pk, _ in wanted if pk)},
            name__in={"", *(name for _, name in wanted)},
        )
        found = rows.values_list("workspace__team", "workspace", "name", Left("source", 500))
        return {
            (pk, name): source
            for team, pk, name, source in found
            if actor.sees(Workspace(id=pk, team_id=team))
        }


def read(actor: Actor, workspace: Workspace, name: str) -> Execution:
    with operation(actor, READ, workspace, execution=name):
        return find(workspace, name)


def open_output(actor: Actor, workspace: Workspace, name: str) -> Execution:
    with operation(actor, OUTPUT, workspace, execution=name):
        return require_output(find(workspace, name))


def require_output(execution: Execution) -> Execution:
    if execution.output_dropped:
        why = "was purged" if execution.purged else f"has expired ({_KEPT_BY})"
        raise DeskhandError("EEXPIRED", f"The output of execution {execution.name} {why}.")
    return execution


@remote("exec.kill")
def kill(actor: Actor, workspace: Workspace, name: str, number: int) -> Execution:
    with operation(actor, KILL, workspace, execution=name) as op:
        op.detail = {"signal": signal.Signals(number).name}
        execution = find(workspace, name)
        cancel(execution, number)
    return execution


def cancel(execution: Execution, number: int) -> None:
    """Ends a queued execution here, and sends the signal to whatever runs any other."""
    if execution.is_final or lifecycle.finish(execution, Status.QUEUED, Result.cancelled()):
        return
    notifications.signals.notify(execution.key.hex, str(int(number)))
    # The worker may be handing it over just now, and hear of this too late.
    deadline = time.monotonic() + _HANDOVER_SECONDS
    while execution.background and locks.is_held(execution.output_path):
        try:
            client.ask(folder_of(execution), "signal", execution=execution.name, signal=int(number))
            return
        except client.NotRunning:
            if time.monotonic() > deadline:
                return
            time.sleep(0.02)


def drop_output(actor: Actor, workspace: Workspace, name: str) -> None:
    """The row stays, so that its id still cannot run a second time."""
    with operation(actor, DROP, workspace, execution=name):
        execution = find(workspace, name)
        if not execution.is_final:
            raise DeskhandError("EBUSY", f"Execution {name} is still running. Kill it first.")
        retention.erase_output(workspace, {execution.pk: execution.key.hex})


def shut_down(workspace: Workspace, backend: Backend) -> None:
    active = list(workspace.executions.active().filter(backend=backend.config.id))
    for execution in active:
        cancel(execution, signal.SIGTERM)
    # One that is still starting its container would otherwise leave it running.
    deadline = time.monotonic() + _CANCEL_SECONDS
    try:
        for execution in active:
            lifecycle.wait(execution, deadline - time.monotonic())
    finally:
        backend.release(workspace)


def stop_withdrawn(workspace: Workspace) -> None:
    """Stops what runs on backends that the workspace no longer offers, or with other settings."""
    if workspace.deleted_at:
        stop_everything(workspace)
        return
    offered = backends.catalog(workspace)
    for name, backend in backends.catalog().items():
        is_outdated = isinstance(backend, ContainerBackend) and backend.is_outdated(workspace)
        if name not in offered or is_outdated:
            shut_down(workspace, backend)
        elif isinstance(backend, ContainerBackend):
            backend.set_keeping(workspace, workspace.keep_system)


def stop_everything(workspace: Workspace) -> None:
    for backend in backends.catalog().values():
        shut_down(workspace, backend)
    housekeeping.remove_copies_of(workspace.folder.name)
