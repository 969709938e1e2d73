"""Several revisions taken as one change, though others may have written in between."""

from primitives import paths
from workspaces.store.diff import Change, diff_layers, diff_revisions
from workspaces.store.layer import Layer
from workspaces.store.merge import merge
from workspaces.store.nodes import Node, equivalent
from workspaces.store.revisions import Revision, RevisionTree
from workspaces.store.store import Store


class Series:
    """`before` has each path as these revisions first found it, and `after` as they last left it.
    The two differ nowhere else."""

    def __init__(self, store: Store, revisions: list[Revision]) -> None:
        self.revisions = revisions
        self.head = store.head().number
        self.interleaved: set[bytes] = set()  # Another writer changed these between two of them.
        runs = [(store.tree_before(first), store.tree(last)) for first, last in _runs(revisions)]
        self.start, self.last = runs[0][0].number, runs[-1][1]
        self.before: RevisionTree | Layer = runs[0][0]
        self.after: RevisionTree | Layer = self.last
        if runs[1:]:
            self._combine(runs)

    def _combine(self, runs: list[tuple[RevisionTree, RevisionTree]]) -> None:
        before, after = Layer(runs[0][0]), Layer(runs[0][0])
        left: dict[bytes, Node | None] = {}
        for old, new in runs:
            changes = diff_revisions(old, new)
            merge(after, changes, new)
            # A directory that only holds its changes counts too, if it is not the one that it left.
            above = {up for change in changes for up in paths.ancestors(change.path)}
            for path in left.keys() & above.union(change.path for change in changes):
                if not equivalent(left[path], old.get(path)):
                    self.interleaved.add(path)
            left |= {change.path: change.new for change in changes if not change.is_directory_time}
        for old, new in reversed(runs):
            # After going forwards, the way back clashes only with another's files in a directory
            # that it would replace.
            merge(before, diff_revisions(old, new), new)
            self.interleaved.update(merge(before, diff_revisions(new, old), old))
        self.before, self.after = before, after

    def forwards(self) -> list[Change]:
        return _diff(self.before, self.after)

    def backwards(self) -> list[Change]:
        return _diff(self.after, self.before)


def _runs(revisions: list[Revision]) -> list[tuple[int, int]]:
    """Returns the first and last number of each stretch with nobody else's revision in it."""
    runs: list[tuple[int, int]] = []
    for revision in revisions:
        first = runs.pop()[0] if runs and runs[-1][1] == revision.since else revision.number
        runs.append((first, revision.number))
    return runs


def _diff(old: RevisionTree | Layer, new: RevisionTree | Layer) -> list[Change]:
    if isinstance(old, Layer) and isinstance(new, Layer):
        return diff_layers(old, new)
    assert isinstance(old, RevisionTree)
    assert isinstance(new, RevisionTree)
    return diff_revisions(old, new)
