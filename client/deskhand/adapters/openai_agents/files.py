"""The part of a session that works on files: by the file API, and elsewhere in the container."""

import asyncio
import io
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any, NamedTuple, cast

from agents.sandbox import errors
from agents.sandbox.files import EntryKind, FileEntry
from agents.sandbox.session.workspace_payloads import coerce_write_payload
from agents.sandbox.types import ExecResult, Permissions, User

from deskhand.adapters.container import ContainerFiles, is_stored
from deskhand.adapters.openai_agents.commands import CommandSession
from deskhand.adapters.openai_agents.state import DeskhandSandboxSessionState, check_user
from deskhand.errors import (
    DeskhandError,
    Exists,
    FileNotFound,
    NotADirectory,
    Unauthenticated,
    Unavailable,
    error,
)
from deskhand.records import Entry
from deskhand.workspace import AsyncWorkspace

Who = str | User | None

_IN_MEMORY_BYTES = 8 << 20


# This keeps `apply_patch` from overwriting a change that came after it read the file. The SDK has
# no conditional write. Its editor reads a file and then, in the same task, calls `mkdir` on its
# folder (to update it) or `same_file` on it (to move it). Only then is the write or removal that
# follows made conditional, so a program's own `read` and later `write` are left alone.
class _Read(NamedTuple):
    path: Path
    hash: str | None
    is_edit: bool = False


_last_read: ContextVar[_Read | None] = ContextVar("deskhand_last_read", default=None)


def _note_edit(path: Path) -> None:
    if (last := _last_read.get()) and path in (last.path, last.path.parent):
        _last_read.set(last._replace(is_edit=True))


def _expected_hash(path: Path) -> str | None:
    """Returns the hash only for the one change that ends the edit."""
    if (last := _last_read.get()) is None or last.path != path:
        return None
    _last_read.set(None)
    return last.hash if last.is_edit else None


def spool() -> SpooledTemporaryFile[bytes]:
    return SpooledTemporaryFile(_IN_MEMORY_BYTES)


def _message(problem: DeskhandError) -> str:
    if problem.code == "EPRECONDITION":
        return f"{problem.path} changed while it was being edited. Read it, and try again."
    return str(problem)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (FileNotFound, NotADirectory) as problem:
        raise errors.WorkspaceReadNotFoundError(path=path, cause=problem) from problem
    except DeskhandError as problem:
        why = {"reason": str(problem)}
        raise errors.WorkspaceArchiveReadError(path=path, context=why, cause=problem) from problem


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except Exists:  # The SDK expects the built-in, which this is.
        raise
    except DeskhandError as problem:
        told = _message(problem)
        raise errors.WorkspaceArchiveWriteError(path=path, message=told, cause=problem) from problem


@contextmanager
def _as_command(*command: str | Path) -> Iterator[None]:
    """The SDK does these by commands, and its callers catch their failure."""
    try:
        yield
    except DeskhandError as problem:
        if isinstance(problem, Unavailable | Unauthenticated):
            raise errors.ExecTransportError(command=command, message=str(problem)) from problem
        failure = ExecResult(
            stdout=b"", stderr=_message(problem).encode(errors="replace"), exit_code=1
        )
        raise errors.ExecNonZeroError(failure, command=command, cause=problem) from problem


def _listed(path: Path, entry: Entry) -> FileEntry:
    mode = int(entry.mode, 8) | (stat.S_IFDIR if entry.type == "directory" else 0)
    return FileEntry(
        path=path.as_posix(),
        permissions=Permissions.from_mode(mode),
        owner="root",
        group="root",
        size=entry.size,
        kind=EntryKind(entry.type),
    )


