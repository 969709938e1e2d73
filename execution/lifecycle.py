"""An execution's changes of status. Each is a conditional UPDATE, so only one party wins it."""

import json
import os
from contextlib import suppress
from dataclasses import asdict

from django.db import transaction
from django.utils import timezone

from audit import prepared
from audit.models import Outcome
from execution import notifications, observing
from execution.backends.protocol import Result
from execution.models import Execution, Status
from primitives.errors import DeskhandError
from workspaces.models import Workspace
from workspaces.placement import placement
from workspaces.services.revisions import audit_revisions
from workspaces.store import locks
from workspaces.store.diff import count_changes, diff_revisions
from workspaces.stores import open_store

_COLUMNS = ("status", "exit_code", "duration_ms", "revision")


def load(pk: int) -> Execution | None:
    for execution in prepared.select(Execution, pk=pk):
        for workspace in prepared.select(Workspace, pk=execution.workspace_id):
            execution.workspace = workspace
            return execution
    return None


def claim(execution: Execution) -> int | None:
    """The locked output file, for the one worker that may run the command. Redis may deliver a
    task twice."""
    if execution.status != Status.QUEUED or not placement.has_files(execution.workspace):
        return None
    # Locked first: a running execution without its lock counts as lost.
    lock = locks.acquire(execution.output_path, wait=False)
    if lock is None:
        return None
    won = False
    try:
        queued = {"pk": execution.pk, "status": Status.QUEUED}
        won = prepared.update(Execution, queued, status=Status.RUNNING, started_at=timezone.now())
    finally:
        if not won:
            os.close(lock)
    return lock if won else None


def _add_its_calls(execution: Execution, result: Result) -> None:
    """From the store, which knows them even if the worker died."""
    workspace, name = execution.workspace, execution.name
    later = Execution.objects.filter(pk__gt=execution.pk, workspace=workspace, parent=name)
    children = set(later.values_list("name", flat=True))
    with open_store(workspace, wait_replicated=False) as store:
        result.revisions = numbers = [
            revision.number
            for revision in store.revisions_since(int(execution.created_at.timestamp() * 1e9))
            if revision.author.detail.get("parent") == name or revision.author.execution in children
        ]
        if numbers and numbers[-1] - numbers[0] < len(numbers):  # Nobody else wrote in between.
            trees = store.tree_before(numbers[0]), store.tree(numbers[-1])
            result.changes = count_changes(diff_revisions(*trees))


def replicate(execution: Execution, *, always: bool = False, erase: bool = False) -> None:
    """Its revision and its output must be safe before its row says what has become of them."""
    paths = execution.output_path, execution.value_path, execution.denied_path
    names = (f"executions/{path.name}" for path in paths)
    placement.note_changed(execution.workspace, *names, erase=erase)
    placement.wait_replicated(execution.workspace, always=always)


def finish(execution: Execution, was: str, result: Result, *, truncated: bool = False) -> bool:
    workspace = execution.workspace
    if was == Status.RUNNING:
        replicate(execution)
    if execution.is_code_mode:
        with suppress(DeskhandError):  # A damaged store must not keep it from ending.
            _add_its_calls(execution, result)
    report = asdict(result)
    columns = {name: report.pop(name) for name in _COLUMNS}
    with transaction.atomic():
        won = prepared.update(
            Execution,
            {"pk": execution.pk, "status": was},
            **columns,
            report=json.dumps(report),
            truncated=truncated,
            active_in=None,
            finished_at=timezone.now(),
        )
        if not won:
            return False
        if result.revision is not None:
            with open_store(workspace, wait_replicated=False) as store:
                audit_revisions(workspace, store)
        detail = {name: columns[name] for name in ("status", "exit_code", "duration_ms")}
        execution.record_event(
            "exec.finish",
            outcome=Outcome.ERROR if result.error else Outcome.ALLOWED,
            revision=result.revision,
            detail=detail | ({"code": result.error["code"]} if result.error else {}),
        )
    observing.ended(execution, result)
    execution.request_path.unlink(missing_ok=True)
    transaction.on_commit(lambda: notifications.progress.notify(execution.key.hex, "final"))
    return True


def lost(reason: str) -> Result:
    return Result(Status.LOST, error={"code": "ELOST", "message": f"{reason} Nothing was kept."})


def settle_if_abandoned(execution: Execution) -> bool:
    """Ends a running execution that nothing works on any more. If it got as far as its commit,
    the revision says how it ended."""
    if execution.status != Status.RUNNING or locks.is_held(execution.output_path):
        return False
    if not placement.has_files(execution.workspace):  # Only there does its lock tell anything.
        return False
    result = lost("Its worker, its container or its machine died.")
    if execution.is_code_mode and result.error:
        result.error["message"] = "Its worker died. What its calls had changed stays."
    try:
        with open_store(execution.workspace, wait_replicated=False) as store:
            if revision := store.revision_of(execution.name):
                result = Result.of(revision)
    except DeskhandError as error:
        result.error = error.as_json()
    finish(execution, Status.RUNNING, result)
    return True


def refresh(execution: Execution) -> Execution:
    current = load(execution.pk) or execution
    return (load(execution.pk) or current) if settle_if_abandoned(current) else current
