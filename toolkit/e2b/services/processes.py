"""A sandbox's processes, which are its running executions. Each has the pid of its bash."""

import shlex

from execution.models import Execution
from execution.services import containers, executions
from primitives.errors import DeskhandError
from workspaces.access import Actor
from workspaces.models import Workspace

BASH = ["/bin/bash", "-l", "-c"]
_TERMINAL = ["/bin/bash", "-i", "-l"]


def source_of(argv: list[str]) -> str:
    """Every execution's bash has read the profile. A login shell would reset its PATH."""
    if argv[:-1] == BASH:
        return argv[-1]
    return "exec bash" if argv == _TERMINAL else f"exec {shlex.join(argv)}"


def pid_of(execution: Execution) -> int | None:
    """Returns None if it has not started."""
    if execution.is_final:
        return execution.reported("pid") or None
    return containers.pids(execution.workspace, execution.backend, "commands").get(execution.name)


def _pids(workspace: Workspace) -> dict[str, int]:
    return containers.pids(workspace, containers.usual_name(workspace), "commands")


def list_processes(actor: Actor, workspace: Workspace) -> dict[int, Execution]:
    rows, pids = executions.list_executions(actor, workspace), _pids(workspace)
    return {pids[one.name]: one for one in rows.filter(name__in=pids).order_by("pk")}


def name_of(workspace: Workspace, pid: int) -> str:
    """Returns its execution's id. The service that is then called checks permission."""
    for name, own in _pids(workspace).items():
        if own == pid:
            return name
    raise DeskhandError("ENOENT", f"No command with the pid {pid} is running.")
