"""An execution's changes: seeing, undoing and applying them, and purging its traces."""

import json
from functools import partial

from execution import backends, retention
from execution.models import Execution
from execution.services import containers
from execution.services.executions import find
from primitives import paths
from primitives.errors import DeskhandError
from workspaces import control
from workspaces.access import Action, Actor, operation
from workspaces.models import Scope, Workspace
from workspaces.placement import remote
from workspaces.services import comparisons, history
from workspaces.services.comparisons import Comparison, Sides
from workspaces.store import Revision, Store, held, log, purge, replay
from workspaces.store.diff import Change, no_changes
from workspaces.store.replay import Options, Replayed
from workspaces.store.revisions import uncertain_paths
from workspaces.store.schema import FOREVER
from workspaces.store.series import Series
from workspaces.stores import open_store

DIFF = Action("exec.diff", (Scope.READ,))
UNDO = Action("exec.undo", (Scope.WRITE,))
APPLY = Action("exec.apply", (Scope.WRITE,))
PURGE = Action("exec.purge", (Scope.ADMIN,))

_ELSEWHERE = "If it wrote this, that is in the revision of another command or a job."


def _finished(workspace: Workspace, name: str) -> Execution:
    execution = find(workspace, name)
    if not execution.is_final:
        raise DeskhandError("EBUSY", f"Execution {name} is still running.")
    if execution.held_until:
        _record_applied(execution)
    return execution


def _record_applied(execution: Execution) -> None:
    """Brings the row up to date with the store, in which an apply is committed first."""
    with open_store(execution.workspace) as store:
        applied = store.revisions_of(execution.name)
        if not applied or applied[-1].number <= (execution.revision or 0):
            return
        is_partly_held = held.load(store, execution.name) is not None
    changes = {
        how: sum(one.author.detail["changes"][how] for one in applied) for how in no_changes()
    }
    report = json.loads(execution.report) | {"changes": changes, "is_partly_held": is_partly_held}
    report["revisions"] = [one.number for one in applied] if applied[1:] else []
    execution.revision, execution.report = applied[-1].number, json.dumps(report)
    execution.save(update_fields=["revision", "report"])


def _gone(execution: Execution) -> DeskhandError:
    why = "were not stored. With commit: never, they are"
    if execution.held_until:
        why = "are no longer held"
    return DeskhandError("EEXPIRED", f"The changes of execution {execution.name} {why}.")


def revisions_of(execution: Execution, store: Store) -> list[Revision]:
    """Returns what it committed. Others may have written in between."""
    if execution.is_continuous:
        return _own_revisions(execution, FOREVER, store)
    if not (numbers := {*execution.revisions} or {*filter(None, [execution.revision])}):
        return []
    between = store.revisions_after(min(numbers) - 1, max(numbers) - min(numbers) + 1)
    found = {one.number: one for one in between if one.number in numbers}
    for number in numbers - found.keys():
        if not any(one.since < number < one.number for one in found.values()):  # It was thinned.
            store.tree(number)  # This says that it has expired.
    return list(found.values())


def _readable(workspace: Workspace, name: str) -> Execution:
    """One that is committed as it goes has a diff and an undo while it runs."""
    execution = find(workspace, name)
    containers.commit_work_of(execution)
    return execution if execution.is_continuous else _finished(workspace, name)


def _own_revisions(execution: Execution, last: int, store: Store) -> list[Revision]:
    """Raises unless all of its work up to the revision `last` is still there."""
    found = [one for one in store.revisions_of(execution.name) if one.since < last]
    if execution.revisions and not (found and found[0].since < execution.revisions[0]):
        message = f"The first revision of execution {execution.name} has expired."
        raise DeskhandError("EEXPIRED", message)
    return found


def _not_undone(execution: Execution, store: Store) -> list[Revision]:
    """Its earlier undos cancel out part of its work, unless they were undone in turn."""
    undos = [n for n in store.undos_of(execution.name) if not log.undoing(store, n.number)]
    return sorted(_own_revisions(execution, FOREVER, store) + undos, key=lambda one: one.number)


def _continuous_sides(execution: Execution, path: bytes, last: int, store: Store) -> Sides:
    return _series_sides(execution, _own_revisions(execution, last, store), path, store)


