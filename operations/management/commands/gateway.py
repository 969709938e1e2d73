from typing import Any

from computerd import linux
from egress.gateway import server
from operations.management.base import ServerCommand
from sharing import internal


class Command(ServerCommand):
    help = "Run the egress gateway alone. `serve` does this."
    process = "gateway"

    def handle(self, **_: Any) -> None:
        linux.raise_descriptor_limit()
        server.run(internal)
