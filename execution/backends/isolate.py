"""What the shell and JavaScript backends share: a draft, a fresh process, and one commit."""

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, replace
from functools import cache, partial

from django.conf import settings

from execution.backends.protocol import Channel, Job, Result
from execution.models import Commit, Execution, NamedBackend, Status
from execution.network import DRY_RUN, connect
from isolates import files
from isolates.host import CANCELLED, Ending, Run
from isolates.limits import Limits
from isolates.network import Network
from isolates.pool import Pool
from primitives import paths
from primitives.errors import DeskhandError
from workspaces import hooks
from workspaces.models import Workspace
from workspaces.store import Author, Draft, Store, held
from workspaces.store.diff import Change, changed_paths, count_changes
from workspaces.stores import open_store

_NOT_IN_DETAIL = ("revision", "conflicts", "held_until", "revisions")


@cache
def pool() -> Pool:
    return Pool(settings.ISOLATE_SPARES)


def network_of(execution: Execution) -> Network:
    refusal = DRY_RUN if execution.commit == Commit.NEVER else ""
    return Network(partial(connect, execution), refusal)


class IsolateBackend(ABC):
    kind: str
    has_scratch = False  # Whether it has a /tmp.

    def __init__(self, config: NamedBackend) -> None:
        self.config = config
        usual: Limits = settings.ISOLATE
        self.longest_timeout_ms = min(
            config.timeout_ms or usual.timeout_ms, settings.MAX_TIMEOUT_MS
        )
        self.limits = replace(
            usual,
            memory_bytes=config.memory_bytes or usual.memory_bytes,
            has_own_memory=bool(config.memory_bytes),
        )

    def why_unavailable(self) -> str | None:
        return None

    def release(self, workspace: Workspace) -> None:  # noqa: B027  It keeps nothing running.
        pass

    def get_ready(self) -> None:
        pool().refill(self.kind, self.limits.memory_bytes)

    @abstractmethod
    def serve(self, run: Run, job: Job, view: files.Files, network: Network) -> Ending: ...

    def in_isolate(
        self,
        channel: Channel,
        serve: Callable[[Run], Ending],
        write: Callable[[int, bytes], None] | None = None,
    ) -> tuple[Ending, Result]:
        isolate = pool().take(self.kind, self.limits.memory_bytes)
        started = time.monotonic()
        try:
            run = Run(isolate, self.limits, write or channel.write)
            channel.on_kill(lambda _: run.end(CANCELLED))
            ending = serve(run)
        finally:
            channel.on_kill(None)
            pool().retire(isolate)
        channel.is_cut = run.is_cut
        result = Result(ending.status, ending.exit_code, round((time.monotonic() - started) * 1000))
        result.error = ending.error.as_json() if ending.error else None
        return ending, result

    def run(self, job: Job, channel: Channel) -> Result:
        execution, is_writable = job.execution, not self.config.is_read_only
        with (
            open_store(execution.workspace, wait_replicated=False) as store,
            files.opened(store, self.limits, writable=is_writable, scratch=self.has_scratch) as (
                draft,
                view,
            ),
        ):
            job = replace(job, cwd=directory(draft, job.cwd))

            def serve(run: Run) -> Ending:
                with closing(network_of(execution)) as network:
                    return self.serve(run, job, view, network)

            ending, result = self.in_isolate(channel, serve)
            try:
                keep_value(execution, ending.value)
                return commit(store, draft, view.changes(), execution, result)
            except DeskhandError as error:
                return result.spoilt_by(error)


def directory(draft: Draft, cwd: str) -> str:
    """With its links resolved."""
    try:
        return paths.absolute(draft.find_directory(paths.from_absolute(cwd)).path)
    except DeskhandError as error:
        problem = {"ENOENT": "does not exist", "ENOTDIR": "is not a directory"}.get(error.code)
        if problem is None:
            raise
        raise DeskhandError(error.code, f"The working directory {cwd} {problem}.") from None


def keep_value(execution: Execution, value: bytes) -> None:
    if value in (b"", b"null"):
        return
    try:
        with open(os.open(execution.value_path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.write(value)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        execution.value_path.unlink(missing_ok=True)
        raise DeskhandError(
            "ENOSPC", f"The result could not be stored: {error.strerror}."
        ) from error


def commit(
    store: Store, draft: Draft, changes: list[Change], execution: Execution, result: Result
) -> Result:
    result.changes = count_changes(changes)
    is_guarded = execution.commit != Commit.ALWAYS
    if not (execution.may_write or is_guarded) or not any(result.changes.values()):
        return result
    draft.drop_overwritten()
    has_earned_it = execution.commit == Commit.ON_SUCCESS and result.status == Status.COMPLETED
    if is_guarded and not (has_earned_it and execution.may_write):
        return _hold(store, draft, execution, result)
    try:
        if result.changes["deleted"]:
            hooks.execution.files_in_use(execution.workspace).require_undeleted(changes)
    except DeskhandError as error:
        failed = replace(result.spoilt_by(error), changes=result.changes)
        return _hold(store, draft, execution, failed)
    hooks.execution.commit_work_at(execution.workspace, lambda: changed_paths(changes))
    # The revision holds the outcome, so that a crash right after it loses neither.
    detail = {k: v for k, v in asdict(result).items() if k not in _NOT_IN_DETAIL}
    author = Author(execution.actor, "exec.commit", execution=execution.name, detail=detail)
    return Result.of(store.commit(draft, author))


def _hold(store: Store, draft: Draft, execution: Execution, result: Result) -> Result:
    author = Author(execution.actor, "exec.hold", execution=execution.name)
    until = held.hold(store, draft, draft.staging, author, settings.KEEP_HELD_SECONDS)
    return replace(result, held_until=until)