def _series_sides(
    execution: Execution, revisions: list[Revision], path: bytes, store: Store
) -> Sides:
    if not revisions:
        return comparisons.between(store, 0, 0, path)
    series, within = Series(store, revisions), paths.plain(path)
    span = series.start, series.last.number

    def changes() -> list[Change]:
        return [change for change in series.forwards() if paths.is_within(change.path, within)]

    return Sides(series.before, series.after, changes, (execution.pk, span, path), span)


def _sides(execution: Execution, path: bytes, only_held: bool, store: Store) -> Sides:
    if not only_held and execution.revisions:
        return _series_sides(execution, revisions_of(execution, store), path, store)
    if not only_held and execution.revision is not None:
        return comparisons.between(store, None, execution.revision, path)
    if not execution.has_changes:
        return comparisons.between(store, 0, 0, path)
    if (layer := held.load(store, execution.name)) is None:
        raise _gone(execution)

    def changes() -> list[Change]:
        found = replay.still_held(store, execution.name, layer)
        return [change for change in found if paths.is_within(change.path, paths.plain(path))]

    name = execution.pk, execution.revision, path
    return Sides(layer.base, layer, changes, name, (layer.base.number, None))


def compare(
    actor: Actor, workspace: Workspace, name: str, path: bytes = b"", *, only_held: bool = False
) -> Comparison:
    with operation(actor, DIFF, workspace, path, name), open_store(workspace) as store:
        sides = partial(_sides, execution := _readable(workspace, name), path, only_held)
        if execution.is_continuous and not only_held:
            sides = partial(_continuous_sides, execution, path, store.head().number)
        return Comparison(workspace, sides, sides(store).span)


def undo(actor: Actor, workspace: Workspace, name: str, options: Options) -> Replayed:
    with operation(actor, UNDO, workspace, execution=name) as op:
        if (execution := _readable(workspace, name)).is_continuous:
            return history.undo_series(
                op, partial(_not_undone, execution), options, of_execution=name
            )
        if (last := max(execution.revisions, default=execution.revision)) is None:
            uncertain = uncertain_paths(json.loads(execution.report))
            return Replayed(skipped=dict.fromkeys(map(paths.from_absolute, uncertain), _ELSEWHERE))
        chosen = partial(revisions_of, execution)
        return history.undo_series(op, chosen, options, undoes=last, of_execution=name)


def apply(actor: Actor, workspace: Workspace, name: str, options: Options) -> Replayed:
    with operation(actor, APPLY, workspace, execution=name) as op:
        execution = _finished(workspace, name)
        is_partly_held = execution.reported("is_partly_held")
        if execution.revision is not None and not is_partly_held:
            message = f"The changes of execution {name} are in revision {execution.revision}."
            raise DeskhandError("ECONFLICT", message)
        if execution.is_code_mode or execution.is_continuous or not execution.has_changes:
            return Replayed()
        if backends.get(execution.backend).config.is_read_only:
            raise DeskhandError("EROFS", f"The backend {execution.backend} is read-only.")

        def work(
            store: Store, make_author: replay.MakeAuthor, check_changes: replay.CheckChanges
        ) -> Replayed:
            if (result := replay.apply(store, name, options, make_author, check_changes)) is None:
                raise _gone(execution)
            return result

        result = history.replaying(op, work, execution=name)
        _finished(workspace, name)
        return result


@remote("exec.purge")
def purge_execution(actor: Actor, workspace: Workspace, name: str) -> None:
    """The row stays, so that its id still cannot run a second time."""
    with operation(actor, PURGE, workspace, execution=name), open_store(workspace) as store:
        execution = _finished(workspace, name)
        held.drop(store.db, name)
        if purge.forget_error(store, execution.revision or 0) or execution.held_until:
            purge.erase(store)
        retention.erase_output(workspace, {execution.pk: execution.key.hex}, for_good=True)
        report = json.loads(execution.report) | {"jobs": []}
        if report.get("error"):  # Its message may quote the source.
            report["error"] = {"code": report["error"]["code"], "message": "It was purged."}
        rows = Execution.objects.filter(pk=execution.pk)
        rows.update(source="", backend_reason="", report=json.dumps(report), purged=True)
        control.erase_deleted()
