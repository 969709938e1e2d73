"""Makes changes again, or backwards, on a head that has moved on: undo, apply and restore.

It compares each path's state, and not whether later work touched it. Undoing a later change then
frees the earlier one, as in an editor. A text file that has changed since is merged line by line.
"""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property

from primitives import paths
from primitives.errors import DeskhandError, path_error
from workspaces.store import git_index, held
from workspaces.store.commit import write_revision
from workspaces.store.diff import (
    Change,
    changes_between,
    count_changes,
    diff_layers,
    diff_revisions,
    no_changes,
    significant,
)
from workspaces.store.layer import Layer
from workspaces.store.limits import STAYS_LOCAL
from workspaces.store.merge import merge, split_by_mounts
from workspaces.store.merged_layer import MergedLayer
from workspaces.store.mounts import Mounts
from workspaces.store.nodes import Node, equivalent, identical
from workspaces.store.patches import differences
from workspaces.store.revisions import Author, Revision, RevisionTree
from workspaces.store.series import Series
from workspaces.store.store import Store
from workspaces.store.tree import Entry, Tree
from workspaces.store.undo_status import UndoStatus

FAIL, SKIP, OVERWRITE = ON_CONFLICT = ("fail", "skip", "overwrite")
LISTED = 1000
UNCERTAIN = "It may hold the work of another command or a job."
MOUNTED = "It is a mount, and was left as it is."
_NAMED = 5
_CLOCK_STEP_NS = 50_000_000  # The clock that stamps files lags by less.


@dataclass(frozen=True)
class Options:
    paths: Sequence[bytes] | None = None  # It takes only these, and what lies below them.
    on_conflict: str = FAIL
    dry_run: bool = False


@dataclass
class Replayed:
    revision: Revision | None = None
    changes: dict[str, int] = field(default_factory=no_changes)
    conflicts: list[bytes] = field(default_factory=list)  # Later work there was overwritten.
    skipped: dict[bytes, str] = field(default_factory=dict)


MakeAuthor = Callable[[Replayed], Author]
# It sees what is about to change, and may refuse.
CheckChanges = Callable[[list[Change]], None]


@contextmanager
def _over_the_head(store: Store, dry_run: bool) -> Iterator[MergedLayer]:
    with (
        closing(store.staging()) as staging,
        store.db.transaction("DEFERRED" if dry_run else "IMMEDIATE"),
    ):
        store.learn_mounts()
        yield MergedLayer(store.tree(), staging)


def undo(
    store: Store,
    work: Series,
    options: Options,
    make_author: MakeAuthor,
    check_changes: CheckChanges | None = None,
    is_uncertain: Callable[[bytes], bool] | None = None,
) -> Replayed:
    """It leaves the paths that are uncertain, at which the revisions may hold another's work."""
    since = work.head
    changes = _chosen(work.backwards(), options.paths)
    with _over_the_head(store, options.dry_run) as result:
        store.require_unpurged(since)
        mounts = result.limits.mounts.as_of(work.start)
        changes = _without_used_objects(changes, work.last, result.base)
        undo_status = UndoStatus(store, work.start)

        def is_done(change: Change) -> bool:
            return undo_status.is_back(Change(change.path, change.new, change.old), work.start)

        plan = Plan(result, changes, options, mounts, is_uncertain=is_uncertain, is_done=is_done)
        is_idle = not (plan.clashes or any(significant(plan.changes)))
        if is_idle and plan.found_done and options.on_conflict == FAIL:
            message = "It has been undone already: those files are as they were before it."
            raise DeskhandError("ECONFLICT", message, paths=[], is_undone=True)
        return carry_out(plan, work.before, make_author, check_changes)


def still_held(store: Store, execution: str, layer: Layer) -> list[Change]:
    """Lists what the execution held back, less what has been applied."""
    applied: set[bytes] = set()
    for revision in store.revisions_of(execution):
        trees = store.tree_before(revision.number), store.tree(revision.number)
        applied.update(c.path for c in diff_revisions(*trees) if not c.is_directory_time)
    changes = diff_layers(Layer(layer.base), layer)
    return [change for change in changes if change.path not in applied]


