"""Whether a change has been undone. The files tell, since an undo may have skipped some of them,
and a restore may have brought the change back."""

import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from primitives import paths
from primitives.errors import DeskhandError
from workspaces.store import git_index, lines, log
from workspaces.store.diff import Change, changes_between
from workspaces.store.merged_layer import MergedLayer
from workspaces.store.nodes import FILE, Node, equivalent
from workspaces.store.patches import TEXT_BYTES
from workspaces.store.revisions import Revision
from workspaces.store.series import Series
from workspaces.store.store import Store

UNDONE, PARTLY_UNDONE = "undone", "partly undone"
_LIST_SECONDS = 2
_EFFORT = 1_000_000


def _distance(old: list[bytes], new: list[bytes]) -> int:
    return sum(len(one.old) + len(one.new) for one in lines.changes(old, new, effort=_EFFORT))


class UndoStatus:
    """It answers for the revisions after `since`."""

    def __init__(self, store: Store, since: int, most_bytes: int = 128 << 20) -> None:
        self._room = most_bytes  # It compares the lines of only so much text.
        self._store, self._since = store, since
        self._head = store.tree()
        self._layer = MergedLayer(self._head, store.staging())  # It never stages anything.
        self._indexes = git_index.Indexes(self._head)
        self._deadline = time.monotonic() + _LIST_SECONDS

    @cached_property
    def _reversals(self) -> list[Revision]:
        return log.reversals_after(self._store, self._since)

    def is_back(self, change: Change, after: int | None) -> bool:
        """Says whether the path is as it was before the change, apart from later work. With
        `after`, the revision that the change started from, it looks at lines too."""
        (path, old, new), current = change, self._head.get(change.path)
        if current is None:
            return old is None and log.was_removed_by_reversal(self._head, path)
        if equivalent(current, old) or self._indexes.stage_the_same(path, current, old):
            return True
        if after is None or not (old and new) or not self._has_none_of(old, new, current):
            return False
        # An added line that is gone may only have been reworded, and then the merge clashes.
        return bool(self._layer.merge_file(path, new, current, old)) or self._was_reversed(
            path, after
        )

    def _has_none_of(self, old: Node, new: Node, current: Node) -> bool:
        """The shortest way from `new` to `current` then leads through `old`. Merging backwards
        cannot tell, since it may put deleted lines in a second time."""
        versions = old, new, current
        sizes = [node.size for node in versions]
        if {node.kind for node in versions} != {FILE} or equivalent(current, new):
            return False
        if (
            old.mode != new.mode == current.mode
            or max(sizes) > TEXT_BYTES
            or sum(sizes) > self._room
        ):
            return False
        self._room -= sum(sizes)
        was, became, now = (lines.with_ends(b"".join(self._head.read(node))) for node in versions)
        return _distance(became, now) >= _distance(became, was) + _distance(was, now)

    def _was_reversed(self, path: bytes, after: int) -> bool:
        for number in (one.number for one in self._reversals if one.since > after):
            with suppress(DeskhandError):  # It has expired.
                trees = self._store.tree_before(number), self._store.tree(number)
                if not equivalent(*(tree.get(path) for tree in trees)):
                    return True
        return False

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
        after = revisions[0].since if looks_closely else None
        backs = (self.is_back(change, after) for change in self._changes(revisions))
        first = next(backs, False)
        if not first and not looks_closely:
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
