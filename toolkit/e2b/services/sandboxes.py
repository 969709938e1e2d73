"""A sandbox's life: making it, its timeout, pausing it and forking it."""

import json
import logging
import secrets
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from execution.models import Template
from execution.services import containers
from primitives.errors import DeskhandError
from sharing.services import previews
from toolkit.e2b.models import Sandbox
from toolkit.e2b.services import credentials, network
from workspaces.access import Action, Actor, Operation, find_workspace, gate, operation
from workspaces.errors import Throttled
from workspaces.models import Scope, Workspace
from workspaces.placement import placement, remote
from workspaces.services import forks, policy_assignment, workspaces

log = logging.getLogger(__name__)

# A sandbox's id opens its ports, and its timeout deletes a workspace.
SCOPES = (Scope.MANAGE, Scope.EXEC, Scope.WRITE)
CREATE = Action("sandbox.create", SCOPES, team_wide=True)
LIST = Action("sandbox.list", SCOPES)
READ = Action("sandbox.read", SCOPES, needs_files=False)
CONNECT = Action("sandbox.connect", SCOPES, atomic=True, needs_files=False)
UPDATE = Action("sandbox.update", SCOPES, atomic=True, needs_files=False)
PAUSE = Action("sandbox.pause", SCOPES, atomic=True, stops=True)
KILL = Action("sandbox.kill", SCOPES, needs_files=False, stops=True)
FORK = Action("sandbox.fork", SCOPES, team_wide=True)

STANDARD_TEMPLATES = ("base", "code-interpreter-v1")
# The workspace is the home directory, and these must not enter its history.
_LOCAL_PATHS = (".git-credentials", ".netrc", ".ssh")


def _name(actor: Actor, key: str | None = None) -> str:
    """A token's key always gives the same name, which only one workspace can have."""
    unique = previews.signature("sandbox name", f"{actor.name} {key or secrets.token_hex()}")
    return f"sbx{unique}"[: credentials.NAME_LENGTH]


def _in(seconds: float) -> datetime:
    return timezone.now() + timedelta(seconds=seconds)


def find(actor: Actor, action: Action, sandbox_id: str) -> Sandbox:
    sandbox, name = credentials.with_id(sandbox_id), sandbox_id[: credentials.NAME_LENGTH]
    if sandbox is None or not actor.sees(sandbox.workspace):
        Operation(actor, action, target=name).deny("ENOENT", f"There is no sandbox {name}.")
    sandbox.workspace = find_workspace(actor, action, sandbox.workspace.name)
    return sandbox


def _template(actor: Actor, name: str) -> dict[str, str]:
    """The team's own template wins over E2B's usual ones, which mean the standard image."""
    is_own = Template.objects.filter(team=actor.team_id, name=name).exists()
    return {"template": name} if is_own or name not in STANDARD_TEMPLATES else {}


def create(
    actor: Actor,
    template: str,
    seconds: int,
    metadata: dict[str, str],
    env: dict[str, str],
    wants_internet: bool | None,
    key: str | None,
    **settings: Any,
) -> Sandbox:
    """Repeating a `key` returns the sandbox that it made."""
    name, asked = _name(actor, key), [template, seconds, metadata, env, wants_internet, settings]
    fingerprint = previews.signature("sandbox request", json.dumps(asked, sort_keys=True))
    if key and (earlier := credentials.living().filter(name=name).first()):
        if earlier.fingerprint != fingerprint:
            message = "The idempotency key belongs to a sandbox with a different request."
            raise DeskhandError("ECONFLICT", message)
        return connect(actor, earlier, seconds)
    fields = {
        "egress": {"default": network.policy(actor, wants_internet, metadata)},
        "local_paths": list(_LOCAL_PATHS),
        "expires_at": _in(seconds + 60),  # After a crash here, it goes by itself.
        **_template(actor, template),
    }
    try:
        made = workspaces.create(
            actor, name=name, labels=metadata, env=env, is_user_home=True, **fields
        )
    except DeskhandError as error:
        if key and error.code == "EEXIST" and Workspace.objects.filter(name=name, deleted_at=None):
            raise Throttled("A sandbox with this idempotency key is being made or ended.") from None
        raise
    known_by = {"name": name, "template": template, "fingerprint": fingerprint}
    return _adopt(actor, Sandbox(workspace=made, **known_by, **settings), seconds)


def _adopt(actor: Actor, sandbox: Sandbox, seconds: int) -> Sandbox:
    with transaction.atomic():
        _run_until(sandbox, _in(seconds))
        sandbox.tokens.add(actor.token_id or 0)
    return sandbox


def _save(sandbox: Sandbox, expires_at: datetime | None) -> None:
    sandbox.save()
    sandbox.workspace.expires_at = expires_at
    sandbox.workspace.save(update_fields=["expires_at"])


