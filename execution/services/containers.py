"""Inspecting, syncing and stopping a workspace's container, and its jobs and ports."""

from contextlib import suppress
from typing import Any, Literal

from computerd import client
from computerd.files.syncer import Captured
from execution import backends
from execution.backends.container import ContainerBackend, folder_of
from execution.models import Execution, Kind
from execution.services.executions import kill, shut_down
from execution.system import publishing, stacks
from primitives.errors import DeskhandError
from workspaces.access import Action, Actor, operation
from workspaces.errors import suppress_codes
from workspaces.models import Scope, Workspace
from workspaces.services.revisions import audit_revisions
from workspaces.stores import open_store

READ = Action("container.read", (Scope.READ,))
STOP = Action("container.stop", (Scope.EXEC,), stops=True)
SYNC = Action("container.sync", (Scope.EXEC, Scope.WRITE))
LIST_JOBS = Action("process.list", (Scope.READ,))
KILL_JOB = Action("process.kill", (Scope.EXEC,), stops=True)
LIST_PORTS = Action("port.list", (Scope.READ,))
CONNECT = Action("port.connect", (Scope.EXEC, Scope.WRITE))


def usual_backend(workspace: Workspace) -> str | None:
    """Names the backend whose container `auto` uses."""
    found = backends.first(backends.catalog(workspace), Kind.CONTAINER)
    return found.config.id if found else None


def usual_name(workspace: Workspace) -> str:
    """If the workspace offers no container, using this name says so."""
    return usual_backend(workspace) or Kind.CONTAINER.value


def usual(workspace: Workspace) -> ContainerBackend:
    return container_named(workspace, usual_name(workspace))


def offered(workspace: Workspace) -> list[str]:
    return [name for name, one in backends.catalog(workspace).items() if one.kind == Kind.CONTAINER]


def container_named(workspace: Workspace, name: str) -> ContainerBackend:
    backend = backends.named(workspace, name)
    if not isinstance(backend, ContainerBackend):
        raise DeskhandError("EINVAL", f"The backend {name} has no container.")
    return backend


def _ask(workspace: Workspace, backend: str, op: str, **fields: Any) -> Any:
    return client.ask(container_named(workspace, backend).folder(workspace), op, **fields)


def _audit_revisions(workspace: Workspace) -> None:
    with open_store(workspace) as store:
        audit_revisions(workspace, store)


def read(actor: Actor, workspace: Workspace, backend: str) -> dict[str, Any]:
    with operation(actor, READ, workspace, backend):
        row = stacks.row_of(workspace, backend)
        state = {"state": "stopped", "runtime": None, "files": None}
        with suppress(client.NotRunning):
            found = _ask(workspace, backend, "status")
            state = {"state": "running", "runtime": found["runtime"], "files": found["files"]}
        return {**state, "system_bytes": row.size, "saved_at": row.saved_at}


def stop(actor: Actor, workspace: Workspace, backend: str, *, reset: bool = False) -> None:
    """`reset` also discards the system files, if the actor may write."""
    with operation(actor, STOP, workspace, backend) as op:
        container, reset = container_named(workspace, backend), reset and actor.has(Scope.WRITE)
        op.detail = {"reset": reset}
        if reset:
            container.set_keeping(workspace, False)  # A last save would be wasted.
        shut_down(workspace, container)
        _audit_revisions(workspace)
        if reset:
            stacks.reset(workspace, backend, container.chosen_options)
        else:
            publishing.publish(workspace, backend)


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


def commit_work_of(execution: Execution) -> None:
    """What it has written so far would otherwise wait for the timer."""
    if execution.is_continuous and not execution.is_final:
        with suppress(client.NotRunning):
            client.ask(folder_of(execution), "commit_jobs")
            _audit_revisions(execution.workspace)


def pids(workspace: Workspace, backend: str, of: Literal["commands", "kernels"]) -> dict[str, int]:
    """Gives those of running commands by their execution, or those of kernels by their session."""
    with suppress(client.NotRunning):
        return dict(_ask(workspace, backend, "pids")[of])
    return {}


def ports(workspace: Workspace, backend: str) -> list[dict[str, Any]]:
    with suppress(client.NotRunning):
        return list(_ask(workspace, backend, "ports"))
    return []


def list_ports(actor: Actor, workspace: Workspace, backend: str) -> list[dict[str, Any]]:
    with operation(actor, LIST_PORTS, workspace, backend):
        return ports(workspace, backend)


def valid_port(number: int) -> int:
    if not 0 < number < 65536:
        raise DeskhandError("EINVAL", "A port is a number from 1 to 65535.")
    return number


def open_port(workspace: Workspace, backend: str, port: int) -> client.Connection:
    """The connection starts inside the container, so it needs and gives no network."""
    try:
        folder = container_named(workspace, backend).folder(workspace)
        return client.Connection(folder, "connect", port=port)
    except client.NotRunning:
        message = f"Nothing listens on port {port}: the container is not running."
        raise DeskhandError("ECONNREFUSED", message) from None


def connect(actor: Actor, workspace: Workspace, backend: str, port: int) -> client.Connection:
    with operation(actor, CONNECT, workspace, str(port)) as op:
        op.detail = {"backend": backend}
        return open_port(workspace, backend, port)


def kill_with_jobs(actor: Actor, workspace: Workspace, name: str, number: int) -> Execution:
    """Kills an execution, or the jobs that it left if it has ended."""
    execution = kill(actor, workspace, name, number)
    if execution.is_final:
        _kill_jobs_left_by(actor, execution)
    return execution


def _kill_jobs_left_by(actor: Actor, execution: Execution) -> None:
    workspace, backend = execution.workspace, execution.backend
    if backend not in backends.container_names():
        return
    jobs = [
        one for one in list_jobs(actor, workspace, backend) if one["execution"] == execution.name
    ]
    jobs = [one for one in jobs if not one["is_kernel"]]  # It only ran that cell last.
    for job in jobs:
        if job["ppid"] not in (one["pid"] for one in jobs):
            with suppress_codes("ENOENT"):
                kill_job(actor, workspace, backend, job["pid"])


def kill_job(actor: Actor, workspace: Workspace, backend: str, pid: int) -> None:
    with operation(actor, KILL_JOB, workspace, str(pid)):
        try:
            _ask(workspace, backend, "kill_job", pid=pid)
        except client.NotRunning:
            raise DeskhandError("ENOENT", f"There is no background job {pid}.") from None
