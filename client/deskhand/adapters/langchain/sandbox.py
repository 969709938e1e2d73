"""The backend: it runs commands, finds where a path lives, and words errors as deepagents does."""

import asyncio
import posixpath
import re
import threading
import uuid
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from shlex import quote
from typing import TypeVar, Unpack

from deepagents.backends import protocol
from deepagents.backends.sandbox import BaseSandbox
from deepagents.backends.utils import EMPTY_OLD_STRING_ERROR

from deskhand.adapters.container import ROOT, ContainerFiles, is_stored
from deskhand.adapters.langchain.stored import OFFLOAD_ROOT, OFFLOADED, StoredFiles, is_offloaded
from deskhand.adapters.notes import exit_code, joined, note, notes
from deskhand.client import Deskhand
from deskhand.errors import Denied, DeskhandError, NotFound, Unauthenticated, Unreachable, error
from deskhand.sync_async import Sync
from deskhand.workspace import Settings, Workspace

T = TypeVar("T")

_OFFLOADED = re.compile(rf"(?<![^\s=<(])['\"]?({'|'.join(OFFLOADED)})(?![\w.-])")
_STANDARD_ERRORS = {
    "ENOENT": protocol.FILE_NOT_FOUND,
    "EISDIR": protocol.IS_DIRECTORY,
    "EACCES": protocol.PERMISSION_DENIED,
    "EROFS": protocol.PERMISSION_DENIED,
    "ENOTDIR": protocol.INVALID_PATH,
    "ENAMETOOLONG": protocol.INVALID_PATH,
    "EINVAL": protocol.INVALID_PATH,
}


class UnstoredFiles(BaseSandbox):
    """Runs deepagents' own file scripts in the container. Its methods raise DeskhandError."""

    def __init__(self, container: ContainerFiles[Sync]) -> None:
        self._container = container
        self.get, self.put = container.read, container.write

    @property
    def id(self) -> str:
        return "container"

    def execute(self, command: str, *, timeout: int | None = None) -> protocol.ExecuteResponse:
        result = self._container.run(command)
        output = joined(result.stdout, result.stderr)
        return protocol.ExecuteResponse(output, result.exit_code, result.truncated)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[protocol.FileUploadResponse]:
        for path, data in files:
            self.put(path, data)
        return [protocol.FileUploadResponse(path) for path, _ in files]

    def download_files(self, paths: list[str]) -> list[protocol.FileDownloadResponse]:
        return [protocol.FileDownloadResponse(path, self.get(path)) for path in paths]

    def refuse_stray(self, path: str) -> None:
        """Models take / for their own folder, and a report written there would soon be gone."""
        top = "/" + path.split("/")[1]
        if top != "/tmp" and not self._container.run(f"test -e {quote(top)}").ok:
            raise error("EACCES", f"Only files in {ROOT} are kept. Write {ROOT}{path} instead.")


def _normal(path: str) -> str:
    if not path.startswith("/") or "\0" in path:
        raise error("EINVAL", f"A path must be absolute, such as {ROOT}/notes.md.")
    return posixpath.normpath("/" + path.lstrip("/"))


def _top(path: str | None) -> str:
    """A search of everything means the agent's files, and not the container's system."""
    return ROOT if not path or _normal(path) == "/" else _normal(path)


def _attempt(work: Callable[[], T], failed: Callable[..., T], subject: str) -> T:
    """The model is told of a failure, unless it is one that only a person can mend."""
    try:
        return work()
    except (Unauthenticated, Unreachable):
        raise
    except DeskhandError as problem:
        is_missing = isinstance(problem, FileNotFoundError)
        return failed(error=f"{subject}: {'file_not_found' if is_missing else problem.message}")
    except ValueError as problem:  # The glob is bad, or the text cannot be encoded.
        return failed(error=f"{subject}: {problem}")


def _standard(problem: DeskhandError) -> str:
    is_workspace_gone = problem.code == "ENOENT" and not problem.path
    return str(problem) if is_workspace_gone else _STANDARD_ERRORS.get(problem.code, str(problem))


