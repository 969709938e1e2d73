"""Which backend runs a request. `auto` is decided here, once, before anything runs."""

from collections.abc import Mapping
from dataclasses import dataclass

from execution import backends
from execution.backends.container import ContainerBackend
from execution.backends.protocol import Backend
from execution.backends.shell import ShellBackend
from execution.egress import loading
from execution.egress.decision import DIRECT
from execution.requests import AUTO, Request
from isolates.shell import routing
from isolates.shell.errors import Doubt
from isolates.shell.terrain import Terrain
from workspaces.models import Workspace
from workspaces.store import DeskhandError, RevisionTree, paths


@dataclass(frozen=True)
class Route:
    backend: Backend
    reason: str = ""
    stands_in: bool = False  # A container could have run it, and it must do as that would.
    takes_turns: bool = False


def offered(workspace: Workspace) -> dict[str, Backend]:
    known = backends.catalog()
    names = known if workspace.backends is None else workspace.backends
    if found := {name: known[name] for name in names if name in known}:
        return found
    message = f"{workspace.name} has no backend: it holds files only. Set its `backends`."
    raise DeskhandError("EINVAL", message)


def named(workspace: Workspace, name: str) -> Backend:
    choices = offered(workspace)
    if name not in choices:
        raise DeskhandError("EINVAL", f"{workspace.name} offers only {', '.join(choices)}.")
    return choices[name]


def route(workspace: Workspace, request: Request, tree: RevisionTree) -> Route:
    if request.backend != AUTO:
        return Route(named(workspace, request.backend))
    choices = offered(workspace)
    shell, container = _first(choices, "shell"), _first(choices, "container")
    if isinstance(shell, ShellBackend) and isinstance(container, ContainerBackend):
        return _weigh(workspace, request, tree, shell, container)
    if only := shell or container:
        return Route(only, "It is the only backend for shell scripts that this workspace offers.")
    message = f"auto runs shell scripts, and {workspace.name} offers only {', '.join(choices)}."
    raise DeskhandError("EINVAL", f"{message} Name a backend.")


def _first(choices: Mapping[str, Backend], kind: str) -> Backend | None:
    of_kind = (backend for backend in choices.values() if backend.kind == kind)
    return min(of_kind, key=lambda backend: backend.config.is_read_only, default=None)


def _weigh(
    workspace: Workspace,
    request: Request,
    tree: RevisionTree,
    shell: ShellBackend,
    container: ContainerBackend,
) -> Route:
    policies = {workspace.policy_for(backend.config.id) for backend in (shell, container)}
    situation = routing.Situation(
        Terrain(tree),
        cwd=paths.absolute(request.cwd),
        env=workspace.env | request.env,
        stdin_bytes=len(request.stdin),
        most_entries=shell.limits.changed_entries,
        has_own_variables=bool(container.options.image) or len(policies) > 1,
    )
    try:
        if (request.timeout_ms or 0) > shell.longest_timeout_ms:
            raise Doubt("its timeout is longer than the shell allows")
        if request.cwd and ((here := tree.get(request.cwd)) is None or not here.is_dir):
            raise Doubt("its working directory is not a plain, stored directory")
        plan = routing.plan(request.source, situation)
        if plan.writes and shell.config.is_read_only:
            raise Doubt("it changes files, and the shell is read-only")
        if plan.uses_network and (
            len(policies) > 1 or loading.in_force(workspace, container.config.id).mode == DIRECT
        ):
            raise Doubt("it uses the network, and the shell's is not the container's")
        if plan.uses_files and workspace.local_paths:
            raise Doubt("only the container has the workspace's local paths")
        if plan.uses_files and container.is_busy(workspace):
            raise Doubt("commands or jobs in it may have files that are not yet stored")
    except Doubt as doubt:
        why = _storable(str(doubt))
        if routing.needs_the_shell(request.source):
            return Route(shell, "Only the shell has `artifacts` and `assets`.", takes_turns=True)
        if trouble := container.why_unavailable(may_be_stale=True):
            return Route(shell, f"It may need the container ({why}), but there is none. {trouble}")
        dropped = " That is read-only, so nothing is kept." * container.config.is_read_only
        return Route(container, f"It needs the container: {why}.{dropped}")
    return Route(shell, "The shell has all that it needs.", True, plan.writes)


def _storable(text: str) -> str:
    return text.replace("\0", "...").encode(errors="replace").decode()[:300]
