"""The part of a session that runs commands."""

import asyncio
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from agents.sandbox.errors import ExecTimeoutError, ExecTransportError
from agents.sandbox.session import BaseSandboxSession, pty_types
from agents.sandbox.session.pty_types import PtyExecUpdate, truncate_text_by_tokens
from agents.sandbox.types import ExecResult, User

from deskhand.adapters.container import MAX_STREAM_BYTES
from deskhand.adapters.notes import exit_code, joined, note, notes
from deskhand.adapters.openai_agents.state import DeskhandSandboxSessionState, check_user
from deskhand.errors import DeskhandError, Invalid, Unavailable
from deskhand.executions import AsyncExecution
from deskhand.records import Result
from deskhand.workspace import AsyncWorkspace, Options

_SHELLS = {f"{folder}{name}" for folder in ("", "/bin/", "/usr/bin/") for name in ("sh", "bash")}
_INTERRUPT = "\x03"
_NO_TERMINAL = note("There is no terminal or stdin here. Pipe input in; Ctrl-C alone is passed on.")
_KEPT = 512 * 1024  # This many characters are kept from each end of the unread output.


class _Job:
    """A job is a command that goes on while the model does something else, and polls it."""

    def __init__(self, execution: AsyncExecution) -> None:
        self.execution = execution
        self._unread, self._dropped = "", 0
        self._ending = asyncio.create_task(self._follow())

    async def _follow(self) -> Result:
        async for output in self.execution.stream():
            self._unread += output.text
            if (excess := len(self._unread) - 2 * _KEPT) > 0:
                self._unread = self._unread[:_KEPT] + self._unread[-_KEPT:]
                self._dropped += excess
        return await self.execution.result()

    async def poll(self, id: int, seconds: float, tokens: int | None, notice: str) -> PtyExecUpdate:
        await asyncio.wait([self._ending], timeout=seconds)
        result = self._ending.result() if self._ending.done() else None
        text, dropped, self._unread, self._dropped = self._unread, self._dropped, "", 0
        if dropped:
            gap = note(f"{dropped} characters of output are left out here.")
            text = joined(text[:_KEPT], gap, text[_KEPT:])
        text, count = truncate_text_by_tokens(text, tokens)
        return PtyExecUpdate(
            process_id=None if result else id,
            output=joined(text, notice, notes(result) if result else "").encode(),
            exit_code=exit_code(result) if result else None,
            original_token_count=count,
        )

    async def end(self) -> None:
        if not self._ending.done():
            with suppress(DeskhandError):  # Its timeout will end it.
                await self.execution.kill()
        self._ending.cancel()
        await asyncio.gather(self._ending, return_exceptions=True)


def _source(argv: Sequence[str]) -> str:
    """Without `sh -lc` around it, `auto` can read a script, and so can people in the log."""
    is_script = len(argv) == 3 and argv[0] in _SHELLS and argv[1] in ("-c", "-lc")
    return argv[2] if is_script else shlex.join(argv)


@contextmanager
def _as_transport_error(command: Sequence[str | Path]) -> Iterator[None]:
    try:
        yield
    except DeskhandError as problem:
        # After a broken connection it may be running, and must not be sent again.
        is_retryable = isinstance(problem, Unavailable) and problem.code != "ECONNRESET"
        raise ExecTransportError(
            command=command, message=str(problem), cause=problem, retryable=is_retryable
        ) from problem


