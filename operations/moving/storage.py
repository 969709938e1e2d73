"""Copying the local storage into the bucket. Nothing there is ever overwritten."""

import mimetypes
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from blake3 import blake3
from django.conf import settings

from mounts.sources.storage import why_unfit
from operations import storage_check
from primitives.errors import DeskhandError
from workspaces import s3

_SENDERS = 4
_BATCH = 256


def copy(say: Callable[[str], None]) -> int:
    """Returns the number of files. What an interrupted copy left is compared, and kept."""
    storage_check.require_usable()
    with _client() as client, ThreadPoolExecutor(_SENDERS) as pool:
        if next(_keys(lambda _: None), None) is None:
            client.head_bucket(Bucket=settings.S3_BUCKET)
        else:
            _require_only_ours(client)
            _abort_unfinished(client)
        count, keys = 0, _keys(say)
        while batch := list(islice(keys, _BATCH)):
            count += len(list(pool.map(partial(_send, client), batch)))
        return count


@contextmanager
def _client() -> Iterator[Any]:
    try:
        yield s3.client()
    except s3.errors() as error:
        message = f"The bucket {settings.S3_BUCKET} cannot be used: {error}"
        raise DeskhandError("EUNAVAILABLE", message) from error


def _keys(say: Callable[[str], None], above: str = "") -> Iterator[str]:
    """Yields the keys of the files that a mount or a link could read, and reports the others."""
    if not above and not settings.STORAGE_DIR.exists():
        return
    with os.scandir(settings.STORAGE_DIR / above) as entries:
        for entry in entries:
            key = above + entry.name
            if entry.is_dir(follow_symlinks=key == "assets"):
                yield from _keys(say, f"{key}/")
            elif reason := _why_left(entry, above):
                say(f"{key!r} stays behind. {reason}")
            else:
                yield key


def _why_left(entry: os.DirEntry[str], above: str) -> str | None:
    if not entry.is_file(follow_symlinks=False):
        return "Storage holds only plain files."
    if not above:
        return "No mount can read a file that is not in a folder."
    return why_unfit(above.rstrip("/"), os.fsencode(entry.name))


def _require_only_ours(client: Any) -> None:
    """Refuses any other object, which would appear in mounts or belong to another installation."""
    for page in client.get_paginator("list_objects_v2").paginate(Bucket=settings.S3_BUCKET):
        for key in (one["Key"] for one in page.get("Contents", ())):
            # A store that refuses deletes keeps what the check wrote.
            if not (key.startswith(storage_check.PREFIX) or _is_same(client, key)):
                raise DeskhandError(
                    "EEXIST",
                    f"The bucket {settings.S3_BUCKET} is not empty: its {key!r} is not a copy "
                    f"from {settings.STORAGE_DIR}. Name an empty one in DESKHAND_S3_BUCKET. If "
                    "the server already uses it, take that unused folder away.",
                )


def _abort_unfinished(client: Any) -> None:
    """Deletes the parts of large files that a killed move left, which no listing of keys shows."""
    from botocore.exceptions import ClientError

    bucket = settings.S3_BUCKET
    with suppress(ClientError):  # A move needs no such right.
        for page in client.get_paginator("list_multipart_uploads").paginate(Bucket=bucket):
            for upload in page.get("Uploads", ()):
                if os.path.isfile(Path(settings.STORAGE_DIR, key := upload["Key"])):
                    client.abort_multipart_upload(
                        Bucket=bucket, Key=key, UploadId=upload["UploadId"]
                    )


def _is_same(client: Any, key: str) -> bool:
    path = Path(settings.STORAGE_DIR, key)
    if not (os.path.isfile(path) and path.is_relative_to(settings.STORAGE_DIR)):
        return False
    theirs = blake3()
    with closing(client.get_object(Bucket=settings.S3_BUCKET, Key=key)["Body"]) as body:
        for piece in body.iter_chunks(1 << 20):
            theirs.update(piece)
    return theirs.digest() == blake3().update_mmap(path).digest()


def _send(client: Any, key: str) -> None:
    from boto3.s3.transfer import TransferConfig

    # A key is listed before the longer keys that start with it.
    first = client.list_objects_v2(Bucket=settings.S3_BUCKET, Prefix=key, MaxKeys=1)
    if [one["Key"] for one in first.get("Contents", ())] == [key]:
        return
    kind, packing = mimetypes.guess_type(f"/{key}")
    client.upload_file(
        str(settings.STORAGE_DIR / key),
        settings.S3_BUCKET,
        key,
        ExtraArgs={"ContentType": kind} if kind and not packing else {},
        Config=TransferConfig(use_threads=False),
    )
