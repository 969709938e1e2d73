"""Fetching from a remote and pushing to it, through the host and the gateway."""

import asyncio
import io
import itertools
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from typing import Any, TypeVar

from dulwich.errors import GitProtocolError

from isolates.git_client import Client, Headers, Refused, Reply
from isolates.shell.codec import raw, text
from isolates.shell.curl.bodies import Body
from isolates.shell.curl.exchange import Exchange
from isolates.shell.curl.requests import Request, Url
from isolates.shell.errors import Failure, Unsupported
from isolates.shell.git import history
from isolates.shell.git.config import Config
from isolates.shell.git.errors import MALFORMED, GitError, fatal
from isolates.shell.git.names import is_ref_name, without_login
from isolates.shell.git.object_store import ObjectStore
from isolates.shell.git.objects import ID, ZERO, Id
from isolates.shell.link import Files

T = TypeVar("T")


def _valid(refs: dict[bytes, Id]) -> dict[str, Id]:
    named = ((text(name), oid) for name, oid in refs.items() if ID.fullmatch(text(oid)))
    return {name: oid for name, oid in named if is_ref_name(name)}


class Remote:
    """`open` comes first, and sets `refs` and what its tags are `peeled` to."""

    def __init__(self, files: Files, url: str, config: Config, warn: Callable[[str], None]) -> None:
        if not re.match("https?://", url):
            if ":" in url or files.try_stat(url):
                raise Unsupported("git's remotes other than HTTP and HTTPS")
            raise fatal(f"'{url}' does not appear to be a git repository")
        self.url, self._files, self._warn = without_login(url), files, warn
        if "?" in self.url:
            raise self._inaccessible("a repository's address cannot have a query")
        given = (header.partition(":") for header in config.all("http.extraheader"))
        headers = [(name, value.strip()) for name, _, value in given if name]
        self._client = Client(url, self._send, headers, include_tags=True)
        self._loop, self._is_cancelled = asyncio.get_running_loop(), False
        self._progress = bytearray()

    async def _exchange(self, request: Request) -> Reply:
        self._task, body = asyncio.current_task(), io.BytesIO()
        if self._is_cancelled:
            raise asyncio.CancelledError
        try:
            with closing(Exchange(self._files, request, None)) as exchange:
                await exchange.read_head()
                async for piece in exchange.body(decode=True):
                    body.write(piece)
        except Failure as failure:
            raise self._inaccessible(str(failure).partition(") ")[2]) from None
        if exchange.gateway_error:
            raise self._inaccessible(exchange.reason.partition(": ")[2])
        body.seek(0)
        return Reply(exchange.status, exchange.header, body)

    def _send(self, url: str, headers: Headers, data: bytes | None) -> Reply:
        body = Body([data]) if data else None
        request = Request(Url.parse(url), "POST" if body else "GET", "", headers, body)
        return asyncio.run_coroutine_threadsafe(self._exchange(request), self._loop).result()

    async def _call(self, method: Callable[..., T], *arguments: Any) -> T:
        """The client blocks, so it gets a thread. Its requests run on the loop, where the rest of
        a pipeline goes on and `timeout` can cancel them."""
        self._task, thread = None, ThreadPoolExecutor(1)
        try:
            return await self._loop.run_in_executor(thread, method, *arguments)
        except asyncio.CancelledError:
            self._is_cancelled = True
            if self._task:
                self._task.cancel()
            raise
        except Refused as refused:
            raise self._refusal(refused.reply) from None
        except (GitProtocolError, *MALFORMED) as problem:
            raise fatal(f"remote error: {problem}") from None
        finally:
            thread.shutdown(wait=False)
            for line in self._progress.splitlines():
                self._warn(f"remote: {text(bytes(line))}")
            self._progress.clear()

    def _inaccessible(self, reason: str) -> GitError:
        return fatal(f"unable to access '{self.url}': {reason}")

    def _refusal(self, reply: Reply) -> GitError:
        problem = {
            200: self._inaccessible("it does not speak git's smart protocol"),
            401: fatal(f"Authentication failed for '{self.url}'"),
            404: fatal(f"repository '{self.url}' not found"),
        }.get(reply.status, self._inaccessible(f"The requested URL returned error: {reply.status}"))
        is_text = reply.status != 200 and reply.content_type.startswith("text/plain")
        said = reply.body.read(2000).decode(errors="replace").splitlines() if is_text else []
        return GitError("".join(f"remote: {line}\n" for line in said) + str(problem), 128)

    async def open(self, service: bytes) -> "Remote":
        await self._call(self._client.list_refs, service)
        if self._client.is_sha256:
            raise Unsupported("git's SHA-256 repositories")
        self.refs, self.peeled = _valid(self._client.refs), _valid(self._client.peeled)
        return self

    @property
    def head(self) -> str | None:
        """It is the branch that the remote's HEAD is on, which is guessed if it does not say."""
        if (name := text(self._client.head)).startswith("refs/heads/"):
            return name if is_ref_name(name) else None
        names, oid = ("refs/heads/main", "refs/heads/master", *self.refs), self.refs.get("HEAD")
        heads = (name for name in names if name.startswith("refs/heads/"))
        return next((name for name in heads if oid and self.refs.get(name) == oid), None)

    async def fetch(self, objects: ObjectStore, ids: list[Id], have: list[Id], depth: int) -> None:
        wants = [oid for oid in dict.fromkeys(ids) if depth or oid not in objects]
        if not wants:
            return
        shared = [oid for oid in self.refs.values() if have and oid in objects]
        tips = {*objects.commits_among(shared + have)}
        newest = sorted(tips, key=lambda oid: -objects.commit(oid).commit_time)

        async def download(shallow: set[Id]) -> None:
            older = (oid for oid in history.walk(objects, newest) if oid not in tips)
            haves, pack = itertools.chain(newest, older), io.BytesIO()
            request = wants, haves, shallow, depth, pack.write, self._progress.extend
            added, removed = await self._call(self._client.download, *request)
            objects.add_fetched(pack, wants, (objects.shallow | added) - removed)

        if objects.shallow and not depth:
            # dulwich's server fails if it is told of a shallow history without a depth. Mostly
            # it need not be told, and if objects are then missing, the pack is turned down.
            with suppress(GitError):
                await download(set())
                return
        await download(objects.shallow)

    async def push(self, objects: ObjectStore, updates: dict[str, Id]) -> dict[str, str]:
        """Returns the reason for each ref that was refused. ZERO deletes a ref."""
        wants = [oid for oid in updates.values() if oid != ZERO]
        tips = objects.commits_among(wants)
        theirs = objects.commits_among(oid for oid in self.refs.values() if oid in objects)
        new = history.between(objects, tips, theirs)
        shared: set[Id] = set()
        objects.contents(history.boundary(objects, new) | ({*tips} - new), shared)
        missing = objects.contents([*wants, *new], shared)
        pack = len(missing), objects.pack_records(missing)
        refs = {raw(name): oid for name, oid in updates.items()}
        request = refs, new & objects.shallow, pack, self._progress.extend
        refused = await self._call(self._client.upload, *request)
        return {text(name): reason for name, reason in refused.items()}
