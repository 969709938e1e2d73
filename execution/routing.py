"""Which backend runs a request. `auto` takes the container, unless the allowlist has the script."""

from collections.abc import Mapping
from dataclasses import dataclass

from audit import prepared
from computerd import client
from execution import backends
from execution.backends.container import ContainerBackend
from execution.backends.protocol import Backend
from execution.backends.shell import ShellBackend
from execution.models import Execution
from execution.requests import AUTO, Request
from isolates.shell import allowlist
from isolates.shell.errors import Unsupported
from primitives.errors import DeskhandError
from workspaces.models import Workspace
from workspaces.quotas import limits
from workspaces.store import locks

IN_USE = "the running one may have programs, settings and files of its own"


@dataclass(frozen=True)
class Route:
    backend: Backend
    reason: str = ""
    fallback: ContainerBackend | None = None  # It runs the script if the shell gives up.
    takes_turns: bool = False


def offered(workspace: Workspace) -> dict[str, Backend]:
    if found := backends.catalog(workspace):
        return found
    message = f"{workspace.name} has no backend: it holds files only. Set its `backends`."
    raise DeskhandError("EINVAL", message)


def named(workspace: Workspace, name: str) -> Backend:
    choices = offered(workspace)
    if name not in choices:
        raise DeskhandError("EINVAL", f"{workspace.name} offers only {', '.join(choices)}.")
    return choices[name]


def route(workspace: Workspace, request: Request, may_write: bool) -> Route:
    """`may_write` is about the caller, whatever the backend."""
    if request.backend != AUTO:
        return Route(named(workspace, request.backend))
    choices = offered(workspace)
    shell, container = _first(choices, "shell"), _first(choices, "container")
    if isinstance(shell, ShellBackend) and isinstance(container, ContainerBackend):
        return _weigh(workspace, request, may_write, shell, container)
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
    may_write: bool,
    shell: ShellBackend,
    container: ContainerBackend,
) -> Route:
    if may_write and is_in_use(workspace, container):
        return Route(container, needs(container, IN_USE))
    if not (why := _beyond_the_shell(workspace, request, shell, container)):
        try:
            writes = allowlist.check(request.source)
        except Unsupported as unlisted:
            why = f"plain file work does not include {unlisted}"
        else:
            return Route(shell, "It is plain file work.", container, takes_turns=writes)
    if reason := lacks(workspace, container, why):
        return Route(shell, reason)
    return Route(container, needs(container, why))


def _beyond_the_shell(
    workspace: Workspace, request: Request, shell: ShellBackend, container: ContainerBackend
) -> str:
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


def is_in_use(workspace: Workspace, container: ContainerBackend) -> bool:
    """Whether the shared container runs, or is about to. It may then have programs, settings and
    files that no revision holds."""
    # Executions are read first: one that ends in between has started the container by then.
    backend = container.config.id
    waiting = prepared.select(Execution, active_in=workspace.id, backend=backend, may_write=True)
    return bool(waiting) or locks.is_held(client.lock_path(container.folder(workspace)))


def needs(container: ContainerBackend, why: str) -> str:
    dropped = " That is read-only, so nothing is kept." * container.config.is_read_only
    return f"It needs the container: {_storable(why)}.{dropped}"


def lacks(workspace: Workspace, container: ContainerBackend, why: str) -> str:
    """Gives the reason for the shell to take everything, if no container can start."""
    teams = limits.of(workspace.team_id).containers
    is_barred = teams is not None and teams.most == 0
    trouble = (
        "Its team may run none." if is_barred else container.why_unavailable(may_be_stale=True)
    )
    wish = f"It may need the container ({_storable(why)}), but there is none."
    return f"{wish} {trouble}" if trouble else ""


def _storable(text: str) -> str:
    return text.replace("\0", "...").encode(errors="replace").decode()[:300]
