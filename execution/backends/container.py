"""The container backend: a client of computerd."""

import secrets
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from django.conf import settings

from computerd import client, runtimes
from computerd.spec import Spec
from execution.backends.protocol import Channel, Job, Result
from workspaces.access import Action, Actor, Operation
from workspaces.models import Workspace
from workspaces.store import DeskhandError

_START = Action("container.start", ())
_ATTEMPTS = 4


def containers_folder() -> Path:
    return Path(settings.DATA_DIR, "containers")


class ContainerBackend:
    kind = "container"

    def __init__(self, name: str) -> None:
        self._name = name

    def folder(self, workspace: Workspace) -> Path:
        return containers_folder() / f"{workspace.id.hex}-{self._name}"

    def why_unavailable(self) -> str | None:
        try:
            runtimes.choose(settings.CONTAINER).check_image()
        except DeskhandError as error:
            return error.message
        return None

    def run(self, job: Job, channel: Channel) -> Result:
        execution = job.execution
        folder = self.folder(execution.workspace)
        if not execution.may_write:
            # In the shared container it could leave a job, or a changed binary, that writes later.
            folder = folder.with_name(f"{folder.name}-{secrets.token_hex(8)}")
        for attempt in range(_ATTEMPTS):
            if attempt:
                self._start(job, folder)
            if channel.signal:
                return Result.cancelled()
            with suppress(client.NotRunning):
                return Result(**self._send(job, channel, folder))
        raise DeskhandError("EUNAVAILABLE", "The container keeps stopping; see the server's log.")

    def _send(self, job: Job, channel: Channel, folder: Path) -> Any:
        name, actor, source = job.execution.name, job.execution.actor, job.execution.source.encode()
        command = client.Command(name, actor, source, job.timeout_ms, job.cwd, job.env, job.stdin)
        with closing(client.Call(folder)) as call:
            call.send_command(command, channel.lock)
            channel.on_kill(call.signal)
            try:
                return call.result(channel.write)
            finally:
                channel.on_kill(None)

    def _start(self, job: Job, folder: Path) -> None:
        execution, workspace = job.execution, job.execution.workspace
        spec = Spec(
            folder_path=str(folder),
            store_path=str(workspace.store_path),
            limits=settings.LIMITS,
            options=settings.CONTAINER,
            throwaway=not execution.may_write,
            supervisor=settings.SUPERVISOR_PID,
        )
        folder.parent.mkdir(0o700, exist_ok=True)
        if started := client.start(spec):
            actor = Actor(execution.actor, workspace.team_id)
            detail = {**started, "throwaway": spec.throwaway}
            Operation(actor, _START, workspace, self._name, execution.name, detail).record()

    def release(self, workspace: Workspace) -> None:
        client.stop(self.folder(workspace))
