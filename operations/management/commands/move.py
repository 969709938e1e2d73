from typing import Any

from django.conf import settings
from django.core.management.base import CommandError

from operations.management.base import ServerCommand, local_actor_name
from operations.moving import steps
from workspaces.services.teams import record_for_installation


class Command(ServerCommand):
    help = (
        "Copy a single machine's database and storage to the PostgreSQL and the bucket of a new "
        "cluster. Stop the server, and run this with its data folder and the cluster's settings."
    )

    def handle(self, **_: Any) -> None:
        try:
            is_new = steps.move(self.say)
        except OSError as error:
            raise CommandError(f"{error.filename}: {error.strerror}.") from error
        if not is_new:
            self.say(f"{settings.DATA_DIR} has been moved already.")
            return
        record_for_installation(local_actor_name(), "node.move", settings.NODE_NAME)
        self.say(f"{settings.DATA_DIR} is moved. Start it with these settings, before other nodes.")