def apply(
    store: Store,
    execution: str,
    options: Options,
    make_author: MakeAuthor,
    check_changes: CheckChanges | None = None,
) -> Replayed | None:
    """Returns None if nothing is held for the execution. What it leaves out stays held."""
    with _over_the_head(store, options.dry_run) as result:
        if (layer := held.load(store, execution)) is None:
            return None
        everything = still_held(store, execution, layer)
        changes = _chosen(everything, options.paths)
        plan = Plan(result, changes, options, store.limits.mounts, accepts_same=True)
        replayed = carry_out(
            plan, layer, make_author, check_changes, layer.base.revision.time_ns - _CLOCK_STEP_NS
        )
        unchosen = {c.path for c in significant(everything)} - {c.path for c in changes}
        if not (options.dry_run or replayed.skipped or unchosen):
            held.drop(store.db, execution)
        return replayed


def restore(
    store: Store,
    number: int,
    path: bytes,
    dry_run: bool,
    make_author: MakeAuthor,
    check_changes: CheckChanges | None = None,
    only: Sequence[bytes] | None = None,
) -> Replayed:
    with _over_the_head(store, dry_run) as result:
        head, old = result.base, store.tree(number)
        path = _locate(path, old, head)
        for above in paths.ancestors(path) if old.get(path) else ():
            if (node := head.get(above)) and not node.is_dir:
                raise path_error("ENOTDIR", above)
        # From above, it goes around every mount: a snapshot must outlive a refresh, and
        # restoring one must not rewrite a source.
        is_inside = head.limits.mounts.holding(path) is not None
        mounts = head.limits.mounts.as_of(number if is_inside else -1)
        options = Options(None, OVERWRITE if is_inside else SKIP, dry_run)
        changes = [c for c in diff_revisions(head, old, path) if not equivalent(c.old, c.new)]
        plan = Plan(result, _chosen(changes, only), options, mounts, is_exact=True)
        return carry_out(plan, old, make_author, check_changes)


def _locate(path: bytes, *trees: Tree) -> bytes:
    """Resolves the path in the first tree that has it. A link at the end is not followed."""
    errors = []
    for tree in trees:
        try:
            return tree.find(path, follow=False).path
        except DeskhandError as error:
            errors.append(error)
    raise errors[0]


def _renames(changes: list[Change]) -> list[set[bytes]]:
    return [{one.path, one.old_path} for one in differences(changes) if one.old_path]


def _without_used_objects(
    changes: list[Change], after: RevisionTree, head: RevisionTree
) -> list[Change]:
    """Git's objects stay if their repository was worked in since: a new branch may use them."""
    is_used: dict[bytes, bool] = {}
    removed = {change.path for change in changes if not change.new}

    def is_kept(path: bytes) -> bool:
        top = git_index.repository_of(path)
        if not (top and path in removed and paths.is_within(path, top + b"/objects")):
            return False
        if top not in is_used:
            later = (c for c in changes_between(after, head, top) if not c.is_directory_time)
            is_used[top] = any(not change.path.endswith(b"/index") for change in later)
        return is_used[top]

    return [change for change in changes if not is_kept(change.path)]


def _chosen(changes: list[Change], wanted: Sequence[bytes] | None) -> list[Change]:
    """Keeps the wanted changes, the other halves of their renames, and directories they need."""
    if wanted is None:
        return changes
    tops = {paths.plain(path) for path in wanted}
    inside = {c.path: tops & {b"", c.path, *paths.ancestors(c.path)} for c in changes}
    for path in sorted(tops.difference(*inside.values()) - {b""}):
        raise DeskhandError("ENOENT", f"{paths.absolute(path)} is not among the changes.", path)
    for halves in _renames(changes):
        inside |= dict.fromkeys(halves, set[bytes]().union(*(inside[path] for path in halves)))
    needed = {up for c in changes if inside[c.path] and c.new for up in paths.ancestors(c.path)}
    return [c for c in changes if inside[c.path] or (c.path in needed and not c.keeps_directory)]