class DeskhandSandbox(protocol.SandboxBackendProtocol):
    """`workspace` is a name, which is made with `settings` if it is new, or a Workspace of a
    blocking client. `backend` runs the commands, and `timeout` is their default, in seconds.

    The inherited asynchronous file methods run the blocking ones in a thread."""

    def __init__(
        self,
        workspace: str | Workspace,
        *,
        url: str | None = None,
        token: str | None = None,
        backend: str = "auto",
        timeout: float | None = None,
        **settings: Unpack[Settings],
    ) -> None:
        self._own: Deskhand | None = None
        if isinstance(workspace, str):
            self._own = Deskhand(url, token)
            workspace = self._own.workspace(workspace, **settings)
        elif url or token or settings or workspace._http.is_async:
            raise TypeError("Give a name, or else only a workspace of a blocking Deskhand client.")
        self.workspace: Workspace = workspace
        self._info = workspace.info()
        self._backend, self._timeout = backend, timeout
        self._stored = StoredFiles(workspace)
        self._unstored = UnstoredFiles(ContainerFiles(workspace, backend))
        self._editing = threading.Lock()  # A model sends several edits of one file at once.

    def close(self) -> None:
        """Closes the connections that it opened. The workspace stays."""
        if self._own:
            self._own.close()

    @property
    def id(self) -> str:
        return self._info.id

    def execute(self, command: str, *, timeout: int | None = None) -> protocol.ExecuteResponse:
        return self._run(command, timeout)

    async def aexecute(
        self, command: str, *, timeout: int | None = None
    ) -> protocol.ExecuteResponse:
        """Cancelling it kills the command."""
        # It gets its own thread, or long commands would use up the loop's and stall the file tools.
        id, thread = uuid.uuid4().hex, ThreadPoolExecutor(1, "deskhand-execute")
        running = thread.submit(self._run, command, timeout, id)
        thread.shutdown(wait=False)
        try:
            return await asyncio.wrap_future(running)
        except asyncio.CancelledError:
            with suppress(DeskhandError):
                await asyncio.to_thread(self._kill, id, running)
            raise

    def _run(
        self, command: str, timeout: int | None, id: str | None = None
    ) -> protocol.ExecuteResponse:
        # A command that names an offloaded file must find it where the file tools do.
        folders = sorted(set(_OFFLOADED.findall(command)))
        links = "".join(f"ln -sfnT {OFFLOAD_ROOT}{folder} {folder}; " for folder in folders)
        try:
            result = self.workspace.exec(
                links + command, backend=self._backend, timeout=timeout or self._timeout, id=id
            )
        except DeskhandError as problem:
            if problem.status not in (400, 403, 409, 413):  # A model can work around only these.
                raise
            return protocol.ExecuteResponse(note(f"The command did not run. {problem}"), 1)
        output = joined(result.stdout, result.stderr, notes(result))
        return protocol.ExecuteResponse(output, exit_code(result), result.truncated)

    def _kill(self, id: str, running: Future[protocol.ExecuteResponse]) -> None:
        while not running.done():
            try:
                self.workspace.execution(id).kill()
                return
            except NotFound:  # Its request is still on the way.
                wait([running], timeout=0.05)

    def _files_at(self, path: str) -> StoredFiles | UnstoredFiles:
        is_kept = is_offloaded(path := _normal(path)) or is_stored(path, self._info.local_paths)
        return self._stored if is_kept else self._unstored

    def ls(self, path: str) -> protocol.LsResult:
        def work() -> protocol.LsResult:
            try:
                return self._files_at(path).ls(_normal(path))
            except Denied:  # There is no container, or the token may not use it.
                if _normal(path) != "/":
                    raise
                return protocol.LsResult(entries=[{"path": ROOT, "is_dir": True}])

        return _attempt(work, protocol.LsResult, f"Path '{path}'")

    def read(self, file_path: str, offset: int = 0, limit: int = 2000) -> protocol.ReadResult:
        return _attempt(
            lambda: self._files_at(file_path).read(_normal(file_path), offset, limit),
            protocol.ReadResult,
            f"File '{file_path}'",
        )

    def write(self, file_path: str, content: str) -> protocol.WriteResult:
        def work() -> protocol.WriteResult:
            files, path = self._files_at(file_path), _normal(file_path)
            if isinstance(files, UnstoredFiles):
                files.refuse_stray(path)
            files.put(path, content.encode())
            return protocol.WriteResult(path=file_path)

        return _attempt(work, protocol.WriteResult, f"Error writing file '{file_path}'")

    def edit(
        self, file_path: str, old_string: str, new_string: str, replace_all: bool = False
    ) -> protocol.EditResult:
        if not old_string:
            return protocol.EditResult(error=EMPTY_OLD_STRING_ERROR)
        change = old_string, new_string, replace_all
        with self._editing:
            return _attempt(
                lambda: self._files_at(file_path).edit(_normal(file_path), *change),
                protocol.EditResult,
                f"Error editing file '{file_path}'",
            )

    def delete(self, file_path: str) -> protocol.DeleteResult:
        return _attempt(
            lambda: self._files_at(file_path).delete(_normal(file_path)),
            protocol.DeleteResult,
            f"Error deleting file '{file_path}'",
        )

    def glob(self, pattern: str, path: str | None = None) -> protocol.GlobResult:
        if path in (None, "", "/") and (whole := re.fullmatch(r"(/[\w-]+)(/.*)", pattern)):
            path, pattern = whole[1], whole[2]  # The pattern is like /workspace/src/*.py.
        return _attempt(
            lambda: self._files_at(_top(path)).glob(pattern, _top(path)),
            protocol.GlobResult,
            f"Path '{path or ROOT}'",
        )

    def grep(
        self,
        pattern: str,
        path: str | None = None,
        glob: str | None = None,
        *,
        max_count: int | None = None,
    ) -> protocol.GrepResult:
        return _attempt(
            lambda: self._files_at(_top(path)).grep(pattern, _top(path), glob, max_count=max_count),
            protocol.GrepResult,
            f"Path '{path or ROOT}'",
        )

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[protocol.FileUploadResponse]:
        responses = [protocol.FileUploadResponse(path) for path, _ in files]
        for response, (path, data) in zip(responses, files, strict=True):
            try:
                self._files_at(path).put(_normal(path), data)
            except DeskhandError as problem:
                response.error = _standard(problem)
        return responses

    def download_files(self, paths: list[str]) -> list[protocol.FileDownloadResponse]:
        responses = [protocol.FileDownloadResponse(path) for path in paths]
        for response in responses:
            try:
                response.content = self._files_at(response.path).get(_normal(response.path))
            except DeskhandError as problem:
                response.error = _standard(problem)
        return responses
