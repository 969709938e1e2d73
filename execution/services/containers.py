"""Inspecting, syncing and stopping a workspace's container, and its background jobs."""

from contextlib import suppress
from typing import Any

from computerd import client
from computerd.files.syncer import Captured
from execution import backends
from execution.backends.container import ContainerBackend
from execution.services.executions import shut_down
from primitives.errors import DeskhandError
from workspaces.access import Action, Actor, operation
from workspaces.models import Scope, Workspace
from workspaces.services.revisions import audit_revisions
from workspaces.stores import open_store

READ = Action("container.read", (Scope.READ,))
STOP = Action("container.stop", (Scope.EXEC,), stops=True)
SYNC = Action("container.sync", (Scope.EXEC, Scope.WRITE))
LIST_JOBS = Action("process.list", (Scope.READ,))
KILL_JOB = Action("process.kill", (Scope.EXEC,), stops=True)


def _container(workspace: Workspace, name: str) -> ContainerBackend:
    backend = backends.named(workspace, name)
    if not isinstance(backend, ContainerBackend):
        raise DeskhandError("EINVAL", f"The backend {name} has no container.")
    return backend


def _ask(workspace: Workspace, backend: str, op: str, **fields: Any) -> Any:
    return client.ask(_container(workspace, backend).folder(workspace), op, **fields)


def _audit_revisions(workspace: Workspace) -> None:
    with open_store(workspace) as store:
        audit_revisions(workspace, store)


def read(actor: Actor, workspace: Workspace, backend: str) -> dict[str, Any]:
    with operation(actor, READ, workspace, backend):
        with suppress(client.NotRunning):
            found = _ask(workspace, backend, "status")
            return {"state": "running", "runtime": found["runtime"], "files": found["files"]}
        return {"state": "stopped", "runtime": None, "files": None}


def stop(actor: Actor, workspace: Workspace, backend: str) -> None:
    with operation(actor, STOP, workspace, backend):
        shut_down(workspace, _container(workspace, backend))
        _audit_revisions(workspace)


def sync(actor: Actor, workspace: Workspace, backend: str) -> dict[str, Any]:
    with operation(actor, SYNC, workspace, backend) as op:
        synced: dict[str, Any]
        try:
            synced = _ask(workspace, backend, "sync", actor=actor.name)
        except client.NotRunning:
            synced = Captured().as_json()
        op.is_recorded = synced["revision"] is not None
        _audit_revisions(workspace)
        return synced


def list_jobs(actor: Actor, workspace: Workspace, backend: str) -> list[dict[str, Any]]:
    with operation(actor, LIST_JOBS, workspace, backend):
        with suppress(client.NotRunning):
            return list(_ask(workspace, backend, "jobs"))
        return []


def kill_job(actor: Actor, workspace: Workspace, backend: str, pid: int) -> None:
    with operation(actor, KILL_JOB, workspace, str(pid)):
        try:
            _ask(workspace, backend, "kill_job", pid=pid)
        except client.NotRunning:
            raise DeskhandError("ENOENT", f"There is no background job {pid}.") from None
