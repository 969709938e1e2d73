"""What the gateway serves to a sandbox itself, under any policy: its workspace's artifacts, and the
container's `artifacts` and `assets` commands.

Nothing leaves the server, whose port stays out of the sandbox's reach. No token is needed, since
the gateway knows whose connection it is.
"""

import asyncio
import json
import posixpath
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import IO, Any, TypeVar
from urllib.parse import unquote
from weakref import WeakValueDictionary

import h11
from django.db import close_old_connections, connections

from computerd.gateway import Caller
from computerd.inside.sharing import COMMAND_URL
from egress.gateway import messages
from egress.gateway.messages import Peer
from egress.refusals import Refusal
from egress.urls import Url
from execution.backends.network import DRY_RUN
from primitives import paths
from primitives.errors import DeskhandError, path_error
from sharing import commands
from sharing.addresses import is_this_server
from sharing.modules import Check, Sharing, actor_of
from sharing.services.transfers import ADDRESS, PUSH, Transfer
from workspaces.access import Operation
from workspaces.api.errors import STATUSES
from workspaces.errors import as_deskhand_error
from workspaces.models import Workspace

T = TypeVar("T")

_BATCH_BYTES = 1 << 20
_MOST_COMMAND_BYTES = 1 << 20
_STALL_SECONDS = 60
_FILE_ERRORS = ("ENOENT", "ENOTDIR", "EISDIR")
_COMMANDS_AT_ONCE = 8  # The limit is for each workspace.
_threads = ThreadPoolExecutor(64)
_commands: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()


async def serve(caller: Caller, client: Peer, request: h11.Request, url: Url) -> bool:
    """Answers the request if it is for this module, and returns whether it was."""
    address = ADDRESS.fullmatch(url.path)
    # The host counts too, since a restored copy of the server has the same paths.
    if address and address["workspace"] == caller.workspace and is_this_server(url.origin):
        await _serve_git(caller, address, client, request, url)
    elif f"{url.origin}{url.path}" == COMMAND_URL:
        await _serve_command(caller, client)
    else:
        return False
    return True


def refusal_of(caller: Caller, url: Url) -> Refusal | None:
    """Refuses a dry run's push to another server."""
    is_push = caller.is_dry_run and "git-receive-pack" in unquote(url.path + url.query)
    return Refusal(403, "denied", DRY_RUN, "dry run") if is_push else None


async def _in_thread(
    work: Callable[..., T], *arguments: Any, threads: ThreadPoolExecutor = _threads
) -> T:
    def guarded() -> T:
        close_old_connections()
        try:
            return work(*arguments)
        except Exception as failure:
            error = as_deskhand_error(failure)
            raise Refusal(STATUSES.get(error.code, 500), "artifact", error.message) from None

    return await asyncio.wrap_future(threads.submit(guarded))


def _begin(caller: Caller, address: re.Match[str], request: h11.Request, url: Url) -> Transfer:
    workspace = Workspace.objects.get(pk=caller.workspace)
    actor = actor_of(caller, workspace)
    if caller.is_dry_run and "git-receive-pack" in address["verb"] + url.query:
        Operation(actor, PUSH, workspace, address["name"], caller.execution).deny("EACCES", DRY_RUN)
    is_gzipped = messages.value(request.headers, b"content-encoding").endswith(b"gzip")
    method, query = request.method.decode(), url.query[1:]
    return Transfer(lambda: actor, address, method, query, is_gzipped, caller.execution)


