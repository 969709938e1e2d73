"""Publishing a copy of a file as a link that expires."""

import logging
import math
import tempfile
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import IO, Any
from urllib.parse import quote
from uuid import UUID

from django.conf import settings
from django.core import signing
from django.core.files import File
from django.core.files.storage import default_storage
from django.db import transaction
from django.db.models import Count, Q, QuerySet, Sum
from django.utils import timezone
from django.utils.http import content_disposition_header

from audit import sampling
from audit.chain import storable
from primitives import paths
from primitives.errors import DeskhandError
from sharing import hosting
from sharing.models import Asset
from workspaces import mounting, s3, withdrawal
from workspaces.access import Action, Actor, operation
from workspaces.models import Scope, Workspace
from workspaces.quotas import storage
from workspaces.store import text
from workspaces.stores import open_store

log = logging.getLogger(__name__)

PUBLISH = Action("asset.publish", (Scope.WRITE,))
LIST = Action("asset.list", (Scope.READ, Scope.WRITE), either=True)
DELETE = Action("asset.delete", (Scope.WRITE,))

DEFAULT_SECONDS = 3600
LONGEST_SECONDS = 7 * 86400
_REDIRECT_SECONDS = 300  # It allows for a store whose clock is ahead.
_MOST = 10_000
_DOWNLOAD = "application/octet-stream"
_PICTURES = {kind: f"image/{kind}" for kind in ("png", "jpeg", "gif", "webp", "avif")}
_PICTURES["jpg"] = "image/jpeg"
# These are of no use as plain text.
_DOCUMENTS = ("html", "htm", "xhtml", "svg", "pdf", "csv", "tsv")
_GONE = "This link has expired, or was withdrawn."
_SIGNER = signing.Signer(salt="asset", sep=".")
# A link that was made before a move to S3 is served and not redirected, since its holder may be
# unable to reach the bucket. The salt tells the two kinds apart.
_BUCKET_SIGNER = signing.Signer(salt="asset in a bucket", sep=".")
_unremoved: set[UUID] = set()  # Each failure is logged once, though it is tried every few seconds.


def _content_type(name: str, start: bytes) -> str:
    """Returns only types that cannot run a script, on S3 either."""
    extension, encoding = name.rpartition(".")[2].lower(), text.sniff(start)
    if extension in _PICTURES or extension in _DOCUMENTS or encoding is None:
        return _PICTURES.get(extension, _DOWNLOAD)
    charset = encoding.name.lower().replace(" ", "")
    return _DOWNLOAD if "32" in charset else f"text/plain; charset={charset}"


def disposition(asset: Asset) -> str:
    return content_disposition_header(asset.content_type == _DOWNLOAD, asset.name) or ""


def _living() -> QuerySet[Asset]:
    rows = Asset.objects.filter(expires_at__gt=timezone.now(), workspace__isnull=False)
    return rows.filter(workspace__deleted_at=None)


def bytes_of_team(team_id: UUID) -> int:
    rows = _living().filter(workspace__team=team_id)
    return int(rows.aggregate(total=Sum("size", default=0))["total"])


def publish(
    actor: Actor,
    workspace: Workspace,
    path: bytes,
    expires_in: int = DEFAULT_SECONDS,
    copy: Callable[[IO[bytes], Callable[[int], None]], None] | None = None,
    execution: str = "",
) -> Asset:
    """`copy` writes the file as an execution sees it, after passing its size to the check."""

    def check(size: int) -> None:
        rows = _living().filter(workspace=workspace)
        used = rows.aggregate(bytes=Sum("size", default=0), count=Count("id"))
        if used["bytes"] + size > settings.MAX_ASSET_BYTES or used["count"] >= _MOST:
            limit = f"{settings.MAX_ASSET_BYTES} bytes (DESKHAND_MAX_ASSET_BYTES) in {_MOST} files"
            raise DeskhandError("EDQUOT", f"A workspace's assets may hold {limit}.")
        storage.check_room(workspace.team_id, size)

    with (
        operation(actor, PUBLISH, workspace, path, execution) as op,
        tempfile.TemporaryFile(dir=hosting.scratch_folder()) as file,
    ):
        if copy:
            copy(file, check)
        else:
            mounting.load_for(actor.name, workspace, path, below=False)
            with open_store(workspace) as store:
                node = (tree := store.tree()).find_file(path).node
                check(node.size)
                file.writelines(tree.read(node))
        size, name = file.tell(), paths.printable(paths.split(paths.plain(path))[1])
        file.seek(0)
        with transaction.atomic():  # The row comes first, so that no file is ever left without one.
            Workspace.objects.select_for_update().get(pk=workspace.pk)
            storage.take_room(workspace.team_id, size)
            check(size)
            asset = workspace.assets.create(
                name=name,
                path=storable(paths.absolute(path)),
                size=size,
                content_type=_content_type(name, file.read(text.WINDOW_BYTES)),
                created_by=actor.name,
                expires_at=timezone.now() + timedelta(seconds=LONGEST_SECONDS),
            )
        _store(asset, file, expires_in)
        expires_at = asset.expires_at.isoformat()
        op.detail = {"asset": asset.id.hex, "size": size, "expires_at": expires_at}
    return asset


