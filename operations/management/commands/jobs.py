from typing import Any

from operations import worker
from operations.management.base import ServerCommand


class Command(ServerCommand):
    help = "Run the scheduler of periodic jobs alone. `serve --only jobs` does this."

    def handle(self, **_: Any) -> None:
        worker.schedule()
