"""HTTP for both clients: requests, errors, retries and pages."""

import json
import os
import random
import ssl
import time
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Iterable, Mapping
from contextlib import aclosing
from datetime import datetime
from typing import Any, TypeVar
from urllib.parse import quote, urlencode, urlsplit

import httpx

from deskhand.errors import DeskhandError, Unavailable, error
from deskhand.records import Record
from deskhand.tls import without_strictness

R = TypeVar("R", bound=Record)
T = TypeVar("T")
Fields = Mapping[str, Any]
Pieces = Iterable[bytes] | AsyncIterable[bytes]

DEFAULT_URL = "http://127.0.0.1:8000"
FOREVER = 10**6  # This timeout in seconds is for a request whose limit the server enforces.
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_NOTHING_DONE = ("ECONNREFUSED", "EAGAIN")


def verifying() -> ssl.SSLContext:
    """Trusts what httpx would: the public roots, or those in SSL_CERT_FILE."""
    return without_strictness(httpx.create_ssl_context())


class BlockingIO:
    """This class and the next hold all that the two clients do differently."""

    def __init__(self, client: httpx.Client) -> None:
        self.client = client

    def content(self, pieces: Pieces) -> Pieces:
        if not isinstance(pieces, Iterable):
            raise error("EINVAL", "Only AsyncDeskhand takes an asynchronous iterable.")
        return pieces

    async def send(self, request: httpx.Request) -> httpx.Response:
        return self.client.send(request, stream=True, follow_redirects=False)

    async def body(self, response: httpx.Response) -> AsyncGenerator[bytes, None]:
        try:
            for piece in response.iter_bytes():
                yield piece
        finally:
            response.close()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def on_disk(self, work: Callable[..., T], *arguments: Any) -> T:
        return work(*arguments)

    def connect(self, url: str, **options: Any) -> Any:
        from websockets.sync.client import connect

        return connect(url, **options).__enter__()  # Its owner closes it.

    async def result(self, returned: Any) -> Any:
        return returned


class AsyncIO:
    def __init__(self, client: httpx.AsyncClient) -> None:
        import anyio

        self.client, self._anyio = client, anyio

    def content(self, pieces: Pieces) -> Pieces:
        return pieces if isinstance(pieces, AsyncIterable) else self._from_thread(pieces)

    async def _from_thread(self, pieces: Iterable[bytes]) -> AsyncGenerator[bytes, None]:
        remaining = iter(pieces)
        while (piece := await self.on_disk(lambda: next(remaining, None))) is not None:
            yield piece

    async def send(self, request: httpx.Request) -> httpx.Response:
        return await self.client.send(request, stream=True, follow_redirects=False)

    async def body(self, response: httpx.Response) -> AsyncGenerator[bytes, None]:
        try:
            async for piece in response.aiter_bytes():
                yield piece
        finally:
            await response.aclose()

    async def sleep(self, seconds: float) -> None:
        await self._anyio.sleep(seconds)

    async def on_disk(self, work: Callable[..., T], *arguments: Any) -> T:
        return await self._anyio.to_thread.run_sync(work, *arguments)

    def connect(self, url: str, **options: Any) -> Any:
        from websockets.asyncio.client import connect

        return connect(url, **options)

    async def result(self, returned: Any) -> Any:
        return await returned


def segment(name: str | int) -> str:
    """Quotes a name as one segment of a route, so that it can never lead to another route."""
    if name == "":
        raise error("EINVAL", "A name or id cannot be empty.")
    if "/" in str(name):
        raise error("EINVAL", f"A name or id cannot hold a slash: {name}")
    text = quote(str(name), safe="", errors="surrogateescape")
    return text if text.strip(".") else text.replace(".", "%2E")


def given(**fields: Any) -> dict[str, Any]:
    """Drops the fields that are None, so that the server's defaults apply."""
    return {name: value for name, value in fields.items() if value is not None}


def _plain(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.astimezone().isoformat()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"{type(value).__name__} is not JSON")


