"""What lets a request into a sandbox. None of it is stored, and all of it stands for a token.

- The sandbox's id opens its ports, as a preview's link does.
- An access token is the caller's own token, limited to this sandbox.
- A traffic token opens ports that are not public, and manages code contexts.
- A signed URL has a hash of an access token, for one path and one direction.
"""

import base64
import hashlib
import time
from dataclasses import replace
from typing import Literal
from urllib.parse import parse_qsl
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone
from django.utils.crypto import constant_time_compare

from computerd import client
from execution.services import containers
from primitives.errors import DeskhandError
from sharing.services import previews
from toolkit.e2b.addresses import FILES, ROOT, Address
from toolkit.e2b.models import Sandbox
from workspaces import withdrawal
from workspaces.access import Actor
from workspaces.models import Scope, Token
from workspaces.services import refusals, tokens

NAME_LENGTH = 16
Kind = Literal["access", "traffic"]


def id_of(sandbox: Sandbox) -> str:
    """The name is in the audit log, so the id has a signature too."""
    return sandbox.name + previews.signature("sandbox", sandbox.workspace_id.hex)


def token_for(kind: Kind, workspace_id: UUID, token_id: int | None) -> str:
    return f"{token_id}.{previews.signature(f'sandbox {kind}', f'{workspace_id.hex} {token_id}')}"


def living() -> QuerySet[Sandbox]:
    rows = Sandbox.objects.filter(workspace__deleted_at=None).select_related("workspace")
    return rows.exclude(workspace__expires_at__lte=timezone.now())


def with_id(sandbox_id: str) -> Sandbox | None:
    name = sandbox_id[:NAME_LENGTH]
    rows = living().filter(name=name) if name.isalnum() else ()
    return next((one for one in rows if constant_time_compare(id_of(one), sandbox_id)), None)


def not_running(why: str = "It was killed, or has timed out.") -> DeskhandError:
    """The SDKs tell this from other failures by its status and its first words."""
    return DeskhandError("ECONNREFUSED", f"The sandbox was not found. {why}")


def require_running(sandbox: Sandbox | None) -> Sandbox:
    if sandbox is None:
        raise not_running()
    if sandbox.paused_at:
        raise not_running("It is paused: connect to it first.")
    return sandbox


def require_still_running(pk: int) -> Sandbox:
    return require_running(living().filter(pk=pk).first())


def _token_behind(kind: Kind, sandbox: Sandbox, given: str) -> int | None:
    number = given.partition(".")[0][:18]
    token_id = int(number) if number.isascii() and number.isdigit() else None
    is_right = constant_time_compare(given, token_for(kind, sandbox.workspace_id, token_id))
    return token_id if is_right else None


def _signer(address: Address) -> tuple[int, int] | None:
    """Returns the sandbox's and the token's key. Unless it came by host name, the URL does not
    say which sandbox it is for, so every running one is tried."""
    query = dict(pairs := parse_qsl(address.query, keep_blank_values=True))
    if len(query) < len(pairs):  # The view must read the very values that were signed.
        return None
    until = query.get("signature_expiration", "")
    if until and not (until.isascii() and until.isdigit() and int(until[:18]) >= time.time()):
        return None
    direction = "write" if address.method == "POST" else "read"
    rows = living().filter(paused_at=None, tokens__isnull=False)
    if address.sandbox:
        rows = rows.filter(name=address.sandbox[:NAME_LENGTH])
    for pk, workspace_id, token_id in rows.values_list("pk", "workspace", "tokens"):
        secret = token_for("access", workspace_id, token_id)
        parts = [query.get("path", ""), direction, query.get("username", ""), secret]
        digest = hashlib.sha256(":".join([*parts, until] if until else parts).encode()).digest()
        signature = f"v1_{base64.b64encode(digest).decode().rstrip('=')}"
        if constant_time_compare(signature, query.get("signature", "")):
            return pk, token_id
    return None


def _is_signed(address: Address) -> bool:
    is_for_file = address.path in (FILES, ROOT + FILES) and not address.port
    return is_for_file and not address.access_token and "signature=" in address.query


def sandbox_at(address: Address) -> Sandbox | None:
    """Finds the sandbox that a request is for, and checks no permission."""
    if not _is_signed(address):
        return with_id(address.sandbox)
    return living().filter(pk=signer[0]).first() if (signer := _signer(address)) else None


def _refusal(what: str, client_address: str) -> DeskhandError:
    refusals.record("auth.token", {"reason": "unknown", "address": client_address})
    return DeskhandError("EAUTH", what)


def enter(address: Address, client_address: str, kind: Kind = "access") -> tuple[Actor, Sandbox]:
    token_id: int | None
    if _is_signed(address):
        if not (signer := _signer(address)):
            why = "The signature is wrong or has expired, or its sandbox is not running."
            raise _refusal(why, client_address)
        sandbox, token_id = require_still_running(signer[0]), signer[1]
    else:
        sandbox = require_running(with_id(address.sandbox))
        given = address.access_token if kind == "access" else address.traffic_token
        token_id = _token_behind(kind, sandbox, given)
    if (token := Token.objects.filter(pk=token_id or 0).first()) is None:
        raise _refusal(f"The sandbox's {kind} token is wrong or missing.", client_address)
    actor = tokens.admit(token, client_address)
    return replace(actor, workspace_id=sandbox.workspace_id), sandbox


def _require_open(pk: int, token_id: int | None) -> None:
    """Its ports give no more access than some token that connected to it still has."""
    holders = require_still_running(pk).tokens.all()
    for token in holders.filter(pk=token_id) if token_id else holders:
        if not token.why_work_ends and {Scope.EXEC, Scope.WRITE} <= {*token.scopes}:
            return
    raise DeskhandError("EEXPIRED", "The token that opened this sandbox has ended.")


def visit(address: Address, client_address: str) -> client.Connection:
    sandbox, token_id = require_running(with_id(address.sandbox)), None
    if not sandbox.has_public_ports:
        token_id = _token_behind("traffic", sandbox, address.traffic_token)
        if token_id is None:
            raise DeskhandError("EACCES", "Its ports need the header E2B-Traffic-Access-Token.")
    _require_open(sandbox.pk, token_id)
    withdrawal.require(_require_open, sandbox.pk, token_id)
    port = containers.valid_port(address.port or 0)
    workspace, link = sandbox.workspace, {"sandbox": sandbox.name}
    return previews.enter(workspace, containers.usual_name(workspace), port, link, client_address)
