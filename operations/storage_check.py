"""Trying the bucket as the server will use it, for `serve`, `move` and `doctor`."""

import logging
import secrets
from collections.abc import Callable
from contextlib import closing
from importlib.util import find_spec
from typing import NamedTuple

from django.conf import settings

from primitives.errors import DeskhandError
from workspaces import s3

log = logging.getLogger(__name__)

# No mount can read below this folder, and every key in use must be able to write there.
PREFIX = f"{settings.LAYER_PREFIX}/check-"
_CONTENT = b"Deskhand wrote this to try the bucket. It may be deleted.\n"

_KEYS = "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY to a key of that store."
_REGION = "Set DESKHAND_S3_REGION to the bucket's region."
_ADDRESS = "Check DESKHAND_S3_ENDPOINT_URL, which must be the store's S3 address."
_CURES = {
    code: cure
    for codes, cure in {
        "NoSuchBucket InvalidBucketName ParamValidationError": (
            "Make the bucket, or correct DESKHAND_S3_BUCKET."
        ),
        "NoCredentialsError PartialCredentialsError InvalidAccessKeyId SignatureDoesNotMatch "
        "ExpiredToken InvalidToken": _KEYS,
        "ProfileNotFound": "Correct AWS_PROFILE.",
        "AuthorizationHeaderMalformed PermanentRedirect IllegalLocationConstraintException "
        "InvalidRegion InvalidRegionError": _REGION,
        "RequestTimeTooSkewed": "Set this machine's clock.",
        "SSLError": "If the store has a private CA, name that CA's file in AWS_CA_BUNDLE.",
        "ValueError": _ADDRESS,
    }.items()
    for code in codes.split()
}
_RIGHTS = {
    "write": "PutObject",
    "read": "GetObject",
    "list": "ListBucket",
    "delete": "DeleteObject",
}
_WITHOUT = {
    "list": "Until then, mounts from storage cannot be loaded.",
    "delete": "Until then, expired and purged data stays in the bucket.",
}


class Problem(NamedTuple):
    message: str  # It gives the cause and the cure.
    is_fatal: bool  # The server does not start with it.


def problems() -> list[Problem]:
    """Writes, reads, lists and deletes a small object. Without a bucket, it finds nothing.

    Wrong settings are fatal. An outage is not, since it passes and a single machine's files do not
    depend on the bucket. Nor is a refused delete, which is tried again later.
    """
    if not settings.S3_BUCKET:
        return []
    if not find_spec("boto3"):
        return [Problem("DESKHAND_S3_BUCKET needs the `s3` extra. Install deskhand[s3].", True)]
    found, key = [], PREFIX + secrets.token_hex(8)
    steps: dict[str, Callable[[str], None]]
    steps = {"write": _write, "read": _read, "list": _list, "delete": _delete}
    failures: tuple[type[Exception], ...] = (*s3.errors(), ValueError)  # As for a bad address.
    for verb, step in steps.items():
        try:
            step(key)
        except failures as error:
            found.append(_problem(verb, error))
            if verb == "write" or not s3.is_refusal(error):
                break
    return found


def require_usable() -> None:
    """Raises for a fatal problem, and logs the others."""
    for problem in problems():
        if problem.is_fatal:
            raise DeskhandError("EINVAL", problem.message)
        log.warning("%s", problem.message)


def _write(key: str) -> None:
    s3.client(fails_fast=True).put_object(Bucket=settings.S3_BUCKET, Key=key, Body=_CONTENT)


def _read(key: str) -> None:
    reply = s3.client(fails_fast=True).get_object(Bucket=settings.S3_BUCKET, Key=key)
    with closing(reply["Body"]) as body:
        if body.read(len(_CONTENT) + 1) != _CONTENT:
            raise ValueError("It returned other bytes than were written")


def _list(key: str) -> None:
    s3.client(fails_fast=True).list_objects_v2(Bucket=settings.S3_BUCKET, Prefix=key)


def _delete(key: str) -> None:
    s3.delete([key])


def _problem(verb: str, error: Exception) -> Problem:
    code, said = s3.code_of(error), str(error).rstrip(".")
    cause = f"Deskhand cannot {verb} objects in the bucket {settings.S3_BUCKET}. {said}."
    if code not in _CURES and not s3.is_refusal(error):
        cure = "Check that the store is up and has room, and check DESKHAND_S3_ENDPOINT_URL."
        return Problem(f"{cause} {cure}", False)
    is_denied = code in ("AccessDenied", "403") or verb == "delete"
    cure = _CURES.get(code) or (f"Give its key s3:{_RIGHTS[verb]}." if is_denied else _ADDRESS)
    if verb == "delete" or (verb == "list" and not settings.CLUSTER):
        return Problem(f"{cause} {cure} {_WITHOUT[verb]}", False)
    return Problem(f"{cause} {cure}", True)
