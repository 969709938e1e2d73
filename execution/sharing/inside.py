"""A workspace's own artifacts, as the gateway serves them to its sandboxes under any policy.

Nothing leaves the server, and no token is needed: the gateway knows whose connection it is.
"""

import asyncio
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar
from urllib.parse import unquote

import h11
from django.db import close_old_connections

from computerd.gateway import Caller
from execution.egress.gateway import messages
from execution.egress.gateway.messages import Peer
from execution.egress.gateway.refusals import Refusal
from execution.egress.urls import Url
from execution.sharing import addresses
from execution.sharing.services.transfers import ADDRESS, PUSH, Transfer
from workspaces.access import Actor, Operation
from workspaces.api.errors import STATUSES, as_deskhand_error
from workspaces.models import Scope, Workspace
from workspaces.store import DeskhandError

T = TypeVar("T")

DRY_RUN = 'A dry run ("commit": "never") publishes and pushes nothing.'
_BATCH_BYTES = 1 << 20
_threads = ThreadPoolExecutor(64)


def own_address(caller: Caller, url: Url) -> re.Match[str] | None:
    """The host counts too: a restored copy of the server has the same paths."""
    found = ADDRESS.fullmatch(url.path)
    is_own = found and found["workspace"] == caller.workspace
    return found if is_own and addresses.is_this_server(url.origin) else None


def refusal_of(caller: Caller, url: Url) -> Refusal | None:
    """For a dry run's push to another server."""
    is_push = caller.is_dry_run and "git-receive-pack" in unquote(url.path + url.query)
    return Refusal(403, "denied", DRY_RUN, "dry run") if is_push else None


async def _in_thread(work: Callable[..., T], *arguments: Any) -> T:
    def guarded() -> T:
        close_old_connections()
        try:
            return work(*arguments)
        except Exception as failure:
            error = as_deskhand_error(failure)
            raise Refusal(STATUSES.get(error.code, 500), "artifact", error.message) from None

    return await asyncio.wrap_future(_threads.submit(guarded))


def _begin(caller: Caller, address: re.Match[str], request: h11.Request, url: Url) -> Transfer:
    workspace = Workspace.objects.get(pk=caller.workspace)
    scopes = frozenset([Scope.READ, *[Scope.WRITE] * caller.may_write])
    actor = Actor(caller.actor, workspace.team_id, scopes, workspace.id)
    if caller.is_dry_run and "git-receive-pack" in address["verb"] + url.query:
        op = Operation(actor, PUSH, workspace, address["name"], caller.execution)
        raise op.deny(DeskhandError("EACCES", DRY_RUN))
    is_gzipped = messages.value(request.headers, b"content-encoding").endswith(b"gzip")
    method, query = request.method.decode(), url.query[1:]
    return Transfer(lambda: actor, address, method, query, is_gzipped, caller.execution)


async def serve(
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
