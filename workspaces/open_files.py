"""What a change from outside asks of a workspace's running processes before it is made.

Ask before taking the store's lock, which a container may be waiting for.
"""

from collections.abc import Callable, Iterable
from typing import Protocol

from workspaces.models import Workspace
from workspaces.store.in_use import FilesInUse, Writer

# It gives the paths that are about to change, and is called only if a container runs.
Targets = Callable[[], Iterable[bytes]]


class Provider(Protocol):
    def commit_work_at(self, workspace: Workspace, targets: Targets) -> None: ...

    def being_written(self, workspace: Workspace, thorough: bool) -> list[Writer]: ...


providers: list[Provider] = []


def commit_work_at(workspace: Workspace, targets: Targets) -> None:
    """What processes have written there gets its revision first, so the later write wins."""
    providers[0].commit_work_at(workspace, targets)


def in_use(workspace: Workspace, *, thorough: bool = False) -> FilesInUse:
    """With `thorough`, the jobs' work is committed, and the running commands' counts as in use."""
    return FilesInUse(providers[0].being_written(workspace, thorough))
