"""The shell backend."""

from execution import trusted
from execution.backends import turns
from execution.backends.base import Channel, Invocation, Result
from execution.backends.isolate import IsolateBackend, commit, resolve_cwd
from execution.models import Status
from isolates.files import Files
from isolates.host import Ending, Run
from isolates.javascript.trusted import TrustedCalls
from isolates.network import Network
from primitives import frames
from primitives.errors import DeskhandError
from workspaces import hooks


class GaveUp(Exception):
    """The attempt has left nothing behind. The text says why the container is needed."""


class ShellBackend(IsolateBackend):
    summary = (
        "bash with built-in commands only, such as grep, sed, awk, jq, find, diff, tar, curl and "
        "git. It starts at once. Its /tmp lasts for one call."
    )
    has_tmp = True

    def run(self, invocation: Invocation, channel: Channel) -> Result:
        with turns.taken(invocation, channel):
            return super().run(invocation, channel)

    def serve(self, run: Run, invocation: Invocation, view: Files, network: Network) -> Ending:
        def share(argv: list[str], cwd: str) -> tuple[int, str]:
            sharing = hooks.sharing.for_isolate(invocation.execution, run, view, cwd)
            return hooks.sharing.run_command(sharing, argv)

        request = {
            "source": invocation.execution.source,
            "cwd": invocation.cwd,
            "env": invocation.env,
        }
        # `auto` comes here only without a container, and its reason says why there is none.
        request["advice"] = invocation.execution.backend_reason
        calls = TrustedCalls(trusted.guarded({"commands": {"run": share}}), self.limits)
        return run.serve(
            frames.encode(request, invocation.stdin), invocation.timeout_ms, view, calls, network
        )

    def attempt(self, invocation: Invocation, channel: Channel, timeout_ms: int) -> Result:
        """Runs an allowlisted script for `auto`, with no network, no /tmp and its output held back,
        so that the attempt can be dropped whole. Any error raises GaveUp, since its message, status
        and half-done work would otherwise each have to match GNU's."""
        request = {
            "source": invocation.execution.source,
            "cwd": invocation.cwd,
            "env": {},
            "is_attempt": True,
        }
        start = frames.encode(request, invocation.stdin)
        output: list[tuple[int, bytes]] = []
        with self.open_draft(invocation, has_tmp=False) as (store, draft, view):
            try:
                if resolve_cwd(draft, invocation.cwd) != invocation.cwd:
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
                channel.is_truncated = False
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
                return commit(store, draft, changes, invocation.execution, result)
            except DeskhandError as error:
                return result.with_error(error)