def _query(fields: Fields) -> str:
    pairs = []
    for name, value in given(**fields).items():
        for one in value if isinstance(value, list | tuple) else [value]:
            text = json.dumps(one) if isinstance(one, int) else one
            pairs.append((name, text if isinstance(text, str) else _plain(text)))
    return urlencode(pairs, errors="surrogateescape")


class Transport:
    def __init__(
        self,
        io: BlockingIO | AsyncIO,
        url: str | None,
        token: str | None,
        timeout: float,
        retries: int,
    ) -> None:
        url = (url or os.environ.get("DESKHAND_URL") or DEFAULT_URL).strip()
        self.url = url.rstrip("/").removesuffix("/api/v1")
        self.token = (os.environ.get("DESKHAND_TOKEN", "") if token is None else token).strip()
        try:
            is_sound = (parsed := httpx.URL(self.url)).scheme in ("http", "https") and parsed.host
        except httpx.InvalidURL:
            is_sound = False
        if not is_sound:
            raise error("EINVAL", f"The server's URL must be like {DEFAULT_URL}, not {url}.")
        if not self.token:
            advice = (
                "Set DESKHAND_TOKEN. On the server, `deskhand token create --name N` makes one."
            )
            raise error("EAUTH", f"No token was given. {advice}")
        if not (self.token.isascii() and self.token.isprintable()):
            raise error("EAUTH", "The token has characters that no token has.")
        self.io, self.is_async = io, isinstance(io, AsyncIO)
        self._timeout, self._retries = timeout, retries

    async def back_off(self, problem: Unavailable, failures: int) -> None:
        """Waits before another try. Raises if the problem will not pass, or has lasted too long."""
        if problem.code == "ENOIMAGE" or failures >= self._retries:
            raise problem
        seconds = min(0.1 * 2**failures, 5) * random.uniform(1, 1.5)
        await self.io.sleep(max(seconds, min(problem.details.get("retry_after", 0), 30)))

    def _connection_error(self, cause: httpx.HTTPError) -> DeskhandError:
        why = str(cause) or type(cause).__name__
        if isinstance(cause, _NEVER_SENT):
            return error("ECONNREFUSED", f"No Deskhand answers at {self.url}: {why}")
        return error("ECONNRESET", f"The connection to {self.url} broke: {why}")

    async def body(self, response: httpx.Response) -> AsyncGenerator[bytes, None]:
        try:
            async with aclosing(self.io.body(response)) as pieces:
                async for piece in pieces:
                    yield piece
        except httpx.HTTPError as cause:
            raise self._connection_error(cause) from cause

    async def _whole(self, response: httpx.Response) -> bytes:
        return b"".join([piece async for piece in self.body(response)])

    def _unexpected_reply(self, response: httpx.Response) -> DeskhandError:
        """Returns the error for an answer from a proxy, or from some other server."""
        status, location = response.status_code, response.headers.get("Location")
        code = {413: "E2BIG", 429: "EAGAIN"} | dict.fromkeys((502, 503, 504), "EUNAVAILABLE")
        what = f"a redirect to {location}" if location else "something that is not Deskhand's API"
        return error(
            code.get(status, "EPROTO"), f"{self.url} answered {status}, with {what}.", status
        )

    async def _api_error(self, response: httpx.Response) -> DeskhandError:
        try:
            found = json.loads(await self._whole(response))["error"]
            problem = error(found["code"], found["message"], response.status_code, **found)
        except (ValueError, KeyError, TypeError):
            problem = self._unexpected_reply(response)
        if (wait := response.headers.get("Retry-After", "")).isdecimal():
            problem.details["retry_after"] = int(wait)
        return problem

    async def open(
        self,
        method: str,
        route: str,
        query: Fields | str = "",
        *,
        content: bytes | Pieces | None = None,
        headers: Fields | None = None,
        timeout: float | None = None,
    ) -> httpx.Response:
        """Sends a request once. The caller reads the `body`."""
        query = query if isinstance(query, str) else _query(query)
        is_whole = content is None or isinstance(content, bytes)
        request = self.io.client.build_request(
            method,
            f"{self.url}/api/v1{route}{'?' * bool(query)}{query}",
            content=content if is_whole else self.io.content(content),  # type: ignore[arg-type]
            headers={"Authorization": f"Bearer {self.token}", **given(**headers or {})},
            timeout=httpx.Timeout(timeout or self._timeout, connect=min(self._timeout, 10)),
        )
        try:
            response = await self.io.send(request)
        except httpx.HTTPError as cause:
            raise self._connection_error(cause) from cause
        if not response.is_success:
            raise await self._api_error(response)
        return response

    async def connect(self, route: str, query: Fields) -> Any:
        """Opens a WebSocket, with the `websockets` library's own client."""
        from websockets.exceptions import InvalidStatus, WebSocketException

        url = f"{self.url.replace('http', 'ws', 1)}/api/v1{route}?{_query(query)}"
        options: dict[str, Any] = {"compression": None, "max_size": None, "close_timeout": 1}
        options |= {
            "ping_interval": 10,
            "ping_timeout": 30,
            "open_timeout": int(self._timeout) or 1,
        }
        if url.startswith("wss:"):
            options["ssl"] = without_strictness(ssl.create_default_context())
        try:
            headers = {"Authorization": f"Bearer {self.token}"}
            return await self.io.result(self.io.connect(url, additional_headers=headers, **options))
        except InvalidStatus as refusal:
            reply = httpx.Response(
                refusal.response.status_code, content=bytes(refusal.response.body)
            )
            raise await self._api_error(reply) from None
        except (OSError, WebSocketException) as cause:
            raise error("ECONNREFUSED", f"No Deskhand answers at {self.url}: {cause}") from cause

    async def fetch(
        self,
        method: str,
        route: str,
        query: Fields | str = "",
        *,
        body: Fields | None = None,
        is_repeatable: bool = False,
        **more: Any,
    ) -> Any:
        """A change is sent again only if the server cannot have made it, or knows a repeat."""
        if body is not None:
            more["content"] = json.dumps(body, default=_plain).encode()
            more["headers"] = {"Content-Type": "application/json"}
        content, failures = more.get("content"), 0
        while True:
            try:
                data = await self._whole(response := await self.open(method, route, query, **more))
                break
            except Unavailable as problem:
                is_spent = hasattr(content, "__next__") or hasattr(content, "__anext__")
                is_safe = is_repeatable or method == "GET" or problem.code in _NOTHING_DONE
                if not is_safe or (is_spent and problem.code != "ECONNREFUSED"):
                    raise
                await self.back_off(problem, failures)
                failures += 1
        try:
            return json.loads(data) if response.status_code != 204 else None
        except ValueError:
            raise self._unexpected_reply(response) from None

    async def get(self, kind: type[R], route: str, **query: Any) -> R:
        return kind(await self.fetch("GET", route, query))

    async def post(self, kind: type[R], route: str, /, **fields: Any) -> R:
        return kind(await self.fetch("POST", route, body=given(**fields)))

    async def delete(self, route: str, **query: Any) -> None:
        await self.fetch("DELETE", route, query)

    async def pages(self, kind: type[R], route: str, /, **query: Any) -> AsyncGenerator[R, None]:
        """Yields the results of every page. `limit` counts the results of all pages."""
        page_query: Fields | str = query
        left = query.get("limit")
        query["limit"] = 1000 if left is None else left
        while left != 0:
            page = await self.fetch("GET", route, page_query)
            for found in page["results"][:left]:
                yield kind(found)
            if not page["next"]:
                return
            left = None if left is None else max(left - len(page["results"]), 0)
            # Only the link's query is used, since a proxy may have hidden the server's address.
            page_query = urlsplit(page["next"]).query

    async def download(self, route: str, **query: Any) -> AsyncGenerator[bytes, None]:
        """Yields a body in pieces. It retries only until the first byte has come."""
        failures, has_begun = 0, False
        while True:
            try:
                async with aclosing(self.body(await self.open("GET", route, query))) as pieces:
                    async for piece in pieces:
                        has_begun = True
                        yield piece
                return
            except Unavailable as problem:
                if has_begun:
                    raise
                await self.back_off(problem, failures)
                failures += 1
