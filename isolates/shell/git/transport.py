"""Git's requests over HTTP, through the gateway."""

import base64
import re
from dataclasses import replace
from urllib.parse import unquote_to_bytes, urljoin

from isolates.shell.curl.bodies import Body
from isolates.shell.curl.exchange import Exchange
from isolates.shell.curl.requests import Request, Url
from isolates.shell.errors import Failure, Unsupported
from isolates.shell.git.config import Config
from isolates.shell.git.errors import GitError, fatal
from isolates.shell.git.names import without_login
from isolates.shell.link import Files

AGENT = "git/2.39.5"  # As the image's. Some hosts speak the protocol only to git.
_MOST_REDIRECTS = 20


class Transport:
    def __init__(self, files: Files, url: str, config: Config) -> None:
        if not re.match("https?://", url):
            if ":" in url or files.look(url):
                raise Unsupported("git's remotes other than HTTP and HTTPS")
            raise fatal(f"'{url}' does not appear to be a git repository")
        self._files, self._url = files, Url.parse(url.rstrip("/"))
        self.shown = without_login(url)
        given = (header.partition(":") for header in config.all("http.extraheader"))
        self._private = [(name, value.strip()) for name, _, value in given if name]
        if self._url.login:
            user, _, password = self._url.login.partition(":")
            pair = b":".join(map(unquote_to_bytes, (user, password)))
            self._private.append(("Authorization", f"Basic {base64.b64encode(pair).decode()}"))

    def _trouble(self, what: str) -> GitError:
        return fatal(f"unable to access '{self.shown}': {what}")

    async def _send(self, tail: str, body: Body | None) -> tuple[Exchange, bytearray]:
        url = Url.parse(str(self._url).rstrip("/") + tail)
        headers = [("User-Agent", AGENT), ("Accept", "*/*"), *self._private]
        request, data = Request(url, "POST" if body else "GET", "", headers, body), bytearray()
        try:
            exchange = Exchange(self._files, request, None)
            try:
                await exchange.read_head()
                async for piece in exchange.body(decode=True):
                    data += piece
            finally:
                exchange.close()
        except Failure as failure:
            raise self._trouble(str(failure).partition(") ")[2]) from None
        return exchange, data

    def _check(self, exchange: Exchange, data: bytearray) -> None:
        if exchange.gateway_says:
            raise self._trouble(exchange.reason.partition(": ")[2])
        if exchange.status == 200:
            return
        problem = {
            401: fatal(f"Authentication failed for '{self.shown}'"),
            404: fatal(f"repository '{self.shown}' not found"),
        }.get(
            exchange.status, self._trouble(f"The requested URL returned error: {exchange.status}")
        )
        is_text = exchange.header("content-type").startswith("text/plain")
        said = data[: 2000 * is_text].decode(errors="replace").splitlines()
        raise GitError("".join(f"remote: {line}\n" for line in said) + str(problem), 128)

    async def discover(self, service: str) -> bytearray:
        """As in git, only this first request is redirected, and the rest go where it led."""
        tail = f"/info/refs?service={service}"
        for _ in range(_MOST_REDIRECTS):
            exchange, data = await self._send(tail, None)
            if exchange.status not in (301, 302, 303, 307, 308):
                self._check(exchange, data)
                if not exchange.header("content-type").startswith(f"application/x-{service}-"):
                    raise self._trouble("it does not speak git's smart protocol")
                return data
            target = urljoin(str(self._url) + tail, exchange.header("location"))
            if not (re.match("https?://", target) and target.endswith(tail)):
                raise self._trouble("unable to update url base from redirection")
            url = replace(Url.parse(target.removesuffix(tail)), login=None)
            if url.origin != self._url.origin:
                self._private = []
            self._url = url
        raise self._trouble(f"Maximum ({_MOST_REDIRECTS}) redirects followed")

    async def post(self, service: str, parts: list[bytes | str]) -> bytearray:
        exchange, data = await self._send(
            f"/{service}", Body(parts, f"application/x-{service}-request")
        )
        self._check(exchange, data)
        return data
