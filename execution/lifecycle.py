"""An execution's changes of status. Each is a conditional UPDATE, so only one party wins it."""

import json
import math
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict

from django.db import transaction
from django.utils import timezone

from audit import prepared
from audit.models import Outcome
from computerd import client
from execution import notifications, output
from execution.backends.base import Result
from execution.models import Execution, Status
from primitives.errors import DeskhandError
from telemetry import context, metrics, spans
from workspaces.models import Workspace
from workspaces.placement import placement
from workspaces.services.revisions import audit_revisions
from workspaces.store import locks
from workspaces.store.diff import count_changes
from workspaces.store.series import Series
from workspaces.stores import open_store

_COLUMNS = ("status", "exit_code", "duration_ms", "revision", "truncated")
_LISTED_REVISIONS = 1000
_POLL_SECONDS = 0.1  # A dead worker sends no notification.
_ENDED = metrics.Counter("executions", "Executions that have ended.")
_RAN = metrics.Histogram("execution_seconds", "How long commands ran.")


def load(pk: int) -> Execution | None:
    for execution in prepared.select(Execution, pk=pk):
        for workspace in prepared.select(Workspace, pk=execution.workspace_id):
            execution.workspace = workspace
            return execution
    return None


def claim(execution: Execution) -> int | None:
    """Returns the locked output file to the one worker that may run the command, and None to any
    other. Redis may deliver a task twice, and a command must run at most once."""
    if execution.status != Status.QUEUED or not placement.has_files(execution.workspace):
        return None
    # The lock comes first, since a running execution without it counts as lost.
    lock = locks.acquire(execution.output_path, wait=False)
    if lock is None:
        return None
    won = False
    try:
        queued = {"pk": execution.pk, "status": Status.QUEUED}
        execution.started_at = now = timezone.now()
        won = prepared.update(Execution, queued, status=Status.RUNNING, started_at=now)
    finally:
        if not won:
            os.close(lock)
    return lock if won else None


def _add_code_mode_revisions(execution: Execution, result: Result) -> None:
    """Finds the revisions of its calls in the store, which has them even after a crash."""
    workspace, name = execution.workspace, execution.name
    later = Execution.objects.filter(pk__gt=execution.pk, workspace=workspace, parent=name)
    children = set(later.values_list("name", flat=True))
    with open_store(workspace, wait_replicated=False) as store:
        revisions = [
            revision
            for revision in store.revisions_since(int(execution.created_at.timestamp() * 1e9))
            if revision.author.detail.get("parent") == name or revision.author.execution in children
        ]
        if revisions:
            result.revisions = [revision.number for revision in revisions]
            result.changes = count_changes(Series(store, revisions).forwards())


def _add_own_revisions(execution: Execution, result: Result) -> None:
    with open_store(execution.workspace, wait_replicated=False) as store:
        if revisions := store.revisions_of(execution.name):
            first, *later = (revision.number for revision in revisions)
            result.revisions = [first, *later[1 - _LISTED_REVISIONS :]]
            result.changes = count_changes(Series(store, revisions).forwards())


def note_start(execution: Execution, result: Result) -> None:
    """Keeps what a background execution learnt at its start, for which its worker is let go."""
    report = json.dumps({"fresh": result.fresh, "restarted": result.restarted})
    prepared.update(Execution, {"pk": execution.pk, "status": Status.RUNNING}, report=report)


