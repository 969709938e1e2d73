"""Ending a request that is under way when the access that let it in is withdrawn.

Whatever admits a request registers a check with `require`, which is repeated while the request
waits or streams. Checks read the control database and need no message, so they also notice an
expiry, an edit in the admin and another node's work.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from contextvars import Context, ContextVar
from typing import NamedTuple

from django.db import close_old_connections

from primitives.errors import DeskhandError
from workspaces.errors import Denied, as_deskhand_error

CHECK_SECONDS = 0.5


class _Check(NamedTuple):
    """Requests with equal checks share one query."""

    function: Callable[..., None]
    arguments: tuple[Hashable, ...]


class Watch:
    """A watch holds the checks of one request."""

    def __init__(self) -> None:
        self.error: DeskhandError | None = None
        self.is_streaming = False
        self._checks: set[tuple[_Check, bool]] = set()
        self._waits: set[asyncio.Timeout] = set()

    def _due(self) -> list[_Check]:
        # A view's thread may be adding one, so this reads a copy.
        return [check for check, always in self._checks.copy() if always or self.is_streaming]

    def _end(self, error: DeskhandError) -> None:
        self.error = type(error)(error.code, error.message)  # Each request audits its own.
        for wait in self._waits:
            wait.reschedule(0)


_current: ContextVar[Watch] = ContextVar("watch")
_watches: set[Watch] = set()
_poller: asyncio.Task[None] | None = None
# A caller who fills the views' threads must not be able to delay its own checks.
_thread = ThreadPoolExecutor(1, thread_name_prefix="withdrawal")


def require(check: Callable[..., None], *arguments: Hashable, only_streams: bool = False) -> None:
    """Ends the current request, if there is one, as soon as `check` raises a DeskhandError."""
    if watch := _current.get(None):
        watch._checks.add((_Check(check, arguments), not only_streams))


@contextmanager
def watching() -> Iterator[None]:
    """The router holds this for the whole of a request."""
    global _poller
    _current.set(watch := Watch())
    _watches.add(watch)
    if _poller is None or _poller.done():
        _poller = asyncio.create_task(_poll(), context=Context())
    try:
        yield
    finally:
        _watches.discard(watch)


def begin_stream() -> Watch:
    watch = _current.get()
    watch.is_streaming = True
    return watch


@asynccontextmanager
async def interruptible() -> AsyncIterator[None]:
    """Cancels the block and raises the failed check's error, once access is withdrawn."""
    watch = _current.get()
    if watch.error:
        raise watch.error
    try:
        async with asyncio.timeout(None) as wait:
            watch._waits.add(wait)
            try:
                yield
            finally:
                watch._waits.discard(wait)
    except TimeoutError:
        if watch.error:
            raise watch.error from None
        raise


async def _poll() -> None:
    while _watches:
        await asyncio.sleep(CHECK_SECONDS)
        due = {watch: watch._due() for watch in _watches if not watch.error}
        wanted = {check for checks in due.values() for check in checks}
        failed = await asyncio.wrap_future(_thread.submit(_failures, wanted))
        for watch, checks in due.items():
            if error := next((failed[check] for check in checks if check in failed), None):
                watch._end(error)


def _failures(checks: set[_Check]) -> dict[_Check, DeskhandError]:
    failed: dict[_Check, DeskhandError] = {}
    try:
        close_old_connections()
        for check in checks:
            try:
                check.function(*check.arguments)
            except DeskhandError as error:
                failed[check] = Denied(error.code, error.message)
    except Exception as failure:  # Access that cannot be confirmed counts as withdrawn.
        return dict.fromkeys(checks, as_deskhand_error(failure))
    return failed
