"""Deciding when to stop waiting for another node. All waiting requests share each check."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, Final

import httpcore
from django.conf import settings
from django.db import DatabaseError

from cluster import request_routing
from cluster.models import Node
from cluster.request_routing import Destination
from primitives.errors import DeskhandError
from workspaces.api.asgi import charge_to, in_thread

PING: Final = "/cluster/ping"
WATCH_SECONDS: Final = 0.25

Check = Callable[[], Coroutine[Any, Any, bool]]


class PeerHealth:
    def __init__(self, pool: httpcore.AsyncConnectionPool) -> None:
        self._pool = pool
        self._checks: dict[object, tuple[float, asyncio.Task[bool]]] = {}
        self._found: dict[object, tuple[float, bool]] = {}

    async def should_give_up(self, destination: Destination, since: float) -> bool:
        assert destination.node
        node, lease = destination.node, settings.LEASE_SECONDS
        if self._latest_verdict((PING, node.url), partial(self._is_silent, node), since, lease / 3):
            return True
        if not self._latest_verdict(node.pk, partial(_has_lapsed, node), since, WATCH_SECONDS):
            return False
        try:
            return await in_thread(request_routing.has_failed_over, destination)
        except DeskhandError:
            return True
        except DatabaseError:
            return False

    def _latest_verdict(self, key: object, check: Check, since: float, seconds: float) -> bool:
        """Returns the result of the newest check that began after `since`, and never waits."""
        began, task = self._checks.get(key, (0, None))
        if task and task.done():
            self._found[key] = began, task.result()
        if (not task or task.done()) and time.monotonic() > began + seconds:
            self._checks[key] = time.monotonic(), asyncio.create_task(check())
        began, verdict = self._found.get(key, (0, False))
        return verdict and began >= since

    async def _is_silent(self, node: Node) -> bool:
        """Detects a node that keeps its lease but cannot be reached. A failover is quicker."""
        try:
            async with asyncio.timeout(2 * settings.LEASE_SECONDS):
                while True:
                    try:
                        await self._pool.request("GET", node.url + PING)
                        return False
                    except (httpcore.NetworkError, httpcore.ProtocolError):
                        await asyncio.sleep(1)
        except TimeoutError:
            return True


async def _has_lapsed(node: Node) -> bool:
    """Returns False if the database fails, since that says nothing about the node."""
    charge_to(node.pk.bytes)
    try:
        return not await in_thread(Node.objects.alive().filter(pk=node.pk).exists)
    except DatabaseError:
        return False
