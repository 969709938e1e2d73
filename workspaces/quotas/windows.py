"""Counting the last minute's requests in Redis, or in this process when there is no Redis."""

import logging
import math
import ssl
import time
from collections.abc import Callable
from typing import Any, TypeVar

from django.conf import settings
from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage, RedisStorage
from limits.strategies import MovingWindowRateLimiter
from redis import RedisError

log = logging.getLogger(__name__)

T = TypeVar("T")

_ANSWER_SECONDS = 0.5
_PAUSE_SECONDS = 5  # A Redis that hangs must not delay every request.


class Windows:
    def __init__(self, redis_url: str) -> None:
        self._own = MovingWindowRateLimiter(MemoryStorage())
        self._shared = MovingWindowRateLimiter(_storage(redis_url)) if redis_url else None
        self._paused_until = 0.0

    def spend(self, key: str, most: int) -> int:
        """Returns 0 if the request was counted, or else the seconds until one would be."""
        item = RateLimitItemPerMinute(most)

        def spend_in(window: MovingWindowRateLimiter) -> int:
            if window.hit(item, key):
                return 0
            return max(math.ceil(window.get_window_stats(item, key).reset_time - time.time()), 1)

        return self._ask(spend_in)

    def spent(self, key: str, most: int) -> int:
        item = RateLimitItemPerMinute(most)
        return most - self._ask(lambda window: window.get_window_stats(item, key).remaining)

    def _ask(self, question: Callable[[MovingWindowRateLimiter], T]) -> T:
        if self._shared and time.monotonic() >= self._paused_until:
            try:
                return question(self._shared)
            except RedisError as error:
                self._paused_until = time.monotonic() + _PAUSE_SECONDS
                log.warning("Redis is down, so this process counts requests by itself: %s", error)
        return question(self._own)


def _storage(url: str) -> RedisStorage:
    # REDIS_URL has Celery's syntax, which differs from this library's.
    url = url.replace("redis+socket://", "redis+unix://").replace("virtual_host=", "db=")
    for need in ("required", "optional", "none"):
        url = url.replace(f"=CERT_{need.upper()}", f"={need}")
    options: dict[str, Any] = {}
    if url.lower().startswith("rediss://"):  # `deskhand.tls` says why.
        options["ssl_exclude_verify_flags"] = [ssl.VERIFY_X509_STRICT]
    return RedisStorage(
        url,
        key_prefix="deskhand.requests",
        socket_timeout=_ANSWER_SECONDS,
        socket_connect_timeout=_ANSWER_SECONDS,
        **options,
    )


in_use = Windows(settings.REDIS_URL)
