"""Files that only the container has: those outside /workspace, and local paths."""

import posixpath
from collections.abc import Sequence
from pathlib import PurePosixPath
from shlex import quote

from deskhand.errors import error
from deskhand.executions import Execution
from deskhand.records import Result
from deskhand.sync_async import M, Resource, call
from deskhand.workspace import Workspace

ROOT = "/workspace"
MAX_STREAM_BYTES = 64 << 20  # The server keeps this much of a stream.

_PIECE_BYTES = 8 << 20  # In base64, this is well within the default limit of a request.
# The shell lacks `ulimit`. So `auto` picks the container, and without one the script is refused
# rather than run on the shell's /tmp, which is thrown away.
_NOT_IN_THE_SHELL = "ulimit >/dev/null"
_CODES = {
    "No such file or directory": "ENOENT",
    "Is a directory": "EISDIR",
    "Not a directory": "ENOTDIR",
    "File exists": "ENOTDIR",  # `mkdir -p` says this.
    "Permission denied": "EACCES",
    "Read-only file system": "EROFS",
}


def is_stored(path: str, local_paths: Sequence[str] = ()) -> bool:
    """Returns whether the file API reaches this absolute, normal path."""
    pure_path = PurePosixPath(path)
    return pure_path.is_relative_to(ROOT) and not any(
        local[3:] in pure_path.parts[2:]
        if local.startswith("**/")
        else pure_path.is_relative_to(posixpath.join(ROOT, local))
        for local in local_paths
    )


class ContainerFiles(Resource[M]):
    """`backend` is the one that the agent's commands use, so that both see the same files."""

    def __init__(self, workspace: Workspace[M], backend: str) -> None:
        super().__init__(workspace._http)
        self._workspace, self._backend = workspace, backend

    @call
    async def run(self, source: str, stdin: bytes = b"") -> Result:
        """Raises unless the script ran to its own end."""
        result = await Workspace.exec.inner(
            self._workspace, f"{_NOT_IN_THE_SHELL}\n{source}", backend=self._backend, stdin=stdin
        )
        if result.error and result.error.code == "ENOTSUP":
            raise error("EACCES", f"There is no container here, so use a path in {ROOT}.")
        if result.error:
            raise error(result.error.code, result.error.message)
        if result.status not in ("completed", "failed"):
            raise error("EIO", f"The container's command ended as {result.status}.")
        return result

    async def _on(self, path: str, source: str, stdin: bytes = b"") -> Result:
        result = await ContainerFiles.run.inner(self, f"LC_ALL=C; {source}", stdin)
        if result.ok:
            return result
        reason = result.stderr.strip().rpartition(": ")[2]
        raise error(_CODES.get(reason, "EIO"), f"{reason}.", path=path)

    @call
    async def read(self, path: str, end: int | None = None) -> bytes:
        if end is None or end > MAX_STREAM_BYTES:
            end = MAX_STREAM_BYTES
        result = await self._on(path, f"head -c {end} -- {quote(path)}")
        if not result.truncated:
            return result.stdout_bytes
        pieces = Execution.output.inner(self._workspace.execution(result.id))
        data = b"".join([piece async for piece in pieces])
        size = int((await self._on(path, f"stat -Lc %s -- {quote(path)}")).stdout)
        if len(data) < size and (len(data) < end or end == MAX_STREAM_BYTES):
            raise error("EFBIG", f"It is too large. Copy it into {ROOT} first.", path=path)
        return data

    @call
    async def write(self, path: str, data: bytes) -> None:
        """Makes missing parents."""
        source = f"mkdir -p -- {quote(posixpath.dirname(path))} && cat > {quote(path)}"
        for start in range(0, len(data) or 1, _PIECE_BYTES):
            await self._on(path, source, data[start : start + _PIECE_BYTES])
            source = f"cat >> {quote(path)}"
