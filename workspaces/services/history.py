"""Undo and restore."""

from collections.abc import Callable, Sequence
from typing import Any

from primitives import paths
from primitives.errors import DeskhandError
from workspaces import hooks
from workspaces.access import Action, Actor, Operation, operation
from workspaces.models import Scope, Workspace
from workspaces.services.writing import committed
from workspaces.store import Author, Revision, Store, replay, snapshots
from workspaces.store.replay import Options, Replayed
from workspaces.store.revisions import overlaps
from workspaces.store.series import Series
from workspaces.stores import open_store

UNDO = Action("revision.undo", (Scope.WRITE,))
RESTORE = Action("revision.restore", (Scope.WRITE,))


def replaying(
    op: Operation,
    work: Callable[[Store, replay.MakeAuthor, replay.CheckChanges], Replayed],
    path: bytes | None = None,
    execution: str | None = None,
    **detail: Any,
) -> Replayed:
    assert op.workspace

    def make_author(result: Replayed) -> Author:
        counted = detail | {"changes": result.changes} | op.actor.lineage
        return Author(op.actor.name, op.action.name, path, execution, counted)

    op.detail = detail
    check_changes = hooks.execution.files_in_use(op.workspace, thorough=True).require_untouched
    with open_store(op.workspace) as store:
        result = work(store, make_author, check_changes)
        if result.revision:
            committed(op, store)
    op.detail = detail | {"dry_run": True}
    return result


def undo_revision(op: Operation, number: int, options: Options) -> Replayed:
    def chosen(store: Store) -> list[Revision]:
        if not store.tree(number).number:
            raise DeskhandError("EINVAL", "Revision 0 is the empty tree, and changed nothing.")
        return [store.tree(number).revision]

    return undo_series(op, chosen, options, undoes=number)


def undo_series(
    op: Operation, chosen: Callable[[Store], list[Revision]], options: Options, **detail: Any
) -> Replayed:
    def work(
        store: Store, make_author: replay.MakeAuthor, check_changes: replay.CheckChanges
    ) -> Replayed:
        if not (revisions := chosen(store)):
            return Replayed()
        series = Series(store, revisions)
        return replay.undo(
            store, series, options, make_author, check_changes, _uncertain_paths(series, options)
        )

    return replaying(op, work, **detail, **_chosen(options.paths))


def _chosen(only: Sequence[bytes] | None) -> dict[str, Any]:
    """This marks a revision that took only some paths."""
    return {} if only is None else {"chosen": len(only)}


def _uncertain_paths(series: Series, options: Options) -> Callable[[bytes], bool] | None:
    """Returns a test for the paths that an undo must skip because their writer is uncertain, or
    refuses the undo. A path that the caller names is no longer in doubt."""
    if options.on_conflict == replay.OVERWRITE:
        return None
    revisions = series.revisions
    own = {revision.author.execution for revision in revisions}
    uncertain, others = set(series.interleaved), list[str]()
    for revision in revisions:
        beside = overlaps(revision.author.detail)
        if revision.uncertain and not (beside and own.issuperset(beside)):
            uncertain.update(map(paths.from_absolute, revision.uncertain))
            others += [name for name in beside if name not in own]
    named = {paths.plain(path) for path in options.paths or ()}
    uncertain = {
        path
        for path in uncertain - named
        if not named or any(paths.is_within(path, top) for top in named)
    }
    if uncertain and options.on_conflict == replay.FAIL:
        shown = [paths.absolute(path) for path in sorted(uncertain)]
        more = f" and {len(shown) - 5} more" * (len(shown) > 5)
        message = (
            f"The work of revision {revisions[-1].number} could not be told from another's at "
            f"{', '.join(shown[:5])}{more}. Nothing was done. Check its diff, and name the paths "
            "to undo, or set on_conflict to skip or overwrite."
        )
        raise DeskhandError("ECONFLICT", message, paths=[], uncertain=shown, overlapped_with=others)
    if not uncertain:
        return None
    return lambda path: not uncertain.isdisjoint((b"", path, *paths.ancestors(path)))


def undo(actor: Actor, workspace: Workspace, number: int, options: Options) -> Replayed:
    with operation(actor, UNDO, workspace) as op:
        return undo_revision(op, number, options)


def revision_named(store: Store, revision: int | None, snapshot: str | None) -> int:
    number = revision if snapshot is None else snapshots.find(store, snapshot).revision
    return store.tree(number).number


def restore(
    actor: Actor,
    workspace: Workspace,
    revision: int | None = None,
    snapshot: str | None = None,
    path: bytes = b"",
    dry_run: bool = False,
    only: Sequence[bytes] | None = None,
) -> Replayed:
    """`only` chooses among the changes at and below `path`."""
    with operation(actor, RESTORE, workspace, path) as op:
        with open_store(workspace) as store:
            number = revision_named(store, revision, snapshot)

        def work(
            store: Store, make_author: replay.MakeAuthor, check_changes: replay.CheckChanges
        ) -> Replayed:
            return replay.restore(store, number, path, dry_run, make_author, check_changes, only)

        return replaying(op, work, path, restores=number, snapshot=snapshot, **_chosen(only))
