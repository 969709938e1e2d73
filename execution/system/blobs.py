"""Layers and templates' files, in the storage that every node can read. None ever changes."""

import json
import logging
import os
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import IO

import zstandard
from django.conf import settings
from django.core.files import File
from django.core.files.storage import default_storage
from django.utils import timezone

from computerd.system import layers
from computerd.system.layers import Entry, Layer
from execution.models import Blob
from primitives import disk
from primitives.errors import DeskhandError, disk_full, is_disk_full

log = logging.getLogger(__name__)

_UPLOAD_TIME = timedelta(days=1)


def scratch_folder() -> Path:
    """What a crash leaves here goes at the next start."""
    (folder := Path(settings.DATA_DIR, "saving")).mkdir(0o700, exist_ok=True)
    return folder


@contextmanager
def _storage_errors() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise DeskhandError("EIO", "The storage has lost a layer or a template.") from error
    except Exception as error:  # Each storage has errors of its own.
        if is_disk_full(error):
            raise disk_full() from error
        log.error("The storage failed: %s", error)
        message = "The storage of system files cannot be used; see the server's log."
        raise DeskhandError("EUNAVAILABLE", message) from error


def new_key() -> str:
    return f"{settings.LAYER_PREFIX}/{uuid.uuid4().hex}"


def store(key: str, file: IO[bytes]) -> None:
    """It is durable when this returns."""
    file.seek(0)
    with _storage_errors():
        if not settings.S3_BUCKET:  # A layer may hold credentials, so its folder is private.
            (settings.STORAGE_DIR / key).parent.mkdir(0o700, parents=True, exist_ok=True)
        default_storage.save(key, File(file))
        for path in [] if settings.S3_BUCKET else [key, os.path.dirname(key), ""]:
            disk.sync(settings.STORAGE_DIR / path)


def add(file: IO[bytes], entries: Sequence[Entry] = ()) -> Blob:
    """The row comes first, so that no object is ever left without one. It expires unless used."""
    index = zstandard.compress(json.dumps(entries).encode())
    fields = {"size": layers.size_of(entries), "expires_at": timezone.now() + _UPLOAD_TIME}
    blob = Blob.objects.create(key=new_key(), index=index, **fields)
    try:
        store(blob.key, file)
    except DeskhandError:
        Blob.objects.filter(pk=blob.pk).update(expires_at=timezone.now())
        raise
    return blob


def add_layer(members: Iterable[layers.Member]) -> Blob:
    with tempfile.TemporaryFile(dir=scratch_folder()) as file:
        return add(file, layers.write(file, members))


def take_into_use(ids: Sequence[str]) -> None:
    """Call it in the transaction that refers to them."""
    rows = Blob.objects.filter(pk__in=ids).exclude(expires_at__lte=timezone.now())
    if rows.update(expires_at=None) != len(ids):
        raise DeskhandError("ECONFLICT", "Its files were deleted meanwhile. Try again.")


@contextmanager
def opened(key: str) -> Iterator[IO[bytes]]:
    with _storage_errors():
        file = default_storage.open(key)
        file.seek(0)  # An object in a bucket is downloaded here.
    with file:
        yield file


def delete(key: str) -> None:
    with _storage_errors():
        default_storage.delete(key)


def layers_of(ids: Sequence[str]) -> list[Layer]:
    rows = {row.pk.hex: row for row in Blob.objects.filter(pk__in=ids).defer("index")}
    if len(rows) < len(ids):
        raise DeskhandError("EIO", "A layer of the system files is missing. Reset the container.")
    return [Layer(one, rows[one].size, partial(opened, rows[one].key)) for one in ids]


def index_of(layer_id: str) -> list[Entry]:
    packed = Blob.objects.values_list("index", flat=True).get(pk=layer_id)
    return [Entry(*fields) for fields in json.loads(zstandard.decompress(bytes(packed)))]


def restored_folder() -> Path:
    return Path(settings.DATA_DIR, "restored")


def adopt_restored() -> None:
    """Stores what a backup brought under new keys, since the old ones may still be those of the
    installation that made it. That one must not see its objects deleted, nor this one."""
    if not restored_folder().exists():
        return
    for blob in Blob.objects.defer("index"):
        if (path := restored_folder() / blob.pk.hex).exists():
            with path.open("rb") as file:
                store(key := new_key(), file)
        else:
            key = new_key()  # It was no longer in use.
        Blob.objects.filter(pk=blob.pk).update(key=key)
    restored_folder().rename(scratch_folder() / uuid.uuid4().hex)
