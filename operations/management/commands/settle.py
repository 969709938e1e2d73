from argparse import SUPPRESS, ArgumentParser
from typing import Any

from operations import installation
from operations.management.base import ServerCommand, local_actor_name
from workspaces.services.teams import record_for_installation


class Command(ServerCommand):
    help = "Open what `backup restore` has put in place. That command runs this."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--unsafe-forget-replicas", action="store_true", help=SUPPRESS)

    def handle(self, unsafe_forget_replicas: bool, **_: Any) -> None:
        if unsafe_forget_replicas:
            installation.forget_the_cluster()
        installation.migrate()
        record_for_installation(local_actor_name(), "backup.restore")
        installation.settle()
