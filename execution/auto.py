"""The `auto` backend, which uses the shell for plain file work and the container for all else.

`route` chooses when the request arrives. It goes by an allowlist, since a list of doubts would be
wrong about everything that it had not thought of. `attempt` runs in the worker. If the shell gives
up, its draft and output are dropped and the container runs the script, so it takes effect once.
"""

import time
from dataclasses import dataclass, replace
from functools import partial

from django.db import transaction

from audit import prepared
from computerd import client
from egress import loading, sandbox
from execution import backends
from execution.admission import containers, running
from execution.backends import turns
from execution.backends.base import Backend, Channel, Invocation, Result
from execution.backends.container import ContainerBackend
from execution.backends.shell import GaveUp, ShellBackend
from execution.models import Execution
from execution.requests import AUTO, Fallback, Request
from execution.system import stacks
from isolates.shell import allowlist
from isolates.shell.errors import Unsupported
from isolates.shell.nodes import UNKNOWN
from primitives.errors import DeskhandError
from workspaces.errors import Throttled
from workspaces.models import Workspace
from workspaces.quotas import limits
from workspaces.store import locks

_ATTEMPT_SECONDS = 5
_SLOT_WAIT_SECONDS = 30
_POLL_SECONDS = 0.2
_IN_USE = "the running one may have programs, settings and files of its own"


@dataclass(frozen=True)
class Route:
    backend: Backend
    reason: str = ""
    fallback: ContainerBackend | None = None  # It runs the script if the shell gives up.
    takes_turns: bool = False


def route(workspace: Workspace, request: Request, may_write: bool) -> Route:
    """`may_write` says whether the caller has the scope, even if a backend is read-only."""
    if request.backend != AUTO:
        return Route(backends.named(workspace, request.backend))
    choices = backends.offered(workspace)
    shell, container = backends.first(choices, "shell"), backends.first(choices, "container")
    if isinstance(container, ContainerBackend) and request.live:
        return Route(container, _container_reason(container, f"it has `{min(request.live)}`"))
    if isinstance(shell, ShellBackend) and isinstance(container, ContainerBackend):
        return _choose(workspace, request, may_write, shell, container)
    if only := shell or container:
        return Route(only, "It is the only backend for shell scripts that this workspace offers.")
    message = f"auto runs shell scripts, and {workspace.name} offers only {', '.join(choices)}."
    raise DeskhandError("EINVAL", f"{message} Name a backend.")


def _choose(
    workspace: Workspace,
    request: Request,
    may_write: bool,
    shell: ShellBackend,
    container: ContainerBackend,
) -> Route:
    if may_write and _is_in_use(workspace, container):
        return Route(container, _container_reason(container, _IN_USE))
    if not (why := _why_not_shell(workspace, request, shell, container)):
        try:
            writes = allowlist.check(request.source)
        except Unsupported as unlisted:
            why = f"plain file work does not include {unlisted}"
        else:
            return Route(shell, "It is plain file work.", container, takes_turns=writes)
    if reason := _no_container_reason(workspace, container, why):
        return Route(shell, reason)
    return Route(container, _container_reason(container, why))


def _why_not_shell(
    workspace: Workspace, request: Request, shell: ShellBackend, container: ContainerBackend
) -> str:
    if stacks.exist(workspace, container.config.id):
        return "it has programs or settings of its own"
    if container.options.image:
        return "its image has programs of its own"
    if workspace.local_paths:
        return "the workspace has local paths"
    # Many variables steer bash, its C library or a command, and no list of them would be whole.
    if workspace.env or request.env:
        return "it has variables in `env`"
    if (request.timeout_ms or 0) > shell.longest_timeout_ms:
        return "its timeout is longer than the shell allows"
    return ""


def _is_in_use(workspace: Workspace, container: ContainerBackend) -> bool:
    """Says whether the shared container runs or is about to. It may then have programs, settings
    and files that no revision holds."""
    # Executions are read first: one that ends in between has started the container by then.
    backend = container.config.id
    waiting = prepared.select(Execution, active_in=workspace.id, backend=backend, may_write=True)
    return bool(waiting) or locks.is_held(client.lock_path(container.folder(workspace)))


def _container_reason(container: ContainerBackend, why: str) -> str:
    dropped = " That is read-only, so nothing is kept." * container.config.is_read_only
    return f"It needs the container: {_readable(why)}.{dropped}"


def _no_container_reason(workspace: Workspace, container: ContainerBackend, why: str) -> str:
    """Returns why the shell takes every script, or "" if a container can start."""
    teams = limits.of(workspace.team_id).containers
    is_barred = teams is not None and teams.most == 0
    trouble = (
        "Its team may run none." if is_barred else container.why_unavailable(may_be_stale=True)
    )
    wish = f"It may need the container ({_readable(why)}), but there is none."
    return f"{wish} {trouble}" if trouble else ""


def _readable(text: str) -> str:
    """The reason may quote a word of the script, in which an expansion is shown as dots."""
    return text.replace(UNKNOWN, "...").encode(errors="replace").decode()[:300]


def attempt(
    shell: ShellBackend, invocation: Invocation, fallback: Fallback, channel: Channel
) -> Result:
    execution, container = invocation.execution, backends.get(fallback.backend)
    if not isinstance(container, ContainerBackend):
        raise DeskhandError("EUNAVAILABLE", f"The backend {fallback.backend} has been replaced.")
    may_write = fallback.may_write and not container.config.is_read_only
    with turns.taken(invocation, channel, 2 * _ATTEMPT_SECONDS):
        try:
            # A command may have been accepted for the container while this one waited.
            if may_write and _is_in_use(execution.workspace, container):
                raise GaveUp(_IN_USE)
            return shell.attempt(
                invocation, channel, min(invocation.timeout_ms, _ATTEMPT_SECONDS * 1000)
            )
        except GaveUp as gave_up:
            why = str(gave_up)
    if reason := _no_container_reason(execution.workspace, container, why):
        prepared.update(Execution, {"pk": execution.pk}, backend_reason=reason)
        execution.backend_reason = reason
        return shell.run(invocation, channel)
    move = partial(_move, execution, container, may_write, _container_reason(container, why))
    # The request has been accepted, so it is too late for a 429.
    deadline = time.monotonic() + min(fallback.timeout_ms / 1000, _SLOT_WAIT_SECONDS)
    while not channel.signal:
        try:
            containers.making_room(move)
        except Throttled as full:
            if time.monotonic() > deadline:
                message = f"It needs the container, and did not run. {full.message}"
                raise DeskhandError(full.code, message) from None
            time.sleep(_POLL_SECONDS)
        else:
            policy = loading.in_force(execution.workspace, fallback.backend)
            env = sandbox.placeholders(policy)
            invocation = replace(invocation, policy=policy, env=env, timeout_ms=fallback.timeout_ms)
            return container.run(invocation, channel)
    return Result.cancelled()


def _move(execution: Execution, container: ContainerBackend, may_write: bool, reason: str) -> None:
    """Admits the execution again, as if it had asked for the container."""
    name = container.config.id
    with transaction.atomic():
        workspace = running.lock_workspace(execution.workspace)
        backends.named(workspace, name)
        if not execution.parent:
            running.require_unreserved_slot()
        containers.acquire_slot(workspace, container, is_shared=may_write)
        changed = {"backend": name, "backend_reason": reason, "may_write": may_write}
        prepared.update(Execution, {"pk": execution.pk}, **changed)
        execution.record_event("exec.retry", detail={"backend": name, "may_write": may_write})
    vars(execution).update(changed)
