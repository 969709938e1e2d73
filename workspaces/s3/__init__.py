"""The one way to S3, for replicas, assets, mounts, layers and `deskhand move`.

`clients` configures boto3, and `storage` gives Django's storage API the same client. They need the
`s3` extra, so only these functions import them.
"""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from django.conf import settings

_BATCH = 1000  # DeleteObjects takes no more.


def client(*, fails_fast: bool = False) -> Any:
    """Returns the client that all threads share. One that `fails_fast` gives up on a silent store
    before a request that waits for it would."""
    from workspaces.s3 import clients

    return clients.resource(fails_fast).meta.client


def errors() -> tuple[type[Exception], ...]:
    """Returns all that a request, a transfer or the reading of a body may raise."""
    from boto3.exceptions import Boto3Error
    from botocore.exceptions import BotoCoreError, ClientError
    from urllib3.exceptions import HTTPError

    return Boto3Error, BotoCoreError, ClientError, HTTPError


def code_of(error: Exception) -> str:
    """Returns the store's name for an error, or else the library's."""
    reply = getattr(error, "response", None) or {}
    return str(reply.get("Error", {}).get("Code") or type(error).__name__)


def is_refusal(error: Exception) -> bool:
    """Says whether the store answered, and would answer the same again."""
    reply = getattr(error, "response", None) or {}
    status: int = reply.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
    is_passing = status in (408, 429) or code_of(error) == "RequestTimeout"
    return status == 501 or (status < 500 and not is_passing)


def delete(keys: Iterable[str]) -> None:
    """Deletes in batches, and one at a time whatever the store refuses in a batch."""
    used, remaining = client(fails_fast=True), iter(keys)
    while batch := list(islice(remaining, _BATCH)):
        try:
            listed = {"Objects": [{"Key": key} for key in batch], "Quiet": True}
            reply = used.delete_objects(Bucket=settings.S3_BUCKET, Delete=listed)
            batch = [refused["Key"] for refused in reply.get("Errors", ())]
        except errors() as error:
            if not is_refusal(error):
                raise
        for key in batch:
            used.delete_object(Bucket=settings.S3_BUCKET, Key=key)


def signed_url(method: str, key: str, seconds: int, **parameters: str) -> str:
    """Returns an address at which anyone may GET or HEAD the object for so long."""
    from workspaces.s3 import clients

    location = {"Bucket": settings.S3_BUCKET, "Key": key}
    signer = clients.signer()
    return str(signer.generate_presigned_url("get_object", location | parameters, seconds, method))
