"""Links to ports in a container. Each has an origin of its own, whose name is its secret."""

import base64
import re
from datetime import timedelta
from typing import Any
from urllib.parse import SplitResult, urlsplit
from uuid import UUID

from django.conf import settings
from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.crypto import constant_time_compare, salted_hmac

from audit import sampling
from computerd import client
from computerd.inside.agent import PROXY_PORT
from egress import hosts
from execution.services import containers
from primitives.errors import DeskhandError
from sharing.models import Preview
from workspaces import withdrawal
from workspaces.access import Action, Actor, operation
from workspaces.models import Scope, Workspace
from workspaces.services import members, tokens

_SCOPES = (Scope.EXEC, Scope.WRITE)
CREATE = Action("preview.create", _SCOPES, atomic=True)
LIST = Action("preview.list", _SCOPES)  # A link lets its holder drive a server that can write.
DELETE = Action("preview.delete", _SCOPES, atomic=True, stops=True)

DEFAULT_SECONDS = 3600
LONGEST_SECONDS = 7 * 86400
_LOCAL = "localhost"
_HOST = re.compile(rb"([0-9a-f]{32}[a-z2-7]{26})\.([\w.-]+?)\.?(?::\d+)?")


def signature(purpose: str, text: str) -> str:
    """It has 130 bits, in characters that a host name may have."""
    digest = salted_hmac(purpose, text, algorithm="sha256").digest()
    return base64.b32encode(digest).decode().lower()[:26]


def _label(preview_id: UUID) -> str:
    """The id is in the audit log, so the name has a signature too."""
    return preview_id.hex + signature("preview", preview_id.hex)


def is_domain(name: str) -> bool:
    return name in (_LOCAL, settings.PREVIEW_DOMAIN)


def label_of(scope: dict[str, Any]) -> str | None:
    """Returns the first part of the request's host, if that has the form of a preview's."""
    found = _HOST.fullmatch(dict(scope["headers"]).get(b"host", b"").lower())
    return found[1].decode() if found and is_domain(found[2].decode()) else None


def id_in(label: str) -> UUID:
    return UUID(label[:32])


def domain(origin: str) -> SplitResult:
    """Gives the scheme, and the domain and port below which previews are served."""
    served = urlsplit(origin)
    if not (settings.PREVIEW_DOMAIN or _is_local(origin)):
        served = urlsplit(settings.SERVED_URL)
    port = f":{served.port}" if served.port else ""
    return served._replace(netloc=(settings.PREVIEW_DOMAIN or _LOCAL) + port)


def described(preview: Preview, origin: str) -> dict[str, Any]:
    served = domain(origin)
    url = f"{served.scheme}://{_label(preview.id)}.{served.netloc}/"
    return vars(preview) | {"id": preview.id.hex, "url": url}


def _is_local(origin: str) -> bool:
    return urlsplit(origin).hostname in hosts.LOOPBACK_NAMES


def _unexpired() -> QuerySet[Preview]:
    return Preview.objects.filter(expires_at__gt=timezone.now(), workspace__deleted_at=None)


def _has_lost_its_maker(preview: Preview) -> bool:
    """A link gives no more access than its maker still has."""
    if (name := preview.created_by).startswith(members.ACTOR_PREFIX):
        username = name.removeprefix(members.ACTOR_PREFIX)
        user = User.objects.filter(username=username, is_active=True).first()
        actors = members.actors_of(user).values() if user else ()
        team_id = preview.workspace.team_id
        return not any(one.team_id == team_id and one.scopes >= {*_SCOPES} for one in actors)
    return bool(tokens.ended([name]))


def _working(workspace: Workspace) -> list[Preview]:
    rows = _unexpired().filter(workspace=workspace).select_related("workspace")
    return [one for one in rows.order_by("created_at") if not _has_lost_its_maker(one)]


def create(
    actor: Actor,
    workspace: Workspace,
    port: int,
    expires_in: int = DEFAULT_SECONDS,
    backend: str | None = None,
) -> Preview:
    with operation(actor, CREATE, workspace, str(port)) as op:
        name = backend or containers.usual_name(workspace)
        containers.container_named(workspace, name)
        if port == PROXY_PORT:
            raise DeskhandError("EINVAL", f"port: {port} is the container's way to the gateway.")
        if not (settings.PREVIEW_DOMAIN or _is_local(settings.PUBLIC_URL or f"//{_LOCAL}")):
            message = "A server with a public address needs DESKHAND_PREVIEW_DOMAIN for previews."
            raise DeskhandError("ENOTSUP", f"{message} `deskhand forward` works without it.")
        Workspace.objects.select_for_update().get(pk=workspace.pk)
        if len(_working(workspace)) >= (most := settings.MAX_PREVIEWS):
            message = f"A workspace may have {most} previews (DESKHAND_MAX_PREVIEWS). Revoke one."
            raise DeskhandError("EDQUOT", message)
        until = timezone.now() + timedelta(seconds=expires_in)
        preview = workspace.previews.create(
            backend=name, port=port, created_by=actor.name, expires_at=until
        )
        op.detail = {"preview": preview.id.hex, "backend": name, "expires_at": until.isoformat()}
    return preview


def list_previews(actor: Actor, workspace: Workspace) -> list[Preview]:
    with operation(actor, LIST, workspace):
        return _working(workspace)


def delete(actor: Actor, workspace: Workspace, preview_id: UUID) -> None:
    with operation(actor, DELETE, workspace) as op:
        if (preview := _unexpired().filter(workspace=workspace, pk=preview_id).first()) is None:
            raise DeskhandError("ENOENT", f"There is no preview {preview_id.hex}.")
        op.target, op.detail = str(preview.port), {"preview": preview_id.hex}
        preview.delete()


def _find(preview_id: UUID) -> Preview:
    preview = _unexpired().filter(pk=preview_id).select_related("workspace").first()
    if preview is None or _has_lost_its_maker(preview):
        raise DeskhandError("EEXPIRED", "This preview has expired, or was revoked.")
    return preview


def _require_working(preview_id: UUID) -> None:
    _find(preview_id)


def visit(label: str, address: str) -> client.Connection:
    if not constant_time_compare(label, _label(id_in(label))):
        raise DeskhandError("ENOENT", "This is not a preview of this server's.")
    preview = _find(id_in(label))
    withdrawal.require(_require_working, preview.pk)
    link = {"preview": preview.id.hex}
    return enter(preview.workspace, preview.backend, preview.port, link, address)


def enter(
    workspace: Workspace, backend: str, port: int, link: dict[str, str], address: str
) -> client.Connection:
    """One page may make hundreds of requests, so a visitor's have one event a minute."""
    if (unrecorded := sampling.admit("preview.visit", f"{link} {port} {address}", 1)) is not None:
        detail = link | {"address": address} | unrecorded
        workspace.record_event("preview.visit", "anonymous", target=str(port), detail=detail)
    return containers.open_port(workspace, backend, port)


def forget_ended() -> None:
    for preview in Preview.objects.select_related("workspace"):
        if preview.expires_at <= timezone.now() or _has_lost_its_maker(preview):
            detail = {"preview": preview.id.hex}
            preview.delete()
            preview.workspace.record_event(
                "preview.expire", target=str(preview.port), detail=detail
            )
