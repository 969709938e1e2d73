from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from operations import installation
from operations.management.base import ServerCommand, named_workspaces
from primitives.errors import DeskhandError
from workspaces.models import Workspace
from workspaces.placement import placement
from workspaces.store.fsck import fsck


def _faults(workspace: Workspace) -> list[str]:
    """Checks this node's copy if there is one, and in a cluster the replica too."""
    faults = fsck(workspace.store_path) if placement.has_files(workspace) else []
    try:
        with placement.replica_copy(workspace) as folder:
            if folder:
                faults += [f"In its replica: {f}" for f in fsck(folder / workspace.store_path.name)]
    except DeskhandError as error:
        if error.code != "EIO":
            raise
        faults.append(error.message)
    return faults


class Command(ServerCommand):
    help = "Check every workspace's store, reading all of its data. Safe while the server runs."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("names", nargs="*", metavar="WORKSPACE", help="default: all")

    def handle(self, names: list[str], **_: Any) -> None:
        installation.require()
        chosen = named_workspaces(names)
        damaged = 0
        for workspace in chosen:
            faults = _faults(workspace)
            name = f"{workspace.team}/{workspace}{' (deleted)' if workspace.deleted_at else ''}"
            self.say(f"{name}: DAMAGED ({workspace.store_path})" if faults else f"{name}: ok")
            for fault in faults:
                self.say(f"  {fault}")
            damaged += bool(faults)
        if damaged:
            raise CommandError(
                f"{damaged} of {len(chosen)} workspace(s) are damaged. Restore them from a backup, "
                "or download what is still whole, which may be at an earlier revision."
            )
        self.say(f"{len(chosen)} workspace(s) checked, no faults.")
