"""The shell backend."""

from execution import trusted
from execution.backends import turns
from execution.backends.isolate import IsolateBackend, commit, directory
from execution.backends.protocol import Channel, Job, Result
from execution.models import Status
from isolates import files
from isolates.files import Files
from isolates.host import Ending, Run
from isolates.javascript.trusted import TrustedCalls
from isolates.network import Network
from primitives import frames
from primitives.errors import DeskhandError
from workspaces import hooks
from workspaces.stores import open_store


class GaveUp(Exception):
    """The attempt has left nothing behind. The text says why the container is needed."""


class ShellBackend(IsolateBackend):
    kind = "shell"
    has_scratch = True

    def run(self, job: Job, channel: Channel) -> Result:
        with turns.taken(job, channel):
            return super().run(job, channel)

    def serve(self, run: Run, job: Job, view: Files, network: Network) -> Ending:
        def share(argv: list[str], cwd: str) -> tuple[int, str]:
            sharing = hooks.sharing.for_isolate(job.execution, run, view, cwd)
            return hooks.sharing.run_command(sharing, argv)

        request = {"source": job.execution.source, "cwd": job.cwd, "env": job.env}
        calls = TrustedCalls(trusted.guarded({"commands": {"run": share}}), self.limits)
        return run.serve(frames.encode(request, job.stdin), job.timeout_ms, view, calls, network)

    def attempt(self, job: Job, channel: Channel, timeout_ms: int) -> Result:
        """Runs a script of the allowlist with no network and no /tmp, and holds its output back
        until it is known to stand. Raises GaveUp if it does not."""
        request = {"source": job.execution.source, "cwd": job.cwd, "env": {}, "is_attempt": True}
        start = frames.encode(request, job.stdin)
        output: list[tuple[int, bytes]] = []
        with (
            open_store(job.execution.workspace, wait_replicated=False) as store,
            files.opened(store, self.limits, writable=not self.config.is_read_only) as opened,
        ):
            draft, view = opened
            try:
                if directory(draft, job.cwd) != job.cwd:
                    raise GaveUp("its working directory is reached through a link")
                ending, result = self.in_isolate(
                    channel,
                    lambda run: run.serve(start, timeout_ms, view),
                    lambda stream, data: output.append((stream, data)),
                )
                changes = view.changes()
            except DeskhandError as error:
                raise GaveUp(error.message.rstrip(".")) from None
            finally:
                channel.is_cut = False
            if ending.status == Status.CANCELLED:
                return Result.cancelled()
            if ending.status == Status.TIMED_OUT:
                raise GaveUp("it took the shell too long")
            if ending.error:
                raise GaveUp(ending.error.message.rstrip("."))
            if not view.has_plain_changes():
                raise GaveUp("it changes files that have hard links, or set-id or sticky bits")
            for stream, data in output:
                channel.write(stream, data)
            try:
                return commit(store, draft, changes, job.execution, result)
            except DeskhandError as error:
                return result.spoilt_by(error)
