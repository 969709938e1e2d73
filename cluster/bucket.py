"""The cluster's prefix in the object storage. Requests fail fast, and always with EUNAVAILABLE."""

import shutil
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import IO, Any

from django.conf import settings

from audit.checkpoints import CheckpointStore
from cluster.models import REPLICAS, Cluster
from primitives.errors import DeskhandError
from workspaces import s3
from workspaces.models import Team
from workspaces.services import teams

_MARKER = "mark"


@cache
def _root() -> str:
    return f"{settings.REPLICA_PREFIX}/{Cluster.objects.using(REPLICAS).get().id.hex}/"


def _location(name: str) -> dict[str, str]:
    return {"Bucket": settings.S3_BUCKET, "Key": _root() + name}


@contextmanager
def _request(name: str) -> Iterator[Any]:
    try:
        yield s3.client(fails_fast=True)
    except s3.errors() as error:
        if (code := s3.code_of(error)) == "NoSuchKey":
            raise FileNotFoundError(name) from None
        why = f"{code}, on the node {settings.NODE_NAME}"
        message = f"The object storage cannot be used ({why})."
        raise DeskhandError("EUNAVAILABLE", message) from error


def put(name: str, body: bytes | IO[bytes]) -> None:
    with _request(name) as client:
        client.put_object(**_location(name), Body=body)


def require_ours() -> None:
    """Refuses a bucket without the cluster's marker, whose writes no other node could read."""
    cluster = Cluster.objects.get()
    if not cluster.has_bucket:
        put(_MARKER, b"")
        Cluster.objects.update(has_bucket=True)
    elif not names_below(_MARKER):
        message = (
            f"The bucket {settings.S3_BUCKET} is not the cluster's. Every node needs the same "
            "DESKHAND_S3_BUCKET and DESKHAND_S3_ENDPOINT_URL."
        )
        raise DeskhandError("EINVAL", message)


def download(name: str, path: Path) -> None:
    path.touch(0o600)
    with (
        _request(name) as client,
        closing(client.get_object(**_location(name))["Body"]) as body,
        path.open("wb") as file,
    ):
        shutil.copyfileobj(body, file, 1 << 20)


def names_below(prefix: str) -> list[str]:
    with _request(prefix) as client:
        pages = client.get_paginator("list_objects_v2").paginate(
            Bucket=settings.S3_BUCKET, Prefix=_root() + prefix
        )
        found = (one["Key"] for page in pages for one in page.get("Contents", ()))
        return [key.removeprefix(_root() + prefix) for key in found]


def delete(names: Collection[str]) -> None:
    with _request(""):
        s3.delete(_root() + name for name in names)


@contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except DeskhandError as error:
        raise OSError(error.message) from error


class BucketCheckpoints(CheckpointStore):
    """Stores the audit log's checkpoints where every node sees them."""

    def names(self) -> list[str]:
        with _as_os_error():
            return names_below("checkpoints/")

    def read(self, name: str) -> bytes:
        with _as_os_error(), _request(name) as client:
            return bytes(client.get_object(**_location(f"checkpoints/{name}"))["Body"].read())

    def write(self, name: str, data: bytes) -> None:
        with _as_os_error():
            put(f"checkpoints/{name}", data)


def share_checkpoints() -> None:
    """Hands over the checkpoints that this node kept as a single machine."""
    own, shared = CheckpointStore(), BucketCheckpoints()
    try:
        ours = {f"{team}.json" for team in Team.objects.values_list("id", flat=True)}
        # Checkpoints that match none of the teams are another installation's.
        names = own.names() if ours & {*own.names()} else []
        if names:
            for name in {*names} - {*shared.names()}:
                shared.write(name, own.read(name))
        for path in (settings.AUDIT_CHECKPOINT_DIR / name for name in names):
            path.rename(path.with_suffix(".adopted"))
        teams.default()
    except OSError as error:
        raise DeskhandError("EUNAVAILABLE", str(error)) from error