def _run_until(sandbox: Sandbox, end: datetime) -> None:
    sandbox.paused_at, sandbox.pauses_at = None, end if sandbox.pauses_at_timeout else None
    _save(sandbox, None if sandbox.pauses_at_timeout else end)


def _keep_paused(sandbox: Sandbox, since: datetime) -> None:
    sandbox.paused_at, sandbox.pauses_at, kept = since, None, sandbox.paused_seconds
    _save(sandbox, None if kept is None else since + timedelta(seconds=kept))


def _locked(sandbox: Sandbox) -> Sandbox:
    """It is read again, since its timeout or another call may have changed it."""
    for current in credentials.living().select_for_update().filter(pk=sandbox.pk):
        return current
    raise DeskhandError("ENOENT", f"There is no sandbox {sandbox.name}.")


def list_sandboxes(actor: Actor) -> QuerySet[Sandbox]:
    with operation(actor, LIST):
        rows = credentials.living().filter(workspace__team=actor.team_id)
        return rows.filter(workspace=actor.workspace_id) if actor.workspace_id else rows


def read(actor: Actor, sandbox: Sandbox) -> Sandbox:
    with operation(actor, READ, sandbox.workspace):
        return sandbox


def connect(actor: Actor, sandbox: Sandbox, seconds: int) -> Sandbox:
    """Resumes one that is paused. It never shortens the time that a running one has left."""
    with operation(actor, CONNECT, sandbox.workspace) as op:
        sandbox = _locked(sandbox)
        op.detail = {"resumed": bool(sandbox.paused_at), "timeout": seconds}
        if sandbox.ends_at and sandbox.ends_at < _in(seconds):
            _run_until(sandbox, _in(seconds))
        sandbox.tokens.add(actor.token_id or 0)
    return sandbox


def set_timeout(actor: Actor, sandbox: Sandbox, seconds: int) -> None:
    with operation(actor, UPDATE, sandbox.workspace) as op:
        op.detail = {"timeout": seconds}
        _run_until(require_unpaused(_locked(sandbox)), _in(seconds))


def set_paused_retention(actor: Actor, sandbox: Sandbox, seconds: int | None) -> None:
    with operation(actor, UPDATE, sandbox.workspace) as op:
        op.detail, sandbox = {"paused_retention": seconds}, _locked(sandbox)
        sandbox.paused_seconds = seconds
        if sandbox.paused_at:
            _keep_paused(sandbox, sandbox.paused_at)
        else:
            sandbox.save()


def set_network(actor: Actor, sandbox: Sandbox, wants_internet: bool) -> None:
    policy = network.policy(actor, wants_internet, sandbox.workspace.labels)
    workspaces.update(actor, sandbox.workspace, egress={"default": policy})


def require_unpaused(sandbox: Sandbox) -> Sandbox:
    if sandbox.paused_at:
        raise DeskhandError("ECONFLICT", f"The sandbox {sandbox.name} is paused.")
    return sandbox


@remote("e2b.stop")
def _stop(workspace: Workspace) -> None:
    containers.stop(Actor("system", workspace.team_id), workspace, containers.usual_name(workspace))


def pause(actor: Actor, sandbox: Sandbox) -> None:
    """Stops its container, which keeps its files and loses its processes."""
    with operation(actor, PAUSE, sandbox.workspace):
        _keep_paused(require_unpaused(_locked(sandbox)), timezone.now())
        sandbox.watchers.all().delete()
    placement.call_if_at_home(sandbox.workspace, _stop)


def pause_timed_out() -> None:
    for sandbox in credentials.living().filter(pauses_at__lte=timezone.now()):
        # Its timeout may have been extended while another one was stopping.
        if Sandbox.objects.filter(pk=sandbox.pk, pauses_at=sandbox.pauses_at).exists():
            try:
                pause(Actor("system", sandbox.workspace.team_id), sandbox)
            except DeskhandError as error:
                log.warning("The sandbox %s was not paused: %s", sandbox, error)


def commit_work(actor: Actor, sandbox: Sandbox) -> None:
    """A copy is to have what running commands have written so far."""
    containers.sync(actor, sandbox.workspace, containers.usual_name(sandbox.workspace))


def fork(actor: Actor, source: Sandbox, seconds: int) -> Sandbox:
    name = _name(actor)
    with gate(actor, FORK, source.workspace):
        policy_assignment.check_assignment(actor, {}, source.workspace.egress)
    made = forks.fork(actor, source.workspace, name, expires_at=_in(seconds + 60))
    inherited = ("template", "has_public_ports", "pauses_at_timeout", "paused_seconds")
    fields = {field: getattr(source, field) for field in inherited}
    return _adopt(actor, Sandbox(workspace=made, name=name, **fields), seconds)
