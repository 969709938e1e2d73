"""How a view hands the slow end of a request to the event loop.

Every view runs in a pool of threads, and must not keep one while it waits for a client or a
command. It returns a `Deferred` instead, which the ASGI router finishes.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import ParamSpec, TypeVar

from django.http import HttpResponse
from django.http.response import HttpResponseBase

P = ParamSpec("P")
T = TypeVar("T")

Body = AsyncIterator[bytes]

_pool = ThreadPoolExecutor(48, thread_name_prefix="web")


async def in_thread(call: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    return await asyncio.get_running_loop().run_in_executor(_pool, partial(call, *args, **kwargs))


class Deferred(HttpResponse):
    _has_been_logged = True  # The status below shows only under some other server.

    def __init__(self, finish: Callable[[Body], Awaitable[HttpResponseBase]]) -> None:
        super().__init__(b"This route needs `deskhand serve`.", status=501)
        self.finish = finish