def finish(execution: Execution, was: str, result: Result) -> bool:
    """Ends the execution if its status is still `was`, and returns whether it did."""
    workspace = execution.workspace
    if was == Status.RUNNING:
        # The revision and the output must be in the replica before the row says that they exist.
        placement.mark_changed(workspace, *output.file_names(execution.key.hex))
        placement.wait_replicated(workspace)
    with suppress(DeskhandError):  # A damaged store must not keep it from ending.
        if execution.is_code_mode:
            _add_code_mode_revisions(execution, result)
        elif execution.is_continuous and was == Status.RUNNING:
            _add_own_revisions(execution, result)
    report = asdict(result)
    columns = {name: report.pop(name) for name in _COLUMNS}
    with transaction.atomic():
        won = prepared.update(
            Execution,
            {"pk": execution.pk, "status": was},
            **columns,
            report=json.dumps(report),
            active_in=None,
            finished_at=timezone.now(),
        )
        if not won:
            return False
        if result.revision is not None or (execution.is_continuous and result.revisions):
            with open_store(workspace, wait_replicated=False) as store:
                audit_revisions(workspace, store)
        detail = {name: columns[name] for name in ("status", "exit_code", "duration_ms")}
        execution.record_event(
            "exec.finish",
            outcome=Outcome.ERROR if result.error else Outcome.ALLOWED,
            revision=result.revision,
            detail=detail | ({"code": result.error["code"]} if result.error else {}),
        )
    _observe_end(execution, result)
    execution.request_path.unlink(missing_ok=True)
    if execution.background:
        client.result_path(execution.output_path).unlink(missing_ok=True)
    transaction.on_commit(lambda: notifications.progress.notify(execution.key.hex, "final"))
    return True


def _observe_end(execution: Execution, result: Result) -> None:
    _ENDED.add(backend=execution.backend, status=str(result.status))
    if result.duration_ms is not None:
        _RAN.observe(result.duration_ms / 1000, backend=execution.backend)
    if context.execution.get() == execution.name:  # A kill, for one, has a span of its own.
        span = spans.current()
        span.set(status=str(result.status), exit_code=result.exit_code, revision=result.revision)
        if result.error:
            span.fail(result.error["code"])


def lost(reason: str, execution: Execution | None = None) -> Result:
    is_continuous = execution and execution.is_continuous
    kept = "Its revisions so far stay." if is_continuous else "Nothing was kept."
    return Result(Status.LOST, error={"code": "ELOST", "message": f"{reason} {kept}"})


def _left_by_computerd(execution: Execution) -> Result:
    result = lost("Its container or its machine died.", execution)
    with suppress(OSError, ValueError, TypeError):
        left = Result(**json.loads(client.result_path(execution.output_path).read_bytes()))
        result = result if left.status == Status.LOST else left
    for row in prepared.select(Execution, pk=execution.pk):  # The caller's copy may be too early.
        report = json.loads(row.report)
        result.fresh, result.restarted = report.get("fresh", []), report.get("restarted")
    return result


def settle_if_abandoned(execution: Execution) -> bool:
    """Ends a running execution that nothing works on any more.

    The worker shares the output file's lock with computerd, so a free lock proves that both are
    gone, with no timeout to guess at. If the execution made a revision, that gives its result.
    """
    if execution.status != Status.RUNNING or locks.is_held(execution.output_path):
        return False
    if not placement.has_files(execution.workspace):  # The lock tells nothing on another node.
        return False
    if execution.background:
        finish(execution, Status.RUNNING, _left_by_computerd(execution))
        return True
    result = lost("Its worker, its container or its machine died.", execution)
    if execution.is_code_mode and result.error:
        result.error["message"] = "Its worker died. What its calls had changed stays."
    try:
        with open_store(execution.workspace, wait_replicated=False) as store:
            if not execution.is_continuous and (revision := store.revision_of(execution.name)):
                result = Result.of(revision)
    except DeskhandError as error:
        result.error = error.as_json()
    finish(execution, Status.RUNNING, result)
    return True


def refresh(execution: Execution) -> Execution:
    current = load(execution.pk) or execution
    return (load(execution.pk) or current) if settle_if_abandoned(current) else current


def wait(
    execution: Execution, seconds: float = math.inf, gives_up: Callable[[], bool] = lambda: False
) -> Execution:
    """Blocks until the execution ends, the time is up or the caller gives up, and rereads it."""
    deadline, has_ended = time.monotonic() + seconds, threading.Event()

    def on_message(message: str) -> None:
        if message == "final":
            has_ended.set()

    with notifications.progress.listening(execution.key.hex, on_message):
        while not (execution := refresh(execution)).is_final:
            if time.monotonic() > deadline or gives_up():
                break
            has_ended.wait(_POLL_SECONDS)
    return execution
