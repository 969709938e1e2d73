"""The container backend, which is a client of computerd."""

import time
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from django.conf import settings

from computerd import client, runtimes
from computerd.choice import Remembered
from computerd.pool import Pool
from computerd.spec import Options, Spec
from egress import loading, sandbox
from egress.decision import DIRECT
from execution import container_registry, notifications
from execution.backends import turns
from execution.backends.base import Backend, Channel, Invocation, Result
from execution.backends.network import git_environment
from execution.container_registry import containers_folder, shared_name
from execution.models import Execution, NamedBackend
from execution.system import stacks
from primitives.errors import DeskhandError
from telemetry import spans
from workspaces.models import Workspace
from workspaces.quotas import storage
from workspaces.store import allowance

CHOICE = Remembered(settings.DATA_DIR)
POOL = Pool(containers_folder(), settings.CONTAINER_SPARES)
_ATTEMPTS = 4
_OPTIONS = ("image", "memory_bytes", "cpus", "processes")
_STANDARD_IMAGE = ": Debian, as root, with Python 3, pip, uv, pandas, Node.js, npm, git and gcc"
_UNKEPT = "Changes outside /workspace are not being saved, and will go when the container stops."
_VITE_HOSTS = "__VITE_ADDITIONAL_SERVER_ALLOWED_HOSTS"  # Vite refuses a host that it does not know.
_checked: dict[Options, tuple[float, str | None]] = {}


def folder_of(execution: Execution) -> Path:
    """One that may not write gets a container of its own. In the shared one it could leave a job,
    or a changed binary, that writes later."""
    own = "" if execution.may_write else f"-{execution.key.hex[:16]}"
    return containers_folder() / (shared_name(execution.workspace, execution.backend) + own)


def _live_environment(execution: Execution) -> dict[str, str]:
    terminal = {"TERM": "xterm-256color"} if execution.tty else {}
    hosts = {_VITE_HOSTS: f".{settings.PREVIEW_DOMAIN}"} if settings.PREVIEW_DOMAIN else {}
    return terminal | hosts


def _result(reply: dict[str, Any]) -> Result:
    """computerd answers once it has read the command's changes and committed them."""
    ended_ns = reply.pop("ended_ns", None)
    result = Result(**reply)
    if result.revision is not None:
        with spans.span("commit", since_ns=ended_ns, operation="exec.commit"):
            pass
    return result