def _store(asset: Asset, file: IO[bytes], seconds: int) -> None:
    file.seek(0)
    try:
        default_storage.save(asset.key, File(file))
    except Exception as error:  # Each storage has errors of its own.
        seconds = 0
        log.error("An asset could not be stored: %s", error)
        message = "The storage did not take the file; see the server's log."
        raise DeskhandError("EUNAVAILABLE", message) from error
    finally:
        asset.expires_at, asset.is_stored = timezone.now() + timedelta(seconds=seconds), seconds > 0
        asset.save(update_fields=["expires_at", "is_stored"])


def described(asset: Asset, origin: str) -> dict[str, Any]:
    return vars(asset) | {"id": asset.id.hex, "url": _url(asset, origin)}


def _url(asset: Asset, origin: str) -> str:
    signed = (_BUCKET_SIGNER if settings.S3_BUCKET else _SIGNER).sign(asset.id.hex)
    return f"{origin}/assets/{signed}/{quote(asset.name, safe='')}"


def list_assets(actor: Actor, workspace: Workspace) -> QuerySet[Asset]:
    with operation(actor, LIST, workspace):
        return _living().filter(workspace=workspace, is_stored=True)


def delete(actor: Actor, workspace: Workspace, asset_id: UUID) -> None:
    with operation(actor, DELETE, workspace) as op:
        rows = _living().filter(workspace=workspace, pk=asset_id, is_stored=True)
        if (asset := rows.first()) is None:
            raise DeskhandError("ENOENT", f"There is no asset {asset_id.hex}.")
        op.target, op.detail = asset.path, {"asset": asset.id.hex}
        # This ends the link, and `remove_expired` removes the file.
        rows.update(expires_at=timezone.now(), is_stored=False)


def open_link(signed: str, method: str, address: str) -> tuple[Asset, IO[bytes] | str]:
    """Returns the asset with its file, or with a URL in the bucket that has just been signed."""
    asset_id, signer = _unsigned(signed)
    asset = _living().filter(pk=asset_id, is_stored=True).select_related("workspace").first()
    if asset is None or asset.workspace is None:
        raise DeskhandError("EEXPIRED", _GONE)
    is_redirected = signer is _BUCKET_SIGNER and settings.S3_BUCKET
    try:
        found = _bucket_url(asset, method) if is_redirected else default_storage.open(asset.key)
    except FileNotFoundError:  # A restored backup has the row, but not the file.
        raise DeskhandError("EEXPIRED", _GONE) from None
    except Exception as error:  # Each storage has errors of its own.
        log.error("An asset could not be read: %s", error)
        raise DeskhandError("EUNAVAILABLE", "The storage does not answer.") from error
    if (unrecorded := sampling.admit("asset.download", asset.id.hex)) is not None:
        detail = {"asset": asset.id.hex, "address": address} | unrecorded
        asset.workspace.record_event(
            "asset.download", "anonymous", target=asset.path, detail=detail
        )
    withdrawal.require(_require_unwithdrawn, asset.pk, asset.expires_at)
    return asset, found


def _unsigned(signed: str) -> tuple[UUID, signing.Signer]:
    for signer in (_SIGNER, _BUCKET_SIGNER):
        with suppress(signing.BadSignature):
            return UUID(signer.unsign(signed)), signer
    raise DeskhandError("ENOENT", "This is not a link of this server's.")


def _bucket_url(asset: Asset, method: str) -> str:
    left = math.ceil((asset.expires_at - timezone.now()).total_seconds())
    return s3.signed_url(
        method,
        asset.key,
        max(min(left, _REDIRECT_SECONDS), 1),
        ResponseContentType=asset.content_type,
        ResponseContentDisposition=disposition(asset),
    )


def _require_unwithdrawn(asset_id: UUID, expires_at: datetime) -> None:
    """A download that began in time may finish after the link expires, as on S3."""
    if not _living().filter(pk=asset_id).exists() and timezone.now() < expires_at:
        raise DeskhandError("EEXPIRED", _GONE)


def _remove(asset: Asset) -> bool:
    try:
        default_storage.delete(asset.key)
    except Exception as error:  # Each storage has errors of its own.
        if asset.pk not in _unremoved:
            log.error("An asset could not be removed, and will be tried again: %s", error)
        _unremoved.add(asset.pk)
        return False
    _unremoved.discard(asset.pk)
    Asset.objects.filter(pk=asset.pk).delete()
    return True


def remove_expired() -> None:
    over = Q(expires_at__lte=timezone.now()) | Q(workspace=None)
    over |= Q(workspace__deleted_at__isnull=False, is_stored=True)
    failures = 0
    for asset in Asset.objects.filter(over).select_related("workspace").order_by("?")[:500]:
        if not _remove(asset):
            if (failures := failures + 1) == 3:  # The storage is then at fault, and not one file.
                return
        elif asset.workspace and asset.is_stored:
            detail = {"asset": asset.id.hex}
            asset.workspace.record_event("asset.expire", target=asset.path, detail=detail)
