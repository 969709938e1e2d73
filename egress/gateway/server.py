"""The gateway's process. It listens on no port: the server's own processes hand it sockets.

It therefore keeps no socket for each container, and can restart while containers run.
"""

import asyncio
import json
import logging
import signal
import socket
from collections import Counter
from collections.abc import Coroutine
from typing import Any

from django.conf import settings

from computerd import gateway
from egress import authority
from egress.gateway import attempts, records
from egress.gateway.connection import Connection, Internal
from egress.gateway.wire import Wire
from egress.refusals import Refusal
from workspaces.store import locks

log = logging.getLogger(__name__)

_REVIEW_SECONDS = 1  # This catches an edit whose notification was lost.
_MAX_REFUSING = 32  # So many over the limit get a 429. Further ones are closed, and only counted.


def _over_limit(more: str = "") -> Refusal:
    limit = f"{settings.EGRESS_CONNECTIONS} connections (DESKHAND_EGRESS_CONNECTIONS)"
    return Refusal(429, "crowded", f"A workspace may have {limit}.{more}", "connections")


class _Server:
    def __init__(self, inbox: socket.socket, internal: Internal) -> None:
        self._inbox, self._internal = inbox, internal
        self._tasks: set[asyncio.Task[None]] = set()
        self._open: Counter[str] = Counter()
        self._dropped: Counter[tuple[str, str]] = Counter()
        self._reviewing = asyncio.Lock()  # No older policy may be applied after a newer one.

    async def serve(self) -> None:
        loop, stopping = asyncio.get_running_loop(), asyncio.Event()
        loop.add_signal_handler(signal.SIGTERM, stopping.set)
        loop.add_reader(self._inbox, self._receive)
        self._spawn(self._review_regularly())
        await stopping.wait()
        loop.remove_reader(self._inbox)
        self._inbox.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._ended)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and task.exception():
            log.error("A connection of the gateway failed", exc_info=task.exception())

    def _receive(self) -> None:
        message, fds, _, _ = socket.recv_fds(self._inbox, gateway.MESSAGE_BYTES, 1)
        for fd in fds:  # The list is empty if this process has no descriptor to spare.
            peer = socket.socket(fileno=fd)
            if message == gateway.REVIEW:
                self._spawn(self._review_for(peer))
            else:
                self._spawn(self._serve(peer, gateway.Caller(*json.loads(message))))

    async def _serve(self, peer: socket.socket, caller: gateway.Caller) -> None:
        self._open[caller.workspace] += 1
        excess = self._open[caller.workspace] - settings.EGRESS_CONNECTIONS
        try:
            with peer:
                if excess <= _MAX_REFUSING:
                    over_limit = _over_limit() if excess > 0 else None
                    await Connection(Wire(peer), caller, self._internal, over_limit).serve()
                else:
                    self._dropped[caller.workspace, caller.backend] += 1
        finally:
            self._open -= Counter([caller.workspace])

    async def _review(self) -> None:
        async with self._reviewing:
            await attempts.review_all()

    async def _review_for(self, waiter: socket.socket) -> None:
        with waiter:
            await self._review()

    async def _review_regularly(self) -> None:
        while True:
            await asyncio.sleep(_REVIEW_SECONDS)
            if not self._reviewing.locked():
                self._spawn(self._review())
            while self._dropped:
                key, count = self._dropped.popitem()
                refusal = _over_limit(f" {count} more were closed unread.")
                self._spawn(attempts.record_refusal(gateway.Caller(*key), refusal))


def run(internal: Internal) -> None:
    locks.acquire(settings.RUN_DIR / "gateway.start", wait=True)  # Only one gateway may run.
    authority.verifying()
    authority.gateway_ca()
    records.recover()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as inbox:
        settings.GATEWAY_SOCKET.unlink(missing_ok=True)
        inbox.bind(str(settings.GATEWAY_SOCKET))
        inbox.setblocking(False)
        with locks.held(settings.GATEWAY_LOCK):
            asyncio.run(_Server(inbox, internal).serve())