async def _serve_git(
    caller: Caller, address: re.Match[str], client: Peer, request: h11.Request, url: Url
) -> None:
    transfer = await _in_thread(_begin, caller, address, request, url)
    batch = bytearray()
    try:
        if client.http.they_are_waiting_for_100_continue:
            await client.send(h11.InformationalResponse(status_code=100, headers=[]))
        while isinstance(event := await client.next(), h11.Data):
            batch += event.data
            if len(batch) >= _BATCH_BYTES:
                await _in_thread(transfer.write, bytes(batch))
                batch.clear()
    except (OSError, h11.ProtocolError):
        await _in_thread(transfer.abort, DeskhandError("ECONNABORTED", "The request was cut off."))
        raise
    await _in_thread(transfer.write, bytes(batch))
    answer = await _in_thread(transfer.finish)
    with answer.file:
        headers = [("Content-Type", answer.content_type), ("Content-Length", str(answer.size))]
        await client.send(h11.Response(status_code=200, reason=b"OK", headers=headers))
        while piece := await asyncio.to_thread(answer.file.read, _BATCH_BYTES):
            await client.send(h11.Data(data=piece))
    await client.send(h11.EndOfMessage())
    client.release()


class _Body:
    """A thread reads the request's body through this, so nothing is spooled before its checks."""

    def __init__(self, client: Peer) -> None:
        self._client, self._loop = client, asyncio.get_running_loop()
        self._held = bytearray()

    async def _more(self) -> bytes:
        async with asyncio.timeout(_STALL_SECONDS):
            event = await self._client.next()
        if not isinstance(event, h11.Data):
            raise ConnectionAbortedError
        return bytes(event.data)

    async def first_line(self) -> bytes:
        while b"\n" not in self._held and len(self._held) < _MOST_COMMAND_BYTES:
            self._held += await self._more()
        line, _, self._held = self._held.partition(b"\n")
        return bytes(line)

    def copy(self, size: int, file: IO[bytes]) -> None:
        file.write(self._held[:size])
        while left := size - file.tell():
            try:
                piece = asyncio.run_coroutine_threadsafe(self._more(), self._loop).result()
            except (OSError, h11.ProtocolError):
                raise DeskhandError("ECONNABORTED", "The request was cut off.") from None
            file.write(piece[:left])


def _copy_sent(body: _Body, sent: object, path: str, file: IO[bytes], check: Check) -> None:
    """`sent` is the file's size, or the code of the error that the container met."""
    if type(sent) is int and sent >= 0:
        check(sent)
        body.copy(sent, file)
    elif sent in _FILE_ERRORS:
        named = posixpath.normpath(posixpath.dirname(path) if sent == "ENOTDIR" else path)
        raise path_error(str(sent), paths.from_absolute(named))
    else:
        raise DeskhandError("EACCES", f"{path} is outside /workspace, or is no plain file.")


def _command(caller: Caller, line: bytes, body: _Body) -> tuple[int, str] | str:
    """Returns the status and the output, or else the path of a file that must be sent."""
    try:
        argv, cwd, sent = json.loads(line)
        "".join([cwd, argv[0], *argv])  # This raises unless all are strings.
    except (ValueError, TypeError, LookupError, RecursionError):
        raise DeskhandError("EINVAL", "This is not a command line.") from None
    if sent is None and (path := commands.file_needed(argv, cwd)):
        return path
    workspace = Workspace.objects.get(pk=caller.workspace)
    return commands.run(Sharing(workspace, caller, cwd, partial(_copy_sent, body, sent)), argv)


async def _serve_command(caller: Caller, client: Peer) -> None:
    body = _Body(client)
    # The sandbox decides how long a command takes, so it gets none of the threads that all share.
    async with _commands.setdefault(caller.workspace, asyncio.Semaphore(_COMMANDS_AT_ONCE)):
        line, thread = await body.first_line(), ThreadPoolExecutor(1)
        try:
            outcome = await _in_thread(_command, caller, line, body, threads=thread)
        finally:
            thread.submit(connections.close_all)
            thread.shutdown(wait=False)
    answer = json.dumps(outcome).encode()
    headers = [("Content-Length", str(len(answer))), ("Connection", "close")]
    await client.send(h11.Response(status_code=200, reason=b"OK", headers=headers))
    await client.send(h11.Data(data=answer))
    await client.send(h11.EndOfMessage())
