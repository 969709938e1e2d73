"""What the shell and JavaScript backends share: a draft, a fresh process, and one commit.

The draft stays in the worker, which answers the isolate's file calls from it. The isolate never has
the store, so killing it at any moment leaves a draft that can be committed.
"""

import os
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, replace
from functools import cache, partial

from django.conf import settings

from execution.backends.base import Backend, Channel, Invocation, Result
from execution.backends.network import DRY_RUN, connect
from execution.models import Commit, Execution, NamedBackend, Status
from isolates import files
from isolates.host import CANCELLED, Ending, Run
from isolates.limits import Limits
from isolates.network import Network
from isolates.pool import Pool
from primitives import paths
from primitives.errors import DeskhandError
from workspaces import hooks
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


class IsolateBackend(Backend):
    has_tmp = False

    def __init__(self, config: NamedBackend) -> None:
        default: Limits = settings.ISOLATE
        super().__init__(config, default.timeout_ms)
        self.limits = replace(
            default,
            memory_bytes=config.memory_bytes or default.memory_bytes,
            has_own_memory=bool(config.memory_bytes),
        )

    def warm_up(self) -> None:
        pool().refill(self.kind, self.limits.memory_bytes)

    @abstractmethod
    def serve(
        self, run: Run, invocation: Invocation, view: files.Files, network: Network
    ) -> Ending: ...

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
        channel.is_truncated = run.is_cut
        result = Result(ending.status, ending.exit_code, round((time.monotonic() - started) * 1000))
        result.error = ending.error.as_json() if ending.error else None
        return ending, result

    @contextmanager
    def open_draft(
        self, invocation: Invocation, *, has_tmp: bool
    ) -> Iterator[tuple[Store, Draft, files.Files]]:
        writable = not self.config.is_read_only
        with (
            open_store(invocation.execution.workspace, wait_replicated=False) as store,
            files.opened(store, self.limits, writable=writable, scratch=has_tmp) as (draft, view),
        ):
            yield store, draft, view

    def run(self, invocation: Invocation, channel: Channel) -> Result:
        with self.open_draft(invocation, has_tmp=self.has_tmp) as (store, draft, view):
            invocation = replace(invocation, cwd=resolve_cwd(draft, invocation.cwd))

            def serve(run: Run) -> Ending:
                with closing(network_of(invocation.execution)) as network:
                    return self.serve(run, invocation, view, network)

            ending, result = self.in_isolate(channel, serve)
            try:
                store_value(invocation.execution, ending.value)
                return commit(store, draft, view.changes(), invocation.execution, result)
            except DeskhandError as error:
                return result.with_error(error)


def resolve_cwd(draft: Draft, cwd: str) -> str:
    try:
        return paths.absolute(draft.find_directory(paths.from_absolute(cwd)).path)
    except DeskhandError as error:
        problem = {"ENOENT": "does not exist", "ENOTDIR": "is not a directory"}.get(error.code)
        if problem is None:
            raise
        raise DeskhandError(error.code, f"The working directory {cwd} {problem}.") from None


def store_value(execution: Execution, value: bytes) -> None:
    if value in (b"", b"null"):
        return
    try:
        with open(os.open(execution.value_path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.write(value)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        execution.value_path.unlink(missing_ok=True)
        message = f"The result could not be stored: {error.strerror}."
        raise DeskhandError("ENOSPC", message) from error


def commit(
    store: Store, draft: Draft, changes: list[Change], execution: Execution, result: Result
) -> Result:
    result.changes = count_changes(changes)
    may_hold = execution.commit != Commit.ALWAYS
    if not (execution.may_write or may_hold) or not any(result.changes.values()):
        return result
    draft.drop_overwritten()
    has_succeeded = execution.commit == Commit.ON_SUCCESS and result.status == Status.COMPLETED
    if may_hold and not (has_succeeded and execution.may_write):
        return _hold(store, draft, execution, result)
    try:
        if result.changes["deleted"]:
            hooks.execution.files_in_use(execution.workspace).require_undeleted(changes)
    except DeskhandError as error:
        failed = replace(result.with_error(error), changes=result.changes)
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