class Plan:
    """It sorts changes into those to make and those that clash. Each change's `old` is what it
    expects to find."""

    def __init__(
        self,
        layer: MergedLayer,
        changes: list[Change],
        options: Options,
        mounts: Mounts,
        *,
        accepts_same: bool = False,
        is_exact: bool = False,
        culprit: str = "Later work",
        clashing: Collection[bytes] = (),
        is_uncertain: Callable[[bytes], bool] | None = None,
        is_done: Callable[[Change], bool] = lambda _: False,
    ) -> None:
        self.layer, self.options, self.culprit = layer, options, culprit
        self.head = head = layer.base
        self.result = Replayed()
        self.clashes: list[bytes] = []
        self._accepts_same = accepts_same  # Later work that did the same is no clash.
        self._is_done, self.found_done = is_done, False
        self._made: dict[bytes, Change] = {}
        self._directories: set[bytes] = set()
        self._indexes = git_index.Indexes(layer)
        changes = self._outside(mounts, changes)
        for change in changes:
            if change.new and head.limits.is_below_local(change.path):
                self.result.skipped[head.limits.local_top(change.path)] = STAYS_LOCAL
            elif is_uncertain and not change.is_directory_time and is_uncertain(change.path):
                self.clashes.append(change.path)
                self.result.skipped[change.path] = UNCERTAIN
            elif change.path in clashing:
                self._clash(change)
            elif is_exact:
                self._made[change.path] = change
            else:
                self._consider(change, head.get(change.path))
        for change in [] if is_exact else list(self._made.values()):
            if self._replaces_later_work(change):
                del self._made[change.path]
                self._clash(change)
        if self.clashes and options.on_conflict == SKIP:
            self._skip_what_belongs_with_clashes(changes)

    def _outside(self, mounts: Mounts, changes: list[Change]) -> list[Change]:
        allowed, refused = split_by_mounts(mounts, changes)
        for path in (change.path for change in refused if not change.is_directory_time):
            if self.options.on_conflict != SKIP:
                if not self.head.limits.mounts.is_read_only(path) and mounts.is_read_only(path):
                    top = paths.absolute(mounts.top_of(path))
                    message = f"The mount at {top} cannot go back to before it was last loaded."
                    raise DeskhandError("EROFS", message, path)
                raise mounts.refusal(path)
            self.result.skipped[mounts.top_of(path)] = MOUNTED
        return allowed

    def _skip_what_belongs_with_clashes(self, changes: list[Change]) -> None:
        """Half of a rename loses the file, and half of a commit breaks the repository."""
        skipped = self.result.skipped
        for halves in _renames(changes):
            for path in halves if skipped.keys() & halves else ():
                if self._made.pop(path, None):
                    skipped[path] = "The other half of its rename was skipped."
        repositories = {git_index.repository_of(path) for path in self.clashes} - {None}
        for path in list(self._made) if repositories else ():
            if (repository := git_index.repository_of(path)) and repository in repositories:
                del self._made[path]
                skipped[repository] = "Later work changed it, and it is taken whole or not at all."

    @cached_property
    def changes(self) -> list[Change]:
        return sorted(self._made.values(), key=lambda change: paths.parts(change.path))

    def _same(self, path: bytes, a: Node | None, b: Node | None) -> bool:
        return equivalent(a, b) or self._indexes.stage_the_same(path, a, b)

    def _consider(self, change: Change, current: Node | None) -> None:
        path, old, new = change
        if identical(current, old) and (old or self._has_parent(path)):
            self._make(change)
        elif old and new and current and current.is_dir and change.keeps_directory:
            mode = current.mode if change.is_directory_time else new.mode
            merged = Change(path, current, current._replace(mode=mode, mtime_ns=time.time_ns()))
            is_clear = change.is_directory_time or current.mode in (old.mode, new.mode)
            self._make(merged) if is_clear else self._clash(merged)
        elif self._same(path, old, new):
            return  # It changed only a time, and later work is more important.
        elif current and self._same(path, current, old):
            self._make(change)
        elif current and current.is_dir and equivalent(current, new):
            return
        elif self._is_done(change):
            self.found_done = True
        elif not (self._accepts_same and equivalent(current, new)):
            self._merge_lines(change, current)

    def _merge_lines(self, change: Change, current: Node | None) -> None:
        path, old, new = change
        both = old and current and new and self.layer.merge_file(path, old, current, new)
        if both and not equivalent(both, current):
            self._make(Change(path, current, both))
        elif not (both and self._accepts_same):
            self._clash(change)

    def _has_parent(self, path: bytes) -> bool:
        above = paths.split(path)[0]
        return above in self._directories or bool((node := self.head.get(above)) and node.is_dir)

    def _replaces_later_work(self, change: Change) -> bool:
        if not (change.old and change.old.is_dir and change.new and not change.new.is_dir):
            return False
        current = self.head.get(change.path)
        below = self.head.walk(Entry(change.path, current)) if current and current.is_dir else ()
        return change.path not in self.clashes and any(e.path not in self._made for e in below)

    def _make(self, change: Change) -> None:
        self._made[change.path] = change
        if change.new and change.new.is_dir:
            self._directories.add(change.path)

    def _clash(self, change: Change) -> None:
        self.clashes.append(change.path)
        if self.options.on_conflict == SKIP:
            self.result.skipped[change.path] = f"{self.culprit} changed it."
        else:
            self._make(change)


