"""deepagents' `execute`."""

import asyncio
import re
import uuid
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress

from deepagents.backends.protocol import ExecuteResponse

from deskhand.adapters.langchain.stored import OFFLOAD_ROOT, OFFLOADED
from deskhand.adapters.notes import exit_code, joined, note, notes
from deskhand.errors import DeskhandError, NotFound
from deskhand.workspace import Workspace

_OFFLOADED = re.compile(rf"(?<![^\s=<(])['\"]?({'|'.join(OFFLOADED)})(?![\w.-])")


def _linked(command: str) -> str:
    """A command that names an offloaded file finds it where the file tools do."""
    folders = sorted(set(_OFFLOADED.findall(command)))
    return "".join(f"ln -sfnT {OFFLOAD_ROOT}{folder} {folder}; " for folder in folders) + command


class Commands:
    def __init__(self, workspace: Workspace, backend: str, timeout: float | None) -> None:
        self._workspace, self._backend, self._timeout = workspace, backend, timeout

    def run(self, command: str, timeout: float | None, id: str | None = None) -> ExecuteResponse:
        try:
            result = self._workspace.exec(
                _linked(command), backend=self._backend, timeout=timeout or self._timeout, id=id
            )
        except DeskhandError as problem:
            if problem.status not in (400, 403, 409, 413):  # Nothing that a model can work around.
                raise
            return ExecuteResponse(note(f"The command did not run. {problem}"), exit_code=1)
        output = joined(result.stdout, result.stderr, notes(result))
        return ExecuteResponse(output, exit_code(result), result.truncated)

    async def arun(self, command: str, timeout: float | None) -> ExecuteResponse:
        """Cancelling it kills the command."""
        # A thread of its own: long commands would use up the loop's few, and stall the file tools.
        id, thread = uuid.uuid4().hex, ThreadPoolExecutor(1, "deskhand-execute")
        running = thread.submit(self.run, command, timeout, id)
        thread.shutdown(wait=False)
        try:
            return await asyncio.wrap_future(running)
        except asyncio.CancelledError:
            with suppress(DeskhandError):
                await asyncio.to_thread(self._kill, id, running)
            raise

    def _kill(self, id: str, running: Future[ExecuteResponse]) -> None:
        while not running.done():
            try:
                self._workspace.execution(id).kill()
                return
            except NotFound:  # Its request is still on the way.
                wait([running], timeout=0.05)
