import os
import socket
from argparse import ArgumentParser
from typing import Any

import uvicorn
from django.conf import settings

from computerd import linux
from config import worker
from config.asgi import Router
from config.http import BoundedProtocol
from config.management.base import ServerCommand


class Command(ServerCommand):
    help = "Run the web server alone. `serve` does this."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("fd", type=int, help="a listening socket")

    def handle(self, fd: int, **_: Any) -> None:
        linux.raise_descriptor_limit()
        os.set_inheritable(fd, False)
        if settings.CELERY_BROKER_URL.startswith("memory:"):
            worker.run_in_background()
        application: Any = Router()
        if settings.CLUSTER:
            from config.cluster import forwarding, keeper

            application = forwarding.Forwarder(application)
            keeper.start()
        config = uvicorn.Config(
            application,
            http=BoundedProtocol,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            server_header=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=5,
        )
        uvicorn.Server(config).run([socket.socket(fileno=fd)])
