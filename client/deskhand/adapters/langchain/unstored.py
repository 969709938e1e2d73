"""deepagents' file operations in the container, by its own scripts. They raise DeskhandError."""

from shlex import quote

from deepagents.backends.protocol import (
    ExecuteResponse,
    FileDownloadResponse,
    FileUploadResponse,
)
from deepagents.backends.sandbox import BaseSandbox

from deskhand.adapters.container import ROOT, ContainerFiles
from deskhand.adapters.notes import joined
from deskhand.errors import error
from deskhand.sync_async import Sync


class UnstoredFiles(BaseSandbox):
    def __init__(self, container: ContainerFiles[Sync]) -> None:
        self._container = container
        self.get, self.put = container.read, container.write

    @property
    def id(self) -> str:
        return "container"

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        result = self._container.run(command)
        output = joined(result.stdout, result.stderr)
        return ExecuteResponse(output, result.exit_code, result.truncated)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        for path, data in files:
            self.put(path, data)
        return [FileUploadResponse(path) for path, _ in files]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [FileDownloadResponse(path, self.get(path)) for path in paths]

    def refuse_stray(self, path: str) -> None:
        """Models take / for their own folder, and a report written there would soon be gone."""
        top = "/" + path.split("/")[1]
        if top != "/tmp" and not self._container.run(f"test -e {quote(top)}").ok:
            raise error("EACCES", f"Only files in {ROOT} are kept. Write {ROOT}{path} instead.")
