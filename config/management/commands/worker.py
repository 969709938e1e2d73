from typing import Any

from config import worker
from config.management.base import ServerCommand


class Command(ServerCommand):
    help = "Run the worker and the periodic jobs alone. `serve` does this."

    def handle(self, **_: Any) -> None:
        worker.raise_descriptor_limit()
        worker.run()
