"""A workspace's files. A path is relative to /workspace, or starts with it."""

import base64
import os
import secrets
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing, suppress
from pathlib import Path
from typing import IO, Any, Literal, cast

from deskhand.errors import Conflict, FileNotFound, Invalid, NotADirectory, Unavailable, error
from deskhand.records import Encoding, Entry, Imported, Match, PathAt, Updates, Written
from deskhand.sync_async import M, Resource, call, iterator
from deskhand.transport import Pieces, segment

Name = str | os.PathLike[str]
Content = bytes | str | IO[bytes] | Pieces
Globs = str | Sequence[str] | None

_PIECE_BYTES = 1 << 20


def octal(mode: int | str | None) -> str | None:
    return f"{mode:04o}" if isinstance(mode, int) else mode


def _pieces(file: IO[bytes]) -> Iterator[bytes]:
    while piece := file.read(_PIECE_BYTES):
        if isinstance(piece, str):
            raise error("EINVAL", 'Open the file in binary mode: open(name, "rb").')
        yield piece


def sendable(content: Any) -> bytes | Pieces:
    if isinstance(content, str):
        return content.encode(errors="surrogateescape")
    if isinstance(content, bytes | bytearray | memoryview):
        return bytes(content)
    if hasattr(content, "read"):
        return _pieces(content)
    if hasattr(content, "__aiter__"):
        return cast(Pieces, aiter(content))
    if isinstance(content, os.PathLike | dict) or not hasattr(content, "__iter__"):
        kinds = "bytes, text, an open file or pieces of bytes"
        raise error("EINVAL", f"Content must be {kinds}, not {type(content).__name__}.")
    return cast(Pieces, iter(content))


