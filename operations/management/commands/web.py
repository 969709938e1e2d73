import os
import socket
import threading
from argparse import ArgumentParser
from typing import Any

import uvicorn
from django.conf import settings

from computerd import linux
from config.asgi import Router
from execution.revocation import Enforcer
from operations import worker
from operations.http import BoundedProtocol
from operations.management.base import ServerCommand
from operations.observability import startup
from operations.observability.asgi import Observed


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await super().shutdown(sockets)
        startup.stop()  # uvicorn now raises its signal again, which ends the process on the spot.


class Command(ServerCommand):
    help = "Run the web server alone. `serve` does this."
    process = "web"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("fd", type=int, help="a listening socket")

    def handle(self, fd: int, **_: Any) -> None:
        linux.raise_descriptor_limit()
        os.set_inheritable(fd, False)
        if settings.CELERY_BROKER_URL.startswith("memory:"):
            worker.run_in_background()
        threading.Thread(target=Enforcer().run_for_ever, daemon=True).start()
        application: Any = Router()
        if settings.CLUSTER:
            from cluster import forwarding, heartbeat

            application = forwarding.Forwarder(application)
            heartbeat.start()
        config = uvicorn.Config(
            Observed(application),
            http=BoundedProtocol,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,  # Its lines have paths and query strings.
            server_header=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=5,
        )
        _Server(config).run([socket.socket(fileno=fd)])
