from typing import Any

from config import installation
from config.management.base import ServerCommand, local_actor_name
from workspaces.services.teams import record_for_installation


class Command(ServerCommand):
    help = "Open what `backup restore` has put in place. That command runs this."

    def handle(self, **_: Any) -> None:
        installation.forget_the_cluster()
        installation.migrate()
        record_for_installation(local_actor_name(), "backup.restore")
        installation.settle()
