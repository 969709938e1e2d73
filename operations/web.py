"""The web process."""

import logging
import socket
import threading

import uvicorn
from django.conf import settings
from django.utils.module_loading import import_string
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from execution.revocation import Enforcer
from operations import worker
from operations.health import why_not_started
from operations.observability import startup
from operations.observability.asgi import Observed
from workspaces.api import websocket
from workspaces.placement import placement

_HEAD_BYTES = 128 * 1024
_PING_SECONDS = 120  # A client that has vanished is dropped after this.


class _BoundedProtocol(HttpToolsProtocol):
    """uvicorn's fast HTTP parser has no bound on headers, so this adds one."""

    _unparsed = 0  # It counts from the last piece of a body, so trailers count as well.

    def data_received(self, data: bytes) -> None:
        self._unparsed += len(data)
        super().data_received(data)
        if self._unparsed > _HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"A request's headers may be at most {_HEAD_BYTES} bytes.")

    def on_body(self, body: bytes) -> None:
        self._unparsed = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._unparsed = 0
        super().on_message_complete()


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await super().shutdown(sockets)
        startup.stop()  # uvicorn now raises its signal again, which ends the process on the spot.


def _is_not_about_traffic(record: logging.LogRecord) -> bool:
    """Below warnings, uvicorn logs each WebSocket's path, headers and messages."""
    return record.levelno >= logging.WARNING or "websockets" not in record.pathname


def run(listener: socket.socket) -> None:
    if settings.CELERY_BROKER_URL.startswith("memory:"):
        worker.run_in_background()
    threading.Thread(target=Enforcer().run_for_ever, daemon=True).start()
    logging.getLogger("uvicorn.error").addFilter(_is_not_about_traffic)
    router = import_string(settings.ASGI_APPLICATION)()
    config = uvicorn.Config(
        Observed(placement.serve(router, why_not_started)),
        http=_BoundedProtocol,
        interface="asgi3",
        lifespan="off",
        ws="websockets-sansio",
        ws_max_size=websocket.MESSAGE_BYTES,
        ws_ping_timeout=_PING_SECONDS,
        ws_per_message_deflate=False,  # It would cost memory for each viewer.
        log_config=None,
        access_log=False,  # Its lines have paths and query strings.
        server_header=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=5,
    )
    _Server(config).run([listener])
