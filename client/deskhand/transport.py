"""Requests, errors, retries and pages."""

import json
import os
import random
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from datetime import datetime
from typing import Any, TypeVar
from urllib.parse import quote, urlencode, urlsplit

import httpx

from deskhand.errors import DeskhandError, Unavailable, error
from deskhand.records import Record
from deskhand.wires import AsyncWire, Pieces, Wire

R = TypeVar("R", bound=Record)
Fields = Mapping[str, Any]

DEFAULT_URL = "http://127.0.0.1:8000"
FOREVER = 10**6  # Seconds, for a request whose own limit the server enforces.
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_NOTHING_DONE = ("ECONNREFUSED", "EAGAIN")


def segment(name: str | int) -> str:
    """A name as one step of a route. It can never lead to another route."""
    if name == "":
        raise error("EINVAL", "A name or id cannot be empty.")
    if "/" in str(name):
        raise error("EINVAL", f"A name or id cannot hold a slash: {name}")
    text = quote(str(name), safe="", errors="surrogateescape")
    return text if text.strip(".") else text.replace(".", "%2E")


def given(**fields: Any) -> dict[str, Any]:
    """Without those that are None, so that the server's defaults apply."""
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
        self, wire: Wire, url: str | None, token: str | None, timeout: float, retries: int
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
        self.wire, self.is_async = wire, isinstance(wire, AsyncWire)
        self._timeout, self._retries = timeout, retries

    async def pause(self, problem: DeskhandError, failures: int) -> None:
        """Before another try. Raises the problem if it will not pass, or has lasted too long."""
        if not isinstance(problem, Unavailable) or problem.code == "ENOIMAGE":
            raise problem
        if failures >= self._retries:
            raise problem
        seconds = min(0.1 * 2**failures, 5) * random.uniform(1, 1.5)
        await self.wire.sleep(max(seconds, min(problem.details.get("retry_after", 0), 30)))

    def _broken(self, cause: httpx.HTTPError) -> DeskhandError:
        why = str(cause) or type(cause).__name__
        if isinstance(cause, _NEVER_SENT):
            return error("ECONNREFUSED", f"No Deskhand answers at {self.url}: {why}")
        return error("ECONNRESET", f"The connection to {self.url} broke: {why}")

    async def body(self, response: httpx.Response) -> AsyncGenerator[bytes, None]:
        try:
            async with aclosing(self.wire.body(response)) as pieces:
                async for piece in pieces:
                    yield piece
        except httpx.HTTPError as cause:
            raise self._broken(cause) from cause

    async def _whole(self, response: httpx.Response) -> bytes:
        return b"".join([piece async for piece in self.body(response)])

    def _stranger(self, response: httpx.Response) -> DeskhandError:
        """For an answer from a proxy, or from some other server."""
        status, place = response.status_code, response.headers.get("Location")
        code = {413: "E2BIG", 429: "EAGAIN"} | dict.fromkeys((502, 503, 504), "EUNAVAILABLE")
        what = f"a redirect to {place}" if place else "something that is not Deskhand's API"
        return error(
            code.get(status, "EPROTO"), f"{self.url} answered {status}, with {what}.", status
        )

    async def _refusal(self, response: httpx.Response) -> DeskhandError:
        try:
            found = json.loads(await self._whole(response))["error"]
            problem = error(found["code"], found["message"], response.status_code, **found)
        except (ValueError, KeyError, TypeError):
            problem = self._stranger(response)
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
        """One try. The caller reads the `body`."""
        query = query if isinstance(query, str) else _query(query)
        is_whole = content is None or isinstance(content, bytes)
        request = self.wire.client.build_request(
            method,
            f"{self.url}/api/v1{route}{'?' * bool(query)}{query}",
            content=content if is_whole else self.wire.content(content),  # type: ignore[arg-type]
            headers={"Authorization": f"Bearer {self.token}", **given(**headers or {})},
            timeout=httpx.Timeout(timeout or self._timeout, connect=min(self._timeout, 10)),
        )
        try:
            response = await self.wire.send(request)
        except httpx.HTTPError as cause:
            raise self._broken(cause) from cause
        if not response.is_success:
            raise await self._refusal(response)
        return response

    async def ask(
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
                await self.pause(problem, failures)
                failures += 1
        try:
            return json.loads(data) if response.status_code != 204 else None
        except ValueError:
            raise self._stranger(response) from None

    async def get(self, kind: type[R], route: str, **query: Any) -> R:
        return kind(await self.ask("GET", route, query))

    async def post(self, kind: type[R], route: str, /, **fields: Any) -> R:
        return kind(await self.ask("POST", route, body=given(**fields)))

    async def delete(self, route: str, **query: Any) -> None:
        await self.ask("DELETE", route, query)

    async def pages(self, kind: type[R], route: str, /, **query: Any) -> AsyncGenerator[R, None]:
        """`limit` is the most results in all."""
        asked: Fields | str = query
        left = query.get("limit")
        query["limit"] = 1000 if left is None else left
        while left != 0:
            page = await self.ask("GET", route, asked)
            for found in page["results"][:left]:
                yield kind(found)
            if not page["next"]:
                return
            left = None if left is None else max(left - len(page["results"]), 0)
            # Only its query: a proxy may have hidden the address that we know the server by.
            asked = urlsplit(page["next"]).query

    async def download(self, route: str, **query: Any) -> AsyncGenerator[bytes, None]:
        """Tried again only until the first byte has come."""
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
                await self.pause(problem, failures)
                failures += 1
