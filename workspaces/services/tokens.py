"""Making, listing and revoking tokens, and turning one into an actor."""

import hashlib
import re
import secrets
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from django.db.models import Q, QuerySet
from django.utils import timezone

from audit import prepared
from primitives.errors import DeskhandError
from workspaces import withdrawal
from workspaces.access import Action, Actor, operation
from workspaces.models import Scope, Token, Workspace, default_policies
from workspaces.services import policy_assignment, refusals

CREATE = Action("token.create", (Scope.ADMIN,), atomic=True, needs_files=False)
LIST = Action("token.list", (Scope.ADMIN,))
REVOKE = Action("token.revoke", (Scope.ADMIN,), atomic=True, stops=True)

_LAST_USED_PRECISION = timedelta(minutes=1)
_ACTOR_NAME = re.compile(r"token:.*#([0-9]+)", re.DOTALL)


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def create(
    actor: Actor,
    name: str,
    scopes: Sequence[str],
    workspace: Workspace | None = None,
    expires_at: datetime | None = None,
    policies: Sequence[str] | None = None,
) -> tuple[Token, str]:
    """Returns the secret, which is not stored. A token never gets more than its maker has."""
    with operation(actor, CREATE, workspace, name) as op:
        if extra := [scope for scope in scopes if not actor.has(scope)]:
            raise DeskhandError("EACCES", f"You cannot grant {', '.join(extra)}: you lack it.")
        if actor.expires_at and expires_at and expires_at > actor.expires_at:
            raise DeskhandError("EACCES", "A token cannot outlast the token that makes it.")
        policy_assignment.require(actor.team_id, "policies", policies or ())
        secret = "dh_" + secrets.token_urlsafe(32)
        token = Token.objects.create(
            team_id=actor.team_id,
            name=name,
            digest=digest(secret),
            prefix=secret[:9],
            scopes=[scope for scope in Scope.values if scope in scopes],
            policies=default_policies() if policies is None else list(policies),
            workspace_id=workspace.id if workspace else actor.workspace_id,
            expires_at=expires_at or actor.expires_at,
        )
        op.target = str(token)
        expiry = token.expires_at and token.expires_at.isoformat()
        op.detail = {"scopes": token.scopes, "expires_at": expiry, "policies": token.policies}
    return token, secret


def _visible(actor: Actor) -> QuerySet[Token]:
    tokens = Token.objects.filter(team_id=actor.team_id)
    return tokens.filter(workspace_id=actor.workspace_id) if actor.workspace_id else tokens


def list_tokens(actor: Actor) -> QuerySet[Token]:
    with operation(actor, LIST):
        return _visible(actor).filter(revoked_at=None).select_related("workspace")


def revoke(actor: Actor, token_id: int, *, keep_running: bool = False) -> None:
    """Its commands and jobs end too. If they were kept, revoking it again ends them."""
    with operation(actor, REVOKE, target=f"#{token_id}") as op:
        has_access = Q(revoked_at=None) | Q(keeps_running=True)
        token = _visible(actor).filter(has_access, pk=token_id).select_for_update().first()
        if token is None:
            raise DeskhandError("ENOENT", f"There is no token {token_id}.")
        op.target, op.detail = str(token), {"keep_running": keep_running}
        op.workspace = token.workspace
        token.revoked_at, token.keeps_running = timezone.now(), keep_running
        token.save(update_fields=["revoked_at", "keeps_running"])


def named(actor_names: Iterable[str]) -> dict[str, Token]:
    """Maps each actor's name that stands for a token to that token."""
    ids = {name: int(found[1]) for name in actor_names if (found := _ACTOR_NAME.fullmatch(name))}
    rows = Token.objects.in_bulk({*ids.values()})
    return {name: rows[pk] for name, pk in ids.items() if pk in rows}


def ended(actor_names: Iterable[str]) -> dict[str, str]:
    """Gives the reason for each of these actors whose work may not go on."""
    return {name: why for name, token in named(actor_names).items() if (why := token.why_work_ends)}


def any_ended_within(period: timedelta) -> bool:
    now = timezone.now()
    lately = Q(revoked_at__gte=now - period) | Q(expires_at__range=(now - period, now))
    return Token.objects.filter(lately).exists()


def _require_valid(token_id: int, is_stream: bool) -> None:
    """After a revocation with `keep_running`, streams end, but a call still gets its answer."""
    reason: str | None = "unknown"
    for token in prepared.select(Token, pk=token_id):
        reason = token.why_unusable if is_stream else token.why_work_ends
    if reason:
        raise DeskhandError("EAUTH", f"The token is {reason}.")


def authenticate(secret: str, address: str) -> Actor:
    token = next(iter(prepared.select(Token, digest=digest(secret))), None)
    if token is None:
        reason = "unknown" if secret else "missing"
        refusals.record("auth.token", {"reason": reason, "address": address})
        message = f"The token is {reason}. Send it as: Authorization: Bearer TOKEN"
        raise DeskhandError("EAUTH", message)
    return admit(token, address)


def admit(token: Token, address: str) -> Actor:
    """The caller has shown that it may act as this token."""
    if reason := token.why_unusable:
        detail = {"reason": reason, "address": address}
        refusals.record("auth.token", detail, str(token), token.team_id)
        raise DeskhandError("EAUTH", f"The token is {reason}.")
    now = timezone.now()
    if token.last_used_at is None or now - token.last_used_at > _LAST_USED_PRECISION:
        Token.objects.filter(pk=token.pk).update(last_used_at=now)
    for is_stream in (False, True):
        withdrawal.require(_require_valid, token.pk, is_stream, only_streams=is_stream)
    scopes = frozenset(token.scopes)
    return Actor(str(token), token.team_id, scopes, token.workspace_id, token.expires_at, token.pk)