def carry_out(
    plan: Plan,
    source: Tree,
    make_author: MakeAuthor,
    check_changes: CheckChanges | None,
    not_before_ns: int | None = None,
    *,
    staged: Collection[bytes] = (),
    is_recorded: Callable[[Replayed], bool] = lambda r: any(r.changes.values()) or not r.skipped,
) -> Replayed:
    """`staged` are the hashes of contents that have been staged for the plan's layer."""
    result, clashes = plan.result, sorted(plan.clashes)
    if clashes and plan.options.on_conflict == FAIL:
        raise _conflict(clashes, plan.culprit)
    result.conflicts = clashes if plan.options.on_conflict == OVERWRITE else []
    layer = plan.layer
    merge(layer, plan.changes, source)
    layer.check_quota()
    made = diff_layers(Layer(plan.head), layer)
    if check_changes:
        check_changes(made)
    result.changes = count_changes(made)
    if result.conflicts:  # Whatever was in their way is a conflict too.
        planned = {change.path for change in plan.changes}
        replaced = {change.path for change in made if change.old and not change.keeps_directory}
        result.conflicts = sorted({*result.conflicts, *(replaced - planned)})
    if not plan.options.dry_run and is_recorded(result):
        layer.keep((change.new for change in made), staged)
        _renew_times(layer, made, not_before_ns)
        result.revision = write_revision(layer, make_author(result), result.conflicts)
    return result


def _conflict(clashes: list[bytes], culprit: str) -> DeskhandError:
    shown = list(map(paths.absolute, clashes[:LISTED]))
    named = ", ".join(shown[:_NAMED]) + f" and {len(clashes) - _NAMED} more" * (len(shown) > _NAMED)
    message = f"{culprit} changed {named}. Nothing was done. Set on_conflict to skip or overwrite."
    return DeskhandError("ECONFLICT", message, clashes[0], paths=shown)


def _renew_times(layer: Layer, made: list[Change], not_before_ns: int | None) -> None:
    """Gives what the layer changes (`made`) new times, so that `make` sees it as new. Times keep
    their order, so an output that was stale stays so. An apply gives `not_before_ns`: an earlier
    time was set on purpose and stays, and a later one is renewed even if nothing else has
    changed."""
    is_apply, nodes = not_before_ns is not None, {}
    for path, old, new in made:
        if new and (new.is_dir or is_apply or not equivalent(old, new)):
            nodes[new.ino] = new
        if not (old and new) and (parent := layer.get(paths.split(path)[0])) and parent.is_dir:
            nodes[parent.ino] = parent
    times = sorted({node.mtime_ns for node in nodes.values()})
    stamps = {was: stamp for stamp, was in enumerate(times, time.time_ns())}
    for node in nodes.values():
        if not_before_ns is not None and node.mtime_ns < not_before_ns:
            continue
        stamp, stored = stamps[node.mtime_ns], layer.base.node(node.ino) if node.ino > 0 else None
        # A new mode or a new link leaves the contents, and so their time, as they are.
        if stored and not is_apply and not node.is_dir and stored.data == node.data:
            stamp = stored.mtime_ns
        layer.update(node, node._replace(mtime_ns=stamp))
