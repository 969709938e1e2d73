"""An execution's changes: seeing, undoing and applying them, and purging its traces."""

from functools import partial

from execution import backends
from execution.models import Commit, Execution
from execution.services.executions import erase_output, find
from workspaces import control
from workspaces.access import Action, Actor, operation
from workspaces.cluster import calls
from workspaces.models import Scope, Workspace
from workspaces.services import history
from workspaces.services.history import Comparison, Sides
from workspaces.store import DeskhandError, Store, held, paths, purge, replay
from workspaces.store.diff import Change, diff_layers
from workspaces.store.layer import Layer
from workspaces.store.replay import Options, Replayed
from workspaces.stores import open_store

DIFF = Action("exec.diff", (Scope.READ,))
UNDO = Action("exec.undo", (Scope.WRITE,))
APPLY = Action("exec.apply", (Scope.WRITE,))
PURGE = Action("exec.purge", (Scope.ADMIN,))


def _finished(workspace: Workspace, name: str) -> Execution:
    execution = find(workspace, name)
    if not execution.is_final:
        raise DeskhandError("EBUSY", f"Execution {name} is still running.")
    if execution.revision is None and execution.commit != Commit.ALWAYS:
        # An apply is committed in the store first, and noted here afterwards.
        with open_store(workspace) as store:
            if applied := store.revision_of(name):
                Execution.objects.filter(pk=execution.pk).update(revision=applied.number)
                execution.revision = applied.number
    return execution


def _gone(execution: Execution) -> DeskhandError:
    why = (
        "are no longer held"
        if execution.held_until
        else "were not stored. With commit: never, they are"
    )
    return DeskhandError("EEXPIRED", f"The changes of execution {execution.name} {why}.")


def _span(execution: Execution) -> tuple[int, int] | None:
    """The first and last revision that Code Mode's calls made."""
    if not (numbers := execution.revisions):
        return None
    if numbers[-1] - numbers[0] >= len(numbers):
        listed = ", ".join(map(str, numbers[:50]))
        message = f"Others wrote between the revisions of execution {execution.name}: {listed}."
        raise DeskhandError("ECONFLICT", f"{message} Take them one by one.", revisions=numbers)
    return numbers[0], numbers[-1]


def _sides(execution: Execution, path: bytes, store: Store) -> Sides:
    if span := _span(execution):
        return history.between(store, span[0] - 1, span[1], path)
    if execution.revision is not None:
        return history.between(store, None, execution.revision, path)
    if not execution.has_changes:
        return history.between(store, 0, 0, path)
    if (layer := held.load(store, execution.name)) is None:
        raise _gone(execution)

    def changes() -> list[Change]:
        found = diff_layers(Layer(layer.base), layer)
        return [change for change in found if paths.is_within(change.path, paths.plain(path))]

    return Sides(layer.base, layer, changes, (execution.pk, path), (layer.base.number, None))


def compare(actor: Actor, workspace: Workspace, name: str, path: bytes = b"") -> Comparison:
    with operation(actor, DIFF, workspace, path, name), open_store(workspace) as store:
        sides = partial(_sides, _finished(workspace, name), path)
        return Comparison(workspace, sides, sides(store).span)


def undo(actor: Actor, workspace: Workspace, name: str, options: Options) -> Replayed:
    with operation(actor, UNDO, workspace, execution=name) as op:
        execution = _finished(workspace, name)
        first, last = _span(execution) or (None, execution.revision)
        if last is None:
            return Replayed()
        return history.undo_revision(op, last, options, first, of_execution=name)


def apply(actor: Actor, workspace: Workspace, name: str, options: Options) -> Replayed:
    with operation(actor, APPLY, workspace, execution=name) as op:
        execution = _finished(workspace, name)
        if execution.revision is not None:
            message = f"The changes of execution {name} are in revision {execution.revision}."
            raise DeskhandError("ECONFLICT", message)
        if execution.revisions or not execution.has_changes:
            return Replayed()
        if backends.get(execution.backend).config.is_read_only:
            raise DeskhandError("EROFS", f"The backend {execution.backend} is read-only.")

        def work(store: Store, sign: replay.Sign) -> Replayed:
            if (result := replay.apply(store, name, options, sign)) is None:
                raise _gone(execution)
            return result

        result = history.replaying(op, work, execution=name)
        _finished(workspace, name)
        return result


@calls.offered
def purge_execution(actor: Actor, workspace: Workspace, name: str) -> None:
    """The row stays, so that its id still cannot run a second time."""
    with operation(actor, PURGE, workspace, execution=name), open_store(workspace) as store:
        execution = _finished(workspace, name)
        held.drop(store.db, name)
        if purge.forget_error(store, execution.revision or 0) or execution.held_until:
            purge.erase(store)
        erase_output(execution, for_good=True)
        rows, report = (
            Execution.objects.filter(pk=execution.pk),
            execution.report_without_messages(),
        )
        rows.update(source="", backend_reason="", report=report, purged=True)
        control.erase_deleted()
