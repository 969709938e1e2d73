"""A prefix of the server's storage: files under keys, with no modes, links or empty folders.

Django's storage API is not used for the files. It rewrites names, follows symlinks on the host,
and lists a level at a time.
"""

import io
import mimetypes
import os
import re
import secrets
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from typing import Any

from django.conf import settings

from mounts.sources import OWN_PREFIXES, Item, unavailable
from mounts.sources.folders import Folder, host_errors
from primitives import paths
from primitives.errors import DeskhandError
from workspaces import s3
from workspaces.store.schema import CHUNK_BYTES

_KEY_BYTES = 1024
# Some servers take a backslash for a slash, and XML cannot list a control character.
_UNFIT = re.compile("[\\\\\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]")
_PARTIAL = b".deskhand-partial-"
_SMALL_BYTES = 64 << 10
_FETCHERS = 8


def why_unfit(prefix: str, name: bytes) -> str | None:
    key = paths.raw(prefix) + b"/" + name
    if _UNFIT.search(paths.text(key)) or {b"", b".", b".."} & {*key.split(b"/")}:
        return "A name in storage must be UTF-8, with no backslash or control character."
    if len(key) > _KEY_BYTES:
        return f"A key in storage may be at most {_KEY_BYTES} bytes."
    return "The name is reserved." if paths.split(name)[1].startswith(_PARTIAL) else None


def checked(location: str) -> str:
    prefix = location.strip("/")
    if why_unfit(prefix, b"x"):
        message = "location: Give a prefix such as data/reports, with no ., .. or backslash in it."
        raise DeskhandError("EINVAL", message)
    first = prefix.partition("/")[0].casefold()
    if first in OWN_PREFIXES:
        raise DeskhandError("EINVAL", f"location: The prefix {first}/ holds {OWN_PREFIXES[first]}.")
    return prefix


def prepare(prefix: str) -> None:
    """Makes the prefix's folder. If it is missing later, that is a fault and not an empty
    source."""
    if not settings.S3_BUCKET:
        with host_errors():
            settings.STORAGE_DIR.mkdir(parents=True, exist_ok=True)
            with Folder(settings.STORAGE_DIR).opened(paths.parts(paths.raw(prefix)), make=True):
                pass


def opened(prefix: str) -> "_Bucket | _Local":
    return _Bucket(prefix) if settings.S3_BUCKET else _Local(prefix)


class _Local:
    def __init__(self, prefix: str) -> None:
        self._folder = Folder(settings.STORAGE_DIR, paths.raw(prefix))

    def items(self) -> Iterator[Item]:
        for item in self._folder.items():
            if item.kind != "directory" and not paths.split(item.name)[1].startswith(_PARTIAL):
                kind = "file" if item.kind == "file" else "special"
                yield item._replace(kind=kind, is_executable=False)

    def put(self, name: bytes, pieces: Iterable[bytes]) -> None:
        """A reader sees the old file or the new one, never a part, as on S3."""
        *above, last = paths.parts(name)
        partial = _PARTIAL + secrets.token_hex(8).encode()
        with host_errors(), self._folder.opened(above, make=True) as directory:
            fd = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=directory)
            try:
                with open(fd, "wb") as file:
                    file.writelines(pieces)
                    file.flush()
                    os.fsync(fd)
                with suppress(OSError):
                    os.rmdir(last, dir_fd=directory)
                os.rename(partial, last, src_dir_fd=directory, dst_dir_fd=directory)
            except BaseException:
                os.unlink(partial, dir_fd=directory)
                raise
            os.fsync(directory)

    def delete(self, name: bytes) -> None:
        """A file that is missing is no error, as on S3."""
        *above, last = paths.parts(name)
        absent = suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError)
        with host_errors(), self._folder.opened(), absent, self._folder.opened(above) as directory:
            os.unlink(last, dir_fd=directory)
            os.fsync(directory)
        with suppress(OSError):  # This removes the folders that have become empty.
            while above:
                last = above.pop()
                with self._folder.opened(above) as directory:
                    os.rmdir(last, dir_fd=directory)


@contextmanager
def _s3_errors() -> Iterator[None]:
    try:
        yield
    except s3.errors() as error:
        code, has_answered = s3.code_of(error), getattr(error, "response", None)
        why = f"S3 answered {code}" if has_answered else f"the request to S3 failed ({code})"
        raise unavailable(why) from error


class _Bucket:
    def __init__(self, prefix: str) -> None:
        self._prefix = f"{prefix}/"
        self._bucket = settings.S3_BUCKET
        with _s3_errors():
            self._client = s3.client()

    def items(self) -> Iterator[Item]:
        listing = self._client.get_paginator("list_objects_v2")
        with _s3_errors(), ThreadPoolExecutor(_FETCHERS) as pool:
            for page in listing.paginate(Bucket=self._bucket, Prefix=self._prefix):
                # A key that ends in a slash only marks a folder.
                found = [one for one in page.get("Contents", ()) if not one["Key"].endswith("/")]
                yield from pool.map(self._item, found)

    def _item(self, listed: dict[str, Any]) -> Item:
        """Small files are fetched side by side, since each costs a round trip."""
        name, size = listed["Key"].removeprefix(self._prefix).encode(), listed["Size"]
        pieces: Iterable[bytes] = ()
        if size and not why_unfit(self._prefix[:-1], name):
            pieces = self._pieces(listed["Key"], listed["ETag"])
        if size <= _SMALL_BYTES:
            pieces = list(pieces)
        return Item(name, "file", int(listed["LastModified"].timestamp()) * 10**9, size, pieces)

    def _pieces(self, key: str, tag: str) -> Iterator[bytes]:
        with _s3_errors():
            reply = self._client.get_object(Bucket=self._bucket, Key=key, IfMatch=tag)
            with closing(reply["Body"]) as body:
                yield from body.iter_chunks(CHUNK_BYTES)

    def put(self, name: bytes, pieces: Iterable[bytes]) -> None:
        from boto3.s3.transfer import TransferConfig

        key = self._prefix + name.decode()
        kind, packing = mimetypes.guess_type(f"/{key}")
        with _s3_errors():
            self._client.upload_fileobj(
                io.BufferedReader(_Stream(iter(pieces))),
                self._bucket,
                key,
                ExtraArgs={"ContentType": kind} if kind and not packing else {},
                Config=TransferConfig(use_threads=False),  # A store is for one thread.
            )

    def delete(self, name: bytes) -> None:
        with _s3_errors():
            self._client.delete_object(Bucket=self._bucket, Key=self._prefix + name.decode())


class _Stream(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._rest = filter(None, pieces), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._pieces, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size
