from typing import Any

from computerd import linux
from config.management.base import ServerCommand
from execution.egress.gateway import server


class Command(ServerCommand):
    help = "Run the egress gateway alone. `serve` does this."
    process = "gateway"

    def handle(self, **_: Any) -> None:
        linux.raise_descriptor_limit()
        server.run()
