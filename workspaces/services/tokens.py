"""Making, listing and revoking tokens, and turning one into an actor."""

import hashlib
import secrets
from collections.abc import Sequence
from datetime import datetime, timedelta

from django.db.models import QuerySet
from django.utils import timezone

from audit import prepared
from workspaces import policy_names
from workspaces.access import Action, Actor, operation
from workspaces.models import Scope, Token, Workspace, default_policies
from workspaces.services import refusals
from workspaces.store import DeskhandError

CREATE = Action("token.create", (Scope.ADMIN,), atomic=True, needs_files=False)
LIST = Action("token.list", (Scope.ADMIN,))
REVOKE = Action("token.revoke", (Scope.ADMIN,), atomic=True, stops=True)

_USE_NOTED_EVERY = timedelta(minutes=1)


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
        policy_names.require(actor.team_id, "policies", policies or ())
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
    tokens = Token.objects.filter(team_id=actor.team_id, revoked_at=None)
    return tokens.filter(workspace_id=actor.workspace_id) if actor.workspace_id else tokens


def list_tokens(actor: Actor) -> QuerySet[Token]:
    with operation(actor, LIST):
        return _visible(actor).select_related("workspace")


def revoke(actor: Actor, token_id: int) -> None:
    with operation(actor, REVOKE, target=f"#{token_id}") as op:
        token = _visible(actor).filter(pk=token_id).first()
        if token is None:
            raise DeskhandError("ENOENT", f"There is no token {token_id}.")
        op.target = str(token)
        token.revoked_at = timezone.now()
        token.save(update_fields=["revoked_at"])


def authenticate(secret: str, address: str) -> Actor:
    token = next(iter(prepared.select(Token, digest=digest(secret))), None)
    if token is None or token.why_unusable:
        reason = token.why_unusable if token else "unknown" if secret else "missing"
        known = (str(token), token.team_id) if token else ()
        refusals.record("auth.token", {"reason": reason, "address": address}, *known)
        hint = "" if token else " Send it as: Authorization: Bearer TOKEN"
        raise DeskhandError("EAUTH", f"The token is {reason}.{hint}")
    now = timezone.now()
    if token.last_used_at is None or now - token.last_used_at > _USE_NOTED_EVERY:
        Token.objects.filter(pk=token.pk).update(last_used_at=now)
    scopes = frozenset(token.scopes)
    return Actor(str(token), token.team_id, scopes, token.workspace_id, token.expires_at, token.pk)
