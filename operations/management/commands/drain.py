from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management.base import CommandError

from cluster import eviction, nodes
from operations import installation
from operations.management.base import ServerCommand, local_actor_name
from workspaces.services.teams import record_for_installation


class Command(ServerCommand):
    help = "Move every workspace off this node. It takes none until it is started again."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--timeout",
            type=float,
            default=600,
            metavar="SECONDS",
            help="how long commands may go on before they are cancelled (default: %(default)s)",
        )
        parser.add_argument("--undo", action="store_true", help="take workspaces again")

    def handle(self, timeout: float, undo: bool, **_: Any) -> None:
        installation.require()
        if not settings.CLUSTER or not nodes.this().exists():
            raise CommandError(
                f"{settings.DATA_DIR} is not a node of a cluster, by these settings."
            )
        record_for_installation(
            local_actor_name(), "node.resume" if undo else "node.drain", settings.NODE_NAME
        )
        if undo:
            nodes.this().update(is_draining=False)
        else:
            eviction.drain(timeout, self.say)
        self.say(f"{settings.NODE_NAME} {'takes workspaces again' if undo else 'is empty'}.")
