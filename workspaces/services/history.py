"""Diffs, undo and restore."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from primitives import paths
from primitives.errors import DeskhandError
from workspaces import hooks
from workspaces.access import Action, Actor, Operation, operation
from workspaces.models import Scope, Workspace
from workspaces.services.reading import PAGE_BYTES, SEARCH_SECONDS
from workspaces.services.writing import committed
from workspaces.store import Author, Revision, Store, Tree, reads, replay, snapshots
from workspaces.store.diff import Change, diff_revisions
from workspaces.store.patches import TEXT_BYTES, Difference, Patch, differences, with_ignored
from workspaces.store.replay import Options, Replayed
from workspaces.store.revisions import overlaps
from workspaces.store.series import Series
from workspaces.stores import open_store

DIFF = Action("revision.diff", (Scope.READ,))
UNDO = Action("revision.undo", (Scope.WRITE,))
RESTORE = Action("revision.restore", (Scope.WRITE,))

_BINARY_BYTES = 1 << 20
_PATCH_BYTES = 4 << 20


class Sides(NamedTuple):
    """These are two trees to compare. `name` identifies the pair, as a key for the cache."""

    old: Tree
    new: Tree
    changes: Callable[[], list[Change]]
    name: object
    span: tuple[int, int | None]


class Listing(NamedTuple):
    sides: Sides
    found: list[Difference]
    hidden: Counter[bytes]  # It counts the ignored paths that were left out, by where they lie.


class Shown(NamedTuple):
    difference: Difference
    is_binary: bool
    patch: bytes | None
    is_whole: bool


# The next page of a large diff is read from here.
_recent_diffs: dict[object, list[Difference]] = {}
_lock = threading.Lock()


@dataclass(frozen=True)
class Comparison:
    """A comparison holds no store open until it is read."""

    workspace: Workspace
    open_sides: Callable[[Store], Sides]
    span: tuple[int, int | None]
    hides_ignored: bool = False
    asked_for: bytes = b""  # If this path is ignored, it is shown all the same.

    def without_ignored(self, asked_for: bytes = b"") -> "Comparison":
        return replace(self, hides_ignored=True, asked_for=paths.plain(asked_for))

    def _hides(self, one: Difference) -> bool:
        top = one.ignored_at if self.hides_ignored else None
        return top is not None and not paths.is_within(self.asked_for, top)

    @contextmanager
    def opened(self) -> Iterator[Listing]:
        with open_store(self.workspace) as store:
            sides = self.open_sides(store)
            key = self.workspace.id, sides.name, store.last_purge()
            if (found := _recent_diffs.get(key)) is None:
                found = with_ignored(differences(sides.changes()), sides.old, sides.new)
            if len(found) > 100:
                with _lock:
                    _recent_diffs[key] = found
                    for old in list(_recent_diffs)[:-2]:
                        del _recent_diffs[old]
            hidden = Counter(one.ignored_at or b"" for one in found if self._hides(one))
            yield Listing(sides, [one for one in found if not self._hides(one)], hidden)

    def hidden(self) -> Counter[bytes]:
        with self.opened() as listing:
            return listing.hidden

    def page(
        self, first: int, limit: int, with_patches: bool, as_text: bool = False
    ) -> tuple[list[Shown], int | None]:
        results: list[Shown] = []
        size, deadline = 0, time.monotonic() + SEARCH_SECONDS
        with self.opened() as (sides, found, _):
            for difference in found[first : first + limit]:
                patch = Patch(difference, sides.old, sides.new, as_text)
                text, is_whole = _bounded(patch) if with_patches else (None, True)
                results.append(Shown(difference, patch.is_binary, text, is_whole))
                size += len(text or b"")
                if size > PAGE_BYTES or time.monotonic() > deadline:
                    break
        return results, end if (end := first + len(results)) < len(found) else None

    def whole_patch(self) -> Iterator[bytes]:
        with self.opened() as (sides, found, _):
            for difference in found:
                yield from Patch(difference, sides.old, sides.new).pieces()


def _bounded(patch: Patch) -> tuple[bytes, bool]:
    if patch.size <= (_BINARY_BYTES if patch.is_binary else TEXT_BYTES) or not patch.has_contents:
        text = bytearray()
        for piece in patch.pieces():
            text += piece
            if len(text) > _PATCH_BYTES:
                break
        else:
            return bytes(text), True
    return b"".join(patch.pieces(with_contents=False)), False


def between(store: Store, start: int | None, end: int | None, path: bytes) -> Sides:
    new = store.tree(end)
    old = store.tree_before(new.number) if start is None else store.tree(start)
    for tree in (new, old):  # The diff is opened again for each page.
        if tree.revision.may_be_thinned:
            reads.note(store.db.path, tree.number)
    span, within = (old.number, new.number), paths.plain(path)
    return Sides(old, new, lambda: diff_revisions(old, new, within), (span, within), span)


def compare(
    actor: Actor, workspace: Workspace, start: int | None, end: int | None, path: bytes = b""
) -> Comparison:
    """Without revisions, it shows the changes of the newest one that no background job made."""
    with operation(actor, DIFF, workspace, path) as op, open_store(workspace) as store:
        if start is end is None:
            end = store.newest_but_jobs().number or None
        span = between(store, start, end, path).span
        op.detail = {"from": span[0], "to": span[1]}
    return Comparison(workspace, lambda store: between(store, *span, path), span)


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