class FileSession(CommandSession):
    def __init__(
        self,
        state: DeskhandSandboxSessionState,
        workspace: AsyncWorkspace,
        local_paths: Sequence[str] = (),
    ) -> None:
        super().__init__(state, workspace)
        self._files, self._local_paths = workspace.files, local_paths
        self._container = ContainerFiles(workspace, state.options.backend)

    def _is_stored(self, path: Path) -> bool:
        return is_stored(path.as_posix(), self._local_paths)

    async def _validate_path_access(self, path: Path | str, *, for_write: bool = False) -> Path:
        """The file API follows no link out of the workspace. Elsewhere the SDK must check that."""
        normal = self.normalize_path(path, for_write=for_write)
        if self._is_stored(normal):
            return normal
        return await self._validate_remote_path_access(path, for_write=for_write)

    async def _allowed(self, path: Path | str, user: Who, *, for_write: bool = False) -> Path:
        check_user(user)
        return await self._validate_path_access(path, for_write=for_write)

    async def _entry(self, path: Path, *, follow: bool = False) -> Entry | None:
        with suppress(FileNotFound, NotADirectory):
            return await self._files.stat(path.as_posix(), follow=follow)
        return None

    async def read(self, path: Path, *, user: Who = None) -> io.IOBase:
        name = (path := await self._allowed(path, user)).as_posix()
        with reading(path):
            if not self._is_stored(path):
                return io.BytesIO(await self._container.read(name))
            _last_read.set(_Read(path, (await self._files.stat(name, follow=True)).hash))
            content = spool()
            async for piece in self._files.stream(name):
                content.write(piece)
        content.seek(0)
        return cast(io.IOBase, content)

    async def _read_bounded(self, path: Path, *, max_bytes: int) -> bytes:
        name = (path := await self._validate_path_access(path)).as_posix()
        with reading(path):
            read = self._files.read if self._is_stored(path) else self._container.read
            return await read(name, end=max_bytes)

    async def _put(self, path: Path, data: io.IOBase, **conditions: Any) -> None:
        content = cast(IO[bytes], coerce_write_payload(path=path, data=data).stream)
        with writing(path):
            if self._is_stored(path):
                await self._files.write(path.as_posix(), content, **conditions)
            else:
                await self._container.write(path.as_posix(), await asyncio.to_thread(content.read))

    async def write(self, path: Path, data: io.IOBase, *, user: Who = None) -> None:
        path = await self._allowed(path, user, for_write=True)
        await self._put(path, data, if_match=_expected_hash(path))

    async def _write_new_file(
        self, path: Path, data: io.IOBase, *, user: Who = None, owner_only: bool = False
    ) -> None:
        if not self._is_stored(path := await self._allowed(path, user, for_write=True)):
            return await super()._write_new_file(path, data, owner_only=owner_only)
        return await self._put(path, data, overwrite=False, mode=0o600 if owner_only else None)

    async def ls(self, path: Path | str, *, user: Who = None) -> list[FileEntry]:
        if not self._is_stored(path := await self._allowed(path, user)):
            return await super().ls(path)
        with _as_command("ls", path):
            try:
                return [_listed(path / e.name, e) async for e in self._files.list(path.as_posix())]
            except NotADirectory:
                return [_listed(path, await self._files.stat(path.as_posix()))]

    async def mkdir(self, path: Path | str, *, parents: bool = False, user: Who = None) -> None:
        if not self._is_stored(path := await self._allowed(path, user, for_write=True)):
            return await super().mkdir(path, parents=parents)
        _note_edit(path)
        with _as_command("mkdir", path):
            if not parents:  # The API would make them.
                await self._files.stat(path.parent.as_posix(), follow=True)
            elif (found := await self._entry(path, follow=True)) and found.type == "directory":
                return None  # The SDK asks before every write, which would fill the audit log.
            await self._files.mkdir(path.as_posix(), exist_ok=parents)
        return None

    async def rm(self, path: Path | str, *, recursive: bool = False, user: Who = None) -> None:
        path = await self._allowed(path, user, for_write=True)
        is_guarded = any(grant.read_only for grant in self.state.manifest.extra_path_grants)
        if not self._is_stored(path) or (recursive and is_guarded):
            return await super().rm(path, recursive=recursive)
        expected = _expected_hash(path)
        with _as_command("rm", path):
            entry = await self._entry(path)
            if entry and entry.type == "directory" and not recursive:
                raise error("EISDIR", "It is a directory.", path=entry.path)
            if entry or not recursive:
                expected = expected if entry and entry.type == "file" else None
                await self._files.delete(path.as_posix(), recursive=recursive, if_match=expected)
        return None

    async def mv(self, source: Path | str, destination: Path | str, *, user: Who = None) -> None:
        paths = [await self._allowed(one, user, for_write=True) for one in (source, destination)]
        if not all(map(self._is_stored, paths)):
            return await super().mv(*paths)
        with _as_command("mv", *paths):
            for path in paths:
                if (entry := await self._entry(path)) and entry.type == "directory":
                    raise error("EISDIR", "It is a directory.", path=entry.path)
            await self._files.move(paths[0].as_posix(), paths[1].as_posix())
        return None

    async def same_file(
        self, left: Path | str, right: Path | str, *, follow_symlinks: bool = True, user: Who = None
    ) -> bool:
        paths = [await self._allowed(one, user) for one in (left, right)]
        _note_edit(paths[0])
        if all(map(self._is_stored, paths)):
            with _as_command("test", *paths):
                one, other = [await self._entry(path, follow=follow_symlinks) for path in paths]
            # The API shows no inodes, so only files with equal contents need a command.
            if not one or not other or one.hash != other.hash:
                return False
        return await super().same_file(*paths, follow_symlinks=follow_symlinks)

    async def _exec_checked_nonzero(self, *command: str | Path) -> ExecResult:
        """A manifest sets the mode of each entry this way."""
        match command:
            case ("chmod", str(mode), str(path)) if mode.isdecimal() and self._is_stored(
                Path(path)
            ):
                with _as_command(*command):
                    await self._files.chmod(path, mode)
                return ExecResult(stdout=b"", stderr=b"", exit_code=0)
        return await super()._exec_checked_nonzero(*command)
