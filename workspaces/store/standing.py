"""Whether a change has been undone. The files tell, since an undo may have skipped some of them,
and a restore may have brought the change back."""

import time
from collections.abc import Iterator
from functools import cached_property

from primitives import paths
from workspaces.store import git_index, log
from workspaces.store.diff import Change, changes_between
from workspaces.store.merged_layer import MergedLayer
from workspaces.store.nodes import equivalent
from workspaces.store.revisions import Revision
from workspaces.store.series import Series
from workspaces.store.store import Store

UNDONE, PARTLY_UNDONE = "undone", "partly undone"
_LIST_SECONDS = 2


class Standing:
    """It answers for the revisions after `since`."""

    def __init__(self, store: Store, since: int = 0) -> None:
        self._store, self._since = store, since
        self._head = store.tree()
        self._layer = MergedLayer(self._head, store.staging())  # It never stages anything.
        self._indexes = git_index.Indexes(self._head)
        self._deadline = time.monotonic() + _LIST_SECONDS

    @cached_property
    def _reversals(self) -> list[Revision]:
        return log.reversals_after(self._store, self._since)

    def is_back(self, change: Change, by_lines: bool = True) -> bool:
        """Says whether the path is as it was before the change, apart from later work."""
        (path, old, new), current = change, self._head.get(change.path)
        if current is None:
            return old is None and log.was_removed_by_reversal(self._head, path)
        if equivalent(current, old) or self._indexes.stage_the_same(path, current, old):
            return True
        merged = by_lines and old and new and self._layer.merge_file(path, new, current, old)
        return bool(merged and equivalent(merged, current))

    def may_be_undone(self, first: int) -> bool:
        """A list looks closer only at what an undo or a restore came after, for a short time."""
        is_late = time.monotonic() > self._deadline
        return not is_late and any(one.number > first for one in self._reversals[-1:])

    def of(self, revisions: list[Revision], *, in_list: bool = False) -> str:
        """Returns UNDONE, PARTLY_UNDONE or nothing, for these revisions taken as one change."""
        if not revisions or revisions[0].number == self._head.number:
            return ""
        names = {one.author.execution for one in revisions} - {None}
        looks_closely = not in_list or any(
            detail.get("undoes") == revisions[-1].number or detail.get("of_execution") in names
            for detail in (one.author.detail for one in self._reversals)
        )
        backs = (self.is_back(change, looks_closely) for change in self._changes(revisions))
        first = next(backs, False)
        if not first and not (looks_closely and self._reversals):
            return ""
        if any(back != first for back in backs):
            return PARTLY_UNDONE * looks_closely
        return UNDONE * first

    def _changes(self, revisions: list[Revision]) -> Iterator[Change]:
        """An undo leaves a directory that holds later files, and git's objects, so they count only
        if nothing else changed."""
        if revisions[1:]:
            found = iter(Series(self._store, revisions).forwards())
        else:
            number = revisions[0].number
            found = changes_between(self._store.tree_before(number), self._store.tree(number), b"")
        minor: list[Change] | None = []
        for change in (one for one in found if not equivalent(one.old, one.new)):
            top = git_index.repository_of(change.path)
            is_object = top and paths.is_within(change.path, top + b"/objects")
            if not is_object and any(node and not node.is_dir for node in change[1:]):
                minor = None
                yield change
            elif minor is not None:
                minor.append(change)
        yield from minor or ()
