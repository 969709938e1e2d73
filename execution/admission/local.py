"""This node's shared containers, each by its folder's name."""

from contextlib import suppress

from computerd import client
from execution import backends
from execution.container_registry import backend_in, containers_folder, workspace_id_in
from primitives.errors import DeskhandError
from workspaces.models import Workspace
from workspaces.store import locks


def running() -> set[str]:
    held = [path.stem for path in containers_folder().glob("*.lock") if locks.is_held(path)]
    shared = backends.container_names() if held else ()
    return {name for name in held if backend_in(name) in shared}


def ended() -> set[str]:
    """Returns the containers that have ended and are not yet swept away."""
    return {path.stem for path in containers_folder().glob("*.lock") if not locks.is_held(path)}


def idle_seconds(name: str) -> float | None:
    """Returns None for a busy container, and infinity for one that is stopping anyway."""
    try:
        return client.idle_seconds(containers_folder() / name)
    except client.NotRunning:
        return float("inf")
    except (DeskhandError, OSError):
        return None


def longest_idle(names: set[str]) -> list[str]:
    """Returns those that are idle, with the longest idle first."""
    idle = {name: seconds for name in names if (seconds := idle_seconds(name)) is not None}
    return sorted(idle, key=idle.__getitem__, reverse=True)


def evict(name: str, limit: str) -> None:
    """Stops the container, unless it has found work meanwhile."""
    with suppress(DeskhandError):
        if client.stop_if_idle(containers_folder() / name):
            record_eviction(name, {"limit": limit})


def record_eviction(name: str, detail: dict[str, object]) -> None:
    for workspace in Workspace.objects.filter(pk=workspace_id_in(name)):
        workspace.record_event("container.evict", target=backend_in(name), detail=detail)
