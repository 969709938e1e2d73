"""The only calls that go up the layers.

An app imports only those below it. Where it needs one above, it calls one of the objects here,
which that app implements as the class `Hooks` in its own `hooks.py`.
"""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Protocol
from uuid import UUID

from django.utils.functional import SimpleLazyObject
from django.utils.module_loading import import_string

from workspaces.models import Workspace
from workspaces.store import Author, RevisionTree
from workspaces.store.in_use import FilesInUse

# It gives the paths that are about to change, and is called only if a container runs.
Targets = Callable[[], Iterable[bytes]]


class Egress(Protocol):
    def policy_mode(self, team_id: UUID, name: str) -> str | None:
        """Returns None if the team has no such policy."""

    def enforce(self) -> None:
        """Ends the connections that the policies in force no longer allow."""


class Template(Protocol):
    size: int
    local_paths: list[str]

    def make_store(self, path: Path, author: Author) -> None: ...

    def add_system_files(self, workspace: Workspace) -> None:
        """Call it in the transaction that saves the workspace."""


class Execution(Protocol):
    """Call these before taking the store's lock, which running processes may be waiting for."""

    def backend_names(self, workspace: Workspace | None = None) -> list[str]:
        """Lists all backends, or those that a workspace offers."""

    def commit_work_at(self, workspace: Workspace, targets: Targets) -> None:
        """Commits what running processes have written there, so that the later write wins."""

    def files_in_use(self, workspace: Workspace, *, thorough: bool = False) -> FilesInUse:
        """With `thorough`, it commits jobs' work and counts running commands' work as in use."""

    def stop_everything(self, workspace: Workspace) -> None:
        """Ends all that runs in the workspace, and returns once its work is committed."""

    def stop_withdrawn(self, workspace: Workspace) -> None:
        """Ends what may no longer run, after the workspace was changed or deleted."""

    def stop_direct_containers(self) -> None:
        """Stops the containers that have a network interface, and no longer a direct policy."""

    def template(self, team_id: UUID, name: str) -> Template: ...

    def template_bytes(self, team_id: UUID) -> int: ...

    def save_system_files(self, workspace: Workspace) -> dict[str, str]:
        """Saves those of its running containers, and returns each failure by its backend."""

    def inherit_system_files(
        self, source: Workspace, fork: Workspace, failures: dict[str, str]
    ) -> None:
        """Call it in the transaction that saves the fork."""


class Mounts(Protocol):
    def load(self, actor: str, workspace: Workspace, path: str) -> None:
        """Loads one mount, and brings `workspace` up to date with its mounts."""

    def check_skills(self, workspace: Workspace) -> None:
        """Raises if the path where the skills are mounted is taken."""

    def follow_skills(self, actor: str, workspace: Workspace) -> None:
        """Mounts or unmounts the skills as `workspace.skills` says, in the caller's transaction."""

    def inherit(self, source: Workspace, tree: RevisionTree, fork: Workspace) -> None:
        """Gives a fork its source's mounts, in the transaction that saves the fork."""

    def oldest_needed(self, workspace: Workspace) -> int | None:
        """Returns the revision from which changes are yet to be found and written back."""


class Sharing(Protocol):
    def asset_bytes(self, team_id: UUID) -> int: ...

    def withdraw_all(self, workspace: Workspace) -> None:
        """Ends all of its links and artifact tokens for good."""

    def for_isolate(self, execution: Any, run: Any, files: Any, cwd: str) -> Any:
        """Returns a `sharing.modules.Sharing`, whose types this layer cannot import."""

    def run_command(self, sharing: Any, argv: list[str]) -> tuple[int, str]:
        """Runs `artifacts` or `assets`, and returns the exit status and the output."""


class Toolkit(Protocol):
    def forget_sandbox(self, workspace: Workspace) -> None:
        """Makes it an ordinary workspace, which no id or token from E2B's API opens."""

    def code_mode(self, invocation: Any, value_bytes: int) -> Any:
        """Returns a `toolkit.codemode.CodeMode`, whose types this layer cannot import."""


def _hooks_of(app: str) -> Any:
    return SimpleLazyObject(lambda: import_string(f"{app}.hooks.Hooks")())


egress: Egress = _hooks_of("egress")
execution: Execution = _hooks_of("execution")
mounts: Mounts = _hooks_of("mounts")
sharing: Sharing = _hooks_of("sharing")
toolkit: Toolkit = _hooks_of("toolkit")
