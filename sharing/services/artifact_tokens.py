"""An artifact's own tokens, which git sends as its password."""

import secrets
from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from computerd.gateway import Caller
from primitives.errors import DeskhandError
from sharing.models import Access, Artifact, ArtifactToken
from sharing.services import artifacts
from workspaces import withdrawal
from workspaces.access import Action, Actor, operation
from workspaces.models import Scope, Workspace
from workspaces.services import refusals, tokens

CREATE = Action("artifact.token_create", (Scope.WRITE,), atomic=True)
LIST = Action("artifact.token_list", (Scope.READ, Scope.WRITE), either=True)
REVOKE = Action("artifact.token_revoke", (Scope.WRITE,), atomic=True)

DEFAULT_SECONDS = 7 * 86400
LONGEST_SECONDS = 365 * 86400
_PREFIX = "dha_"
_MOST = 1000
_SCOPES = {Access.READ.value: {Scope.READ}, Access.WRITE.value: {Scope.READ, Scope.WRITE}}


def _usable(artifact: Artifact) -> QuerySet[ArtifactToken]:
    """An agent must not keep its access through a token that it made for itself."""
    rows = artifact.tokens.filter(revoked_at=None, expires_at__gt=timezone.now())
    ended = tokens.ended(rows.values_list("created_by", flat=True))
    return rows.exclude(created_by__in=list(ended))


def _why_unusable(token: ArtifactToken | None) -> str | None:
    if token is None:
        return "unknown"
    if not token.revoked_at and token.expires_at <= timezone.now():
        return "expired"
    return "revoked" if token.revoked_at or tokens.ended([token.created_by]) else None


def _require_usable(token_id: int) -> None:
    rows = ArtifactToken.objects.filter(pk=token_id, artifact__workspace__deleted_at=None)
    if reason := _why_unusable(rows.first()):
        raise DeskhandError("EAUTH", f"The token is {reason}.")


def create(
    actor: Actor,
    workspace: Workspace,
    name: str,
    scope: str = Access.WRITE,
    expires_in: int = DEFAULT_SECONDS,
    execution: str = "",
) -> tuple[ArtifactToken, str]:
    """Also returns the secret, which is not stored. The token does not outlast its maker's."""
    with operation(actor, CREATE, workspace, name, execution) as op:
        artifact, secret = artifacts.find(workspace, name), _PREFIX + secrets.token_urlsafe(32)
        if _usable(artifact).count() >= _MOST:
            raise DeskhandError("EDQUOT", f"An artifact may have {_MOST} tokens. Revoke some.")
        # A command's actor has only its token's name.
        ends = [maker.expires_at for maker in tokens.named([actor.name]).values()]
        ends.append(timezone.now() + timedelta(seconds=expires_in))
        token = artifact.tokens.create(
            digest=tokens.digest(secret),
            prefix=secret[:10],
            scope=scope,
            created_by=actor.name,
            expires_at=min(filter(None, ends)),
        )
        op.detail = {"token": token.pk, "scope": scope, "expires_at": token.expires_at.isoformat()}
    return token, secret


def create_with_artifact(
    actor: Actor, workspace: Workspace, caller: Caller | None = None, **fields: str
) -> tuple[Artifact, ArtifactToken, str]:
    """Makes an artifact from the fields, and then its first token."""
    artifact = artifacts.create(actor, workspace, **fields, caller=caller)
    execution = caller.execution if caller else ""
    return artifact, *create(actor, workspace, artifact.name, execution=execution)


def list_tokens(actor: Actor, workspace: Workspace, name: str) -> QuerySet[ArtifactToken]:
    with operation(actor, LIST, workspace, name):
        return _usable(artifacts.find(workspace, name))


def revoke(actor: Actor, workspace: Workspace, name: str, token_id: int) -> None:
    with operation(actor, REVOKE, workspace, name) as op:
        op.detail = {"token": token_id}
        found = _usable(artifacts.find(workspace, name)).filter(pk=token_id)
        if not found.update(revoked_at=timezone.now()):
            raise DeskhandError("ENOENT", f"There is no token {token_id}.")


def authenticate(secret: str, address: str, workspace_id: str, name: str) -> Actor:
    """An API token works too, with its own scopes."""
    if not secret.startswith(_PREFIX):
        return tokens.authenticate(secret, address)
    rows = ArtifactToken.objects.select_related("artifact__workspace")
    token = rows.filter(digest=tokens.digest(secret)).first()
    reason = _why_unusable(token)
    if token and (token.artifact.workspace_id.hex, token.artifact.name) != (workspace_id, name):
        reason = "for another artifact"
    if token is None or reason:
        known = (str(token), token.artifact.workspace.team_id) if token else ()
        refusals.record("auth.token", {"reason": reason, "address": address}, *known)
        raise DeskhandError("EAUTH", f"The token is {reason}.")
    withdrawal.require(_require_usable, token.pk)
    workspace = token.artifact.workspace
    return Actor(str(token), workspace.team_id, frozenset(_SCOPES[token.scope]), workspace.id)


def forget_expired() -> None:
    """An expired token is kept for a while, so that its user is told why it fails."""
    ArtifactToken.objects.filter(expires_at__lt=timezone.now() - timedelta(days=30)).delete()
