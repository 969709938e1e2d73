"""What the apps below ask of this one. `workspaces.hooks` describes each call."""

from contextlib import suppress
from pathlib import Path
from uuid import UUID

from computerd import client
from execution import backends, housekeeping
from execution.backends.container import ContainerBackend
from execution.services import executions, templates
from execution.system import stacks
from primitives import paths
from primitives.errors import DeskhandError
from workspaces import hooks
from workspaces.models import Workspace
from workspaces.store.in_use import FilesInUse


class Hooks(hooks.Execution):
    stop_everything = staticmethod(executions.stop_everything)
    stop_withdrawn = staticmethod(executions.stop_withdrawn)
    stop_direct_containers = staticmethod(housekeeping.stop_direct_containers)
    template_bytes = staticmethod(templates.bytes_of_team)
    save_system_files = staticmethod(stacks.save_all_now)
    inherit_system_files = staticmethod(stacks.inherit)

    def template(self, team_id: UUID, name: str) -> templates.Starter:
        return templates.Starter(team_id, name)

    def backend_names(self, workspace: Workspace | None = None) -> list[str]:
        return list(backends.catalog(workspace))

    def commit_work_at(self, workspace: Workspace, targets: hooks.Targets) -> None:
        """A silent container does not hold up the write. Its work becomes a conflict later."""
        for folder in _containers_of(workspace).values():
            with suppress(client.NotRunning, DeskhandError):
                client.ask(folder, "commit_work_at", paths=list(map(paths.text, targets())))

    def files_in_use(self, workspace: Workspace, *, thorough: bool = False) -> FilesInUse:
        found = []
        for name, folder in _containers_of(workspace).items():
            with suppress(client.NotRunning):
                writers = client.ask(folder, "being_written", thorough=thorough)
                found += [writer | {"backend": name} for writer in writers]
        return FilesInUse(found)


def _containers_of(workspace: Workspace) -> dict[str, Path]:
    every = backends.catalog().items()
    folders = {
        name: one.folder(workspace) for name, one in every if isinstance(one, ContainerBackend)
    }
    return {name: folder for name, folder in folders.items() if folder.exists()}