class CommandSession(BaseSandboxSession):
    state: DeskhandSandboxSessionState

    def __init__(self, state: DeskhandSandboxSessionState, workspace: AsyncWorkspace) -> None:
        self.state, self.workspace = state, workspace
        self._jobs: dict[int, _Job] = {}

    def _prepare_exec_command(
        self, *command: str | Path, shell: bool | list[str], user: str | User | None
    ) -> list[str]:
        check_user(user)
        return super()._prepare_exec_command(*command, shell=shell, user=None)

    async def _options(self, timeout: float | None) -> Options:
        manifest, options = self.state.manifest, self.state.options
        return {
            "backend": options.backend,
            "cwd": manifest.root,
            "env": await manifest.environment.resolve(),
            "timeout": options.timeout if timeout is None else max(timeout, 0.001),
        }

    async def _exec_internal(
        self, *command: str | Path, timeout: float | None = None
    ) -> ExecResult:
        options = await self._options(timeout)
        options["binary"] = True
        with _as_transport_error(command):
            result = await self.workspace.exec(_source(list(map(str, command))), **options)
            if result.status == "timed_out":
                raise ExecTimeoutError(command=command, timeout_s=options["timeout"])
            stdout, stderr, told = result.stdout_bytes, result.stderr_bytes, notes(result)
            if result.truncated:
                output = self.workspace.execution(result.id).output
                stdout = b"".join([piece async for piece in output("stdout")])
                stderr = b"".join([piece async for piece in output("stderr")])
                if max(len(stdout), len(stderr)) >= MAX_STREAM_BYTES:
                    told += note("Only the first 64 MiB of the output were kept.")
        gap = b"\n" if told and stderr[-1:] not in (b"", b"\n") else b""
        stderr += gap + told.encode()
        return ExecResult(stdout=stdout, stderr=stderr, exit_code=exit_code(result))

    def supports_pty(self) -> bool:
        """There are only pipes. But if this is false, the SDK's shell tool kills every command
        after its `yield_time_ms`, ten seconds by default, and shows none of its output."""
        return True

    async def pty_exec_start(
        self,
        *command: str | Path,
        timeout: float | None = None,
        shell: bool | list[str] = True,
        user: str | User | None = None,
        tty: bool = False,
        yield_time_s: float | None = None,
        max_output_tokens: int | None = None,
    ) -> pty_types.PtyExecUpdate:
        source = _source(self._prepare_exec_command(*command, shell=shell, user=user))
        with _as_transport_error(command):
            try:
                execution = await self.workspace.start(source, **await self._options(timeout))
            except Invalid as problem:  # The model can mend it, as with too long a script.
                told = note(f"The command did not run. {problem}")
                return pty_types.PtyExecUpdate(None, told.encode(), 1, None)
        id = pty_types.allocate_pty_process_id(set(self._jobs))
        self._jobs[id] = _Job(execution)
        wait_ms = pty_types.clamp_pty_yield_time_ms(_ms(yield_time_s, default=10_000))
        return await self._poll(id, wait_ms, max_output_tokens, _NO_TERMINAL * tty)

    async def pty_write_stdin(
        self,
        *,
        session_id: int,
        chars: str,
        yield_time_s: float | None = None,
        max_output_tokens: int | None = None,
    ) -> pty_types.PtyExecUpdate:
        job = self._resolve_pty_session_entry(pty_processes=self._jobs, session_id=session_id)
        if _INTERRUPT in chars:
            with _as_transport_error(["kill"]):
                await job.execution.kill("SIGINT")
        typed = chars.replace(_INTERRUPT, "")
        wait_ms = pty_types.resolve_pty_write_yield_time_ms(
            yield_time_ms=_ms(yield_time_s, default=250), input_empty=not typed
        )
        return await self._poll(session_id, wait_ms, max_output_tokens, _NO_TERMINAL * bool(typed))

    async def _poll(
        self, id: int, wait_ms: int, tokens: int | None, notice: str
    ) -> pty_types.PtyExecUpdate:
        job = self._resolve_pty_session_entry(pty_processes=self._jobs, session_id=id)
        with _as_transport_error(["poll"]):
            update = await job.poll(id, wait_ms / 1000, tokens, notice)
        if update.process_id is None:
            self._jobs.pop(id, None)
        return update

    async def pty_terminate_all(self) -> None:
        jobs, self._jobs = self._jobs, {}
        await asyncio.gather(*(job.end() for job in jobs.values()))


def _ms(seconds: float | None, default: int) -> int:
    return default if seconds is None else int(seconds * 1000)
