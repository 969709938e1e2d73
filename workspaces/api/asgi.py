"""How a view hands the slow end of a request to the event loop.

Every view runs in a pool of threads, and must not keep one while it waits for a client or a
command. It returns a `Deferred` instead, which the ASGI router finishes.
"""

import asyncio
import string
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any, ParamSpec, TypeVar
from urllib.parse import quote
from weakref import WeakValueDictionary

from django.http import HttpResponse
from django.http.response import HttpResponseBase

from primitives.errors import DeskhandError

P = ParamSpec("P")
T = TypeVar("T")
V = TypeVar("V", bound=Callable[..., HttpResponseBase])

Body = AsyncIterator[bytes]
Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Application = Callable[[Message, Receive, Send], Awaitable[None]]

_STALL_SECONDS = 120
_THREADS = 48
_THREADS_FOR_ONE_CALLER = 8  # One token's slow searches must not stall everyone else.

_pool = ThreadPoolExecutor(_THREADS, thread_name_prefix="web")
_shares: WeakValueDictionary[bytes, asyncio.Semaphore] = WeakValueDictionary()
_share: ContextVar[asyncio.Semaphore] = ContextVar("share")

# A proxy passes on none of these. Its own server frames and dates the reply.
HOP_BY_HOP = frozenset((b"connection", b"keep-alive", b"te", b"trailer", b"upgrade", b"expect"))
NOT_SENT_BACK = HOP_BY_HOP | {b"transfer-encoding", b"date"}


def charge_to(caller: bytes) -> None:
    """Charges the rest of this request's thread time to the caller's share of the pool."""
    _share.set(_shares.setdefault(caller, asyncio.Semaphore(_THREADS_FOR_ONE_CALLER)))


def charge_to_caller(scope: Message) -> None:
    login = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")[2].strip()
    charge_to(bytes(login or scope["raw_path"]))


async def in_thread(call: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    async with _share.get():
        work = partial(copy_context().run, call, *args, **kwargs)
        return await asyncio.get_running_loop().run_in_executor(_pool, work)


async def next_message(receive: Receive) -> Message:
    """Returns the next piece of a request's body. Raises if the client stalls or disconnects."""
    try:
        async with asyncio.timeout(_STALL_SECONDS):
            message = await receive()
    except TimeoutError:
        raise DeskhandError("ETIMEDOUT", f"No data came for {_STALL_SECONDS} s.") from None
    if message["type"] == "http.disconnect":
        raise DeskhandError("ECONNABORTED", "The request was cut off.")
    return message


async def until_disconnected(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


async def start_response(response: HttpResponseBase, first: bytes, send: Send) -> None:
    """Sends the headers and `first`, which is the whole body unless the response streams."""
    if not response.streaming and response.status_code not in (204, 304):
        response["Content-Length"] = len(first)
    headers = [(name.encode(), value.encode("latin-1")) for name, value in response.items()]
    headers += [(b"Set-Cookie", c.OutputString().encode()) for c in response.cookies.values()]
    await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
    await send({"type": "http.response.body", "body": first, "more_body": response.streaming})


def target(scope: Message) -> bytes:
    """Returns the path and query as they came, for a request that is passed on."""
    raw = scope["raw_path"] + (scope["query_string"] and b"?" + scope["query_string"])
    return quote(raw, safe=string.punctuation).encode()


def streams_body(view: V) -> V:
    """Tells the router not to read the body. The view checks the caller first, and then takes the
    body in a `Deferred`."""
    vars(view)["streams_body"] = True
    return view


class Placeholder(HttpResponse):
    """The router replaces this response, so only another server would send its 501."""

    _has_been_logged = True

    def __init__(self) -> None:
        super().__init__(b"This route needs `deskhand serve`.", status=501)


class Deferred(Placeholder):
    """The event loop calls `finish` with the request's body, and sends the response it returns."""

    def __init__(self, finish: Callable[[Body], Awaitable[HttpResponseBase]]) -> None:
        super().__init__()
        self.finish = finish


class Handover(Placeholder):
    """The view has let the request in, and an ASGI application answers it."""

    def __init__(self, application: Callable[..., Awaitable[None]]) -> None:
        super().__init__()
        self.application = application
