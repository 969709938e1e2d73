from typing import Any

from computerd import linux
from operations import worker
from operations.management.base import ServerCommand


class Command(ServerCommand):
    help = "Run the worker and the periodic jobs alone. `serve` does this."
    process = "worker"

    def handle(self, **_: Any) -> None:
        linux.raise_descriptor_limit()
        worker.run()
