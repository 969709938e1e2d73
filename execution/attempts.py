"""A script that `auto` tries in the shell. If the shell gives up, the container runs it instead.

The attempt has no effect but on its draft and its output, and both are dropped. So the script
still runs once.
"""

import time
from dataclasses import replace
from functools import partial

from django.conf import settings
from django.db import transaction

from audit import prepared
from egress import loading, sandbox
from execution import backends, routing
from execution.admission import containers, running
from execution.backends import turns
from execution.backends.container import ContainerBackend
from execution.backends.protocol import Channel, Job, Result
from execution.backends.shell import GaveUp, ShellBackend
from execution.models import Execution, Kind
from execution.requests import Fallback
from primitives.errors import DeskhandError
from workspaces.errors import Throttled
from workspaces.models import Workspace

_ATTEMPT_SECONDS = 5
_PLACE_SECONDS = 30
_POLL_SECONDS = 0.2


def run(shell: ShellBackend, job: Job, fallback: Fallback, channel: Channel) -> Result:
    execution, container = job.execution, backends.get(fallback.backend)
    if not isinstance(container, ContainerBackend):
        raise DeskhandError("EUNAVAILABLE", f"The backend {fallback.backend} has been replaced.")
    may_write = fallback.may_write and not container.config.is_read_only
    with turns.taken(job, channel, 2 * _ATTEMPT_SECONDS):
        try:
            # A command may have been accepted for the container while this one waited.
            if may_write and routing.is_in_use(execution.workspace, container):
                raise GaveUp(routing.IN_USE)
            return shell.attempt(job, channel, min(job.timeout_ms, _ATTEMPT_SECONDS * 1000))
        except GaveUp as gave_up:
            why = str(gave_up)
    if reason := routing.lacks(execution.workspace, container, why):
        prepared.update(Execution, {"pk": execution.pk}, backend_reason=reason)
        return shell.run(job, channel)
    move = partial(_move, execution, container, may_write, routing.needs(container, why))
    # The request has been accepted, so it is too late for a 429.
    deadline = time.monotonic() + min(fallback.timeout_ms / 1000, _PLACE_SECONDS)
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
            job = replace(job, policy=policy, env=env, timeout_ms=fallback.timeout_ms)
            turns.wait_for_writer(job, channel)
            return container.run(job, channel)
    return Result.cancelled()


def _move(execution: Execution, container: ContainerBackend, may_write: bool, reason: str) -> None:
    """Admits it as if it had asked for the container."""
    name = container.config.id
    with transaction.atomic():
        found = prepared.select(
            Workspace, for_update=True, pk=execution.workspace_id, deleted_at=None
        )
        if not found:
            raise DeskhandError("ENOENT", f"The workspace {execution.workspace.name} was deleted.")
        routing.named(workspace := found[0], name)
        _require_unreserved_place(execution)
        containers.acquire_slot(workspace, container, is_shared=may_write)
        changed = {"backend": name, "backend_reason": reason, "may_write": may_write}
        prepared.update(Execution, {"pk": execution.pk}, **changed)
        detail = {"backend": name, "may_write": may_write}
        execution.record_event("exec.retry", detail=detail)
    vars(execution).update(changed)


def _require_unreserved_place(execution: Execution) -> None:
    """Its place may be one of those that are kept for isolates."""
    most = settings.MAX_RUNNING_TOTAL
    others = running.on_this_node().filter(backend__in=backends.of_kind(Kind.CONTAINER))
    if not execution.parent and others.count() >= most:
        limit = f"{most} executions at once (DESKHAND_MAX_RUNNING_TOTAL)"
        raise Throttled(f"The server may run {limit}.")
