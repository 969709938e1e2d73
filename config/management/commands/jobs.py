from typing import Any

from config import worker
from config.management.base import ServerCommand


class Command(ServerCommand):
    help = "Run the scheduler of periodic jobs alone. `serve --only jobs` does this."

    def handle(self, **_: Any) -> None:
        worker.schedule()