class Files(Resource[M]):
    def _url(self, path: Name) -> str:
        steps = [step for step in os.fspath(path).split("/") if step not in ("", ".")]
        if os.fspath(path).startswith("/"):
            if steps[:1] != ["workspace"]:
                advice = "Give a relative path, or one that starts with /workspace."
                message = f"{path} is outside /workspace. {advice}"
                raise error("EACCES", message, path=os.fspath(path))
            del steps[0]
        return f"{self._route}/files/{'/'.join(map(segment, steps or ['.']))}"

    @iterator
    async def stream(
        self,
        path: Name,
        *,
        revision: int | None = None,
        start: int = 0,
        end: int | None = None,
        if_match: str | None = None,
    ) -> AsyncGenerator[bytes, None]:
        """Yields a file in pieces. After a dropped connection it goes on in the same version."""
        if start < 0 or (end is not None and end < start):
            raise error("EINVAL", "`start` cannot be negative, or past `end`.")
        failures = 0
        while start != end:
            span = f"bytes={start}-{'' if end is None else end - 1}" if start or end else None
            headers = {"Range": span, "If-Match": if_match}
            try:
                reply = await self._http.open(
                    "GET", self._url(path), {"revision": revision}, headers=headers
                )
                async with aclosing(self._http.body(reply)) as pieces:
                    revision = int(reply.headers.get("Deskhand-Revision", -1))
                    async for piece in pieces:
                        if revision < 0 or (span and reply.status_code != 206):
                            raise error("EPROTO", f"{self._http.url} did not answer as Deskhand.")
                        start, failures = start + len(piece), 0
                        yield piece
                return
            except Invalid as problem:
                if problem.code != "ERANGE":
                    raise
                return
            except Unavailable as problem:
                await self._http.back_off(problem, failures)
                failures += 1

    @call
    async def read(
        self,
        path: Name,
        *,
        revision: int | None = None,
        start: int = 0,
        end: int | None = None,
        if_match: str | None = None,
    ) -> bytes:
        pieces = Files.stream.inner(
            self, path, revision=revision, start=start, end=end, if_match=if_match
        )
        return b"".join([piece async for piece in pieces])

    @call
    async def read_many(
        self, directory: Name, names: Sequence[str], *, revision: int | None = None
    ) -> dict[str, bytes]:
        """Reads up to 100 files. It leaves out what is no file, or does not fit in 4 MiB."""
        query = {"path": directory, "name": list(names), "revision": revision}
        reply = await self._http.fetch("GET", f"{self._route}/fs/read", query)
        return {name: base64.b64decode(data) for name, data in reply["files"].items()}

    @call
    async def read_text(
        self, path: Name, encoding: str | None = None, *, revision: int | None = None
    ) -> str:
        """Decodes a file, by default as `encoding()` says. Line ends stay as they are."""
        data = await Files.read.inner(self, path, revision=revision)
        if encoding:
            return data.decode(encoding)
        if b"\0" not in data:
            with suppress(UnicodeDecodeError):
                return data.decode("utf-8-sig")
        found = await Files.encoding.inner(self, path, revision=revision)
        if revision is None:  # The file may have changed since it was read.
            data = await Files.read.inner(self, path, revision=found.revision)
        return "".join(found.decode([data]))

    @call
    async def encoding(
        self, path: Name, encoding: str | None = None, *, revision: int | None = None
    ) -> Encoding:
        """Returns the encoding that the server reads the file in: its guess, or the one named."""
        route, query = f"{self._route}/fs/encoding", {"encoding": encoding, "revision": revision}
        return await self._http.get(Encoding, route, path=path, **query)

    @call
    async def download(self, path: Name, target: Name, *, revision: int | None = None) -> None:
        """Saves a file locally. The target is replaced only once all of it has come."""
        final = Path(os.path.realpath(target))
        partial = final.with_name(f".deskhand-{secrets.token_hex(6)}")
        try:
            with partial.open("xb") as file:
                async with aclosing(Files.stream.inner(self, path, revision=revision)) as pieces:
                    async for piece in pieces:
                        await self._http.io.on_disk(file.write, piece)
            if final.is_file():
                partial.chmod(final.stat().st_mode)
            partial.replace(final)
        finally:
            partial.unlink(missing_ok=True)

    @call
    async def write(
        self,
        path: Name,
        content: Content,
        *,
        mode: int | str | None = None,
        mtime_ns: int | None = None,
        if_match: str | None = None,
        overwrite: bool = True,
    ) -> Written:
        """Makes missing parents. With `if_match`, it replaces only a file that has that `hash`."""
        headers = {"If-Match": if_match, "If-None-Match": None if overwrite else "*"}
        url, query = self._url(path), {"mode": octal(mode), "mtime_ns": mtime_ns}
        try:
            return Written(
                await self._http.fetch(
                    "PUT", url, query, content=sendable(content), headers=headers
                )
            )
        except Conflict as problem:
            if overwrite or problem.code != "EPRECONDITION":
                raise
            raise error("EEXIST", f"{path} exists.", problem.status, path=problem.path) from None

    @call
    async def upload(self, source: Name, path: Name, *, mode: int | str | None = None) -> Written:
        """Writes the contents of a local file."""
        with open(source, "rb") as file:
            return await Files.write.inner(self, path, file, mode=mode)

    @call
    async def delete(
        self, path: Name, *, recursive: bool = False, if_match: str | None = None
    ) -> PathAt:
        query, headers = {"recursive": recursive}, {"If-Match": if_match}
        return PathAt(await self._http.fetch("DELETE", self._url(path), query, headers=headers))

    @call
    async def delete_all(self, paths: Sequence[Name]) -> int:
        """Deletes the paths recursively, ignores missing ones, and returns the one revision."""
        reply = await self._http.fetch("POST", f"{self._route}/fs/delete", body={"paths": paths})
        return int(reply["revision"])

    @call
    async def stat(self, path: Name, *, follow: bool = False, revision: int | None = None) -> Entry:
        route = f"{self._route}/fs/stat"
        return await self._http.get(Entry, route, path=path, follow=follow, revision=revision)

    @call
    async def exists(self, path: Name) -> bool:
        try:
            await Files.stat.inner(self, path)
        except (FileNotFound, NotADirectory):
            return False
        return True

    @iterator
    def list(
        self, path: Name = "", *, revision: int | None = None, limit: int | None = None
    ) -> AsyncGenerator[Entry, None]:
        route = f"{self._route}/fs/list"
        return self._http.pages(Entry, route, path=path, revision=revision, limit=limit)

    @iterator
    def find(
        self,
        pattern: Globs = None,
        path: Name = "",
        *,
        exclude: Globs = None,
        type: Literal["file", "directory", "symlink"] | None = None,
        revision: int | None = None,
        limit: int | None = None,
    ) -> AsyncGenerator[Entry, None]:
        where = {"path": path, "exclude": exclude, "revision": revision, "limit": limit}
        return self._http.pages(
            Entry, f"{self._route}/fs/find", pattern=pattern, type=type, **where
        )

    @iterator
    def grep(
        self,
        query: str,
        path: Name = "",
        *,
        regex: bool = False,
        ignore_case: bool = False,
        include: Globs = None,
        exclude: Globs = None,
        context: int = 0,
        encoding: str | None = None,
        revision: int | None = None,
        limit: int | None = None,
    ) -> AsyncGenerator[Match, None]:
        what = {"query": query, "regex": regex, "ignore_case": ignore_case, "context": context}
        where = {"path": path, "include": include, "exclude": exclude, "revision": revision}
        route = f"{self._route}/fs/grep"
        return self._http.pages(Match, route, encoding=encoding, limit=limit, **what, **where)

    @call
    async def changes(self, since: int | None = None) -> Updates:
        """Returns the paths that were written after a revision, as they are now."""
        return await self._http.get(Updates, f"{self._route}/fs/changes", since=since)

    async def _change(self, verb: str, **fields: Any) -> Written:
        return await self._http.post(Written, f"{self._route}/fs/{verb}", **fields)

    @call
    async def mkdir(
        self, path: Name, *, mode: int | str | None = None, exist_ok: bool = False
    ) -> Written:
        return await self._change("mkdir", path=path, mode=octal(mode), exist_ok=exist_ok)

    @call
    async def move(
        self,
        source: Name,
        destination: Name,
        *,
        if_match: str | None = None,
        overwrite: bool = True,
    ) -> Written:
        """`if_match` and `overwrite` guard the destination, as they do for `write`."""
        return await self._transfer("move", source, destination, if_match, overwrite)

    @call
    async def copy(
        self,
        source: Name,
        destination: Name,
        *,
        if_match: str | None = None,
        overwrite: bool = True,
    ) -> Written:
        return await self._transfer("copy", source, destination, if_match, overwrite)

    async def _transfer(
        self, verb: str, source: Name, destination: Name, if_match: str | None, overwrite: bool
    ) -> Written:
        guards = {"if_match": if_match, "overwrite": None if overwrite else False}
        return await self._change(verb, source=source, destination=destination, **guards)

    @call
    async def symlink(self, path: Name, target: Name) -> Written:
        return await self._change("symlink", path=path, target=target)

    @call
    async def chmod(self, path: Name, mode: int | str) -> Written:
        return await self._change("chmod", path=path, mode=octal(mode))

    @call
    async def touch(self, path: Name, mtime_ns: int | None = None) -> Written:
        """Sets the time of a path that exists, by default to the server's present."""
        return await self._change("touch", path=path, mtime_ns=mtime_ns)

    @iterator
    def export(
        self, path: Name = "", *, revision: int | None = None
    ) -> AsyncGenerator[bytes, None]:
        """Yields a tar file, in pieces."""
        return self._http.download(f"{self._route}/archive", path=path, revision=revision)

    @call
    async def unpack(
        self,
        archive: Content,
        path: Name = "",
        *,
        replace: bool = False,
        encoding: str | None = None,
        keep_mac_metadata: bool = False,
    ) -> Imported:
        """Unpacks a zip or tar file as one revision. `encoding` is that of its names."""
        route = f"{self._route}/archive"
        query = {"path": path, "replace": replace, "encoding": encoding}
        query["keep_mac_metadata"] = keep_mac_metadata or None
        return Imported(await self._http.fetch("PUT", route, query, content=sendable(archive)))