class ContainerBackend(Backend):
    def __init__(self, config: NamedBackend) -> None:
        super().__init__(config, settings.MAX_TIMEOUT_MS)
        own = {name: value for name in _OPTIONS if (value := getattr(config, name))}
        self.options: Options = replace(settings.CONTAINER, **own)
        self.summary = (
            f"bash in a Linux container{'' if self.options.image else _STANDARD_IMAGE}. /tmp and "
            "background jobs (`cmd &`) last until it has been idle for some minutes."
        )

    def folder(self, workspace: Workspace) -> Path:
        return containers_folder() / shared_name(workspace, self.config.id)

    def chosen_options(self) -> Options:
        """Returns the options with `auto` settled. A trial gets the server's own limits."""
        tried = CHOICE.choose(replace(settings.CONTAINER, image=self.options.image))
        return replace(self.options, runtime=tried.runtime)

    def why_unavailable(self, *, may_be_stale: bool = False) -> str | None:
        """The check starts a process or asks Docker, so `may_be_stale` allows a cached answer."""
        until, reason = _checked.get(self.options, (0, None))
        if not may_be_stale or time.monotonic() > until:
            try:
                runtimes.choose(self.chosen_options()).check_image()
                reason = None
            except DeskhandError as error:
                reason = error.message
            _checked[self.options] = time.monotonic() + (1 if reason else 60), reason
        return reason

    def is_outdated(self, workspace: Workspace) -> bool:
        with suppress(client.NotRunning, DeskhandError):
            found = client.ask(self.folder(workspace), "status")
            return bool(found["local_paths"] != workspace.local_paths)
        return False

    def set_keeping(self, workspace: Workspace, is_kept: bool) -> None:
        """Tells a running container whether to save its system files."""
        with suppress(client.NotRunning, DeskhandError):
            client.ask(self.folder(workspace), "keep_system", is_kept=is_kept)

    def require_room_to_hold_back(self, workspace: Workspace) -> None:
        with suppress(client.NotRunning):
            client.ask(self.folder(workspace), "require_room_to_hold_back")

    def run(self, invocation: Invocation, channel: Channel) -> Result:
        # The command must see what the shell is committing.
        turns.wait_for_writer(invocation, channel)
        execution, folder = invocation.execution, folder_of(invocation.execution)
        workspace = execution.workspace
        allowance.announce(workspace.store_path, storage.for_files(workspace))
        for attempt in range(_ATTEMPTS):
            if attempt:
                with spans.span("start container"):
                    self._start(invocation, folder)
            if attempt and invocation.policy.mode == DIRECT:
                # A policy edit stops only running containers, and this one had not started.
                workspace.refresh_from_db()
                invocation = replace(invocation, policy=loading.in_force(workspace, self.config.id))
            if channel.signal:
                return Result.cancelled()
            with suppress(client.NotRunning):
                result = _result(self._send(invocation, channel, folder))
                if execution.may_write and (why := stacks.trouble(workspace, self.config.id)):
                    result.skipped.append({"path": "/", "reason": f"{_UNKEPT} {why}"})
                return result
        raise DeskhandError("EUNAVAILABLE", "The container keeps stopping; see the server's log.")

    def _send(self, invocation: Invocation, channel: Channel, folder: Path) -> Any:
        execution = invocation.execution
        command = client.Command(
            execution.name,
            execution.actor,
            execution.source.encode(),
            str(execution.output_path),
            invocation.timeout_ms or None,
            invocation.cwd if invocation.has_cwd else None,
            sandbox.container_environment(invocation.policy, bool(self.options.image))
            | git_environment(execution)
            | _live_environment(execution)
            | invocation.env,
            invocation.own_env,
            invocation.stdin,
            is_direct=invocation.policy.mode == DIRECT,
            denial_file=str(execution.denied_path),
            local_paths=execution.workspace.local_paths,
            reserved_bytes=execution.workspace.reserved_bytes,
            commit=execution.commit,
            hold_seconds=settings.KEEP_HELD_SECONDS,
            is_text=execution.encoding == "utf8",
            is_background=execution.background,
            is_interactive=execution.interactive,
            terminal=invocation.terminal,
            session=execution.session,
            is_cell=bool(execution.kernel),
        )
        with closing(client.Call(folder)) as call:
            call.send_command(command, channel.lock)
            channel.on_kill(call.signal)
            try:
                return call.result()
            finally:
                channel.on_kill(None)

    def _start(self, invocation: Invocation, folder: Path) -> None:
        execution, workspace = invocation.execution, invocation.execution.workspace
        options = self.chosen_options()
        spec = Spec(
            folder_path=str(folder),
            store_path=str(workspace.store_path),
            limits=workspace.limits,
            options=options,
            progress_folder=str(notifications.PROGRESS_FOLDER),
            throwaway=not execution.may_write,
            supervisor=settings.SUPERVISOR_PID,
            network=sandbox.container_network(workspace.id, execution.backend, invocation.policy),
            is_user_home=workspace.is_user_home,
        )
        folder.parent.mkdir(0o700, exist_ok=True)
        system = stacks.for_throwaway if spec.throwaway else stacks.for_shared
        if started := client.start(spec, system(workspace, self.config.id, options), POOL.start):
            if not spec.throwaway:
                container_registry.register(folder, workspace)
            detail = {**started, "throwaway": spec.throwaway}
            execution.record_event("container.start", target=self.config.id, detail=detail)

    def release(self, workspace: Workspace) -> None:
        client.stop(self.folder(workspace))
