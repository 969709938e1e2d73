"""Brings what one store has changed since a common state into another."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

from primitives import paths
from primitives.errors import DeskhandError
from workspaces.store import git_index, lineage, replay
from workspaces.store.diff import Change, diff_trees, significant
from workspaces.store.ignores import Ignores
from workspaces.store.limits import STAYS_LOCAL, Limits
from workspaces.store.lineage import Base, Side
from workspaces.store.merged_layer import MergedLayer
from workspaces.store.nodes import FILE, Node, equivalent
from workspaces.store.patches import Difference, differences, with_ignored
from workspaces.store.replay import Options, Replayed
from workspaces.store.revisions import Author, RevisionTree
from workspaces.store.tree import Tree

IGNORED = "It is ignored by git, so it stays out."
_RULES = b".gitignore", b".git/info/exclude", b".git/index"
_APART = "Both have changed this repository, so this one's commits and index stay as they are."

# It gets the merge's outcome, and what the revision's detail must hold for `lineage`.
MakeAuthor = Callable[[Replayed, dict[str, object]], Author]


class Merged(NamedTuple):
    result: Replayed
    layer: MergedLayer  # It is the target as the merge leaves it.
    clashes: list[bytes]


def merge(
    target: Side,
    source: Side,
    is_into_fork: bool,
    options: Options,
    make_author: MakeAuthor,
    check_changes: replay.CheckChanges | None = None,
) -> Merged:
    store, theirs = target.store, source.store.tree(source.head)

    def find_base() -> Base:
        now = target._replace(head=store.head().number)
        return lineage.base(*((now, source) if is_into_fork else (source, now)))

    base = find_base()
    is_outdated = base.tree.db is theirs.db and base.tree.number > theirs.number
    changes, skipped = _wanted(base, base.tree if is_outdated else theirs, store.limits)
    with closing(store.staging()) as staging:
        staged = set[bytes]()
        for path, _, new in [] if options.dry_run else changes:  # Other writers need not wait.
            if new and new.kind == FILE and new.data not in staged:
                staged.add(staging.add(theirs.read(new), path).hash)
        with store.db.transaction("DEFERRED" if options.dry_run else "IMMEDIATE"):
            if find_base().merges != base.merges:
                raise DeskhandError("ECONFLICT", "Another merge of the two came first. Try again.")
            store.require_unpurged(target.head)
            store.learn_mounts()
            layer = MergedLayer(store.tree(), staging)
            layer.borrow(base.tree, (change.old for change in changes))
            layer.borrow(theirs, (change.new for change in changes))
            changes, apart = _with_whole_repositories(changes, base, layer, theirs)
            plan = replay.Plan(
                layer,
                changes,
                options,
                store.limits.mounts,
                accepts_same=True,
                culprit="Both have",
                clashing=_lost_renames(changes, layer.base),
            )
            plan.result.skipped |= skipped | dict.fromkeys(apart, _APART)
            record: dict[str, object] = {
                "source_id": source.id,
                "at_revision": theirs.number,
                "count": base.merges + 1,
                "apart": sorted(map(paths.absolute, apart | base.apart)),
                "left": sorted(
                    paths.absolute(top) for top, why in skipped.items() if why != IGNORED
                ),
            }
            result = replay.carry_out(
                plan,
                theirs,
                lambda result: make_author(result, record),
                check_changes,
                staged=staged,
                is_recorded=lambda _: bool(changes),  # Even if both made them, the base moves on.
            )
            if result.revision:
                lineage.keep(store, source.id, result.revision.number)
    return Merged(result, layer, sorted(plan.clashes))


def _wanted(
    base: Base, theirs: RevisionTree, ours: Limits
) -> tuple[list[Change], dict[bytes, str]]:
    """Returns the source's changes that may come over, and why each of the others may not."""
    before, after = Ignores(base.tree), Ignores(theirs)

    def stayed_out(path: bytes, node: Node | None) -> bool:
        """The base has it, and yet the two never had it in common."""
        is_left = not base.left.isdisjoint((path, *paths.ancestors(path)))
        return bool(node and (is_left or before.ignored_at(path, node.is_dir)))

    found = {c.path: c for c in diff_trees(base.tree, theirs) if not equivalent(c.old, c.new)}
    shown = _ends_of_shown_renames(list(found.values()), base.tree, theirs)
    if base.left or any(path.endswith(_RULES) for path in found):
        for path, node in theirs.walk(theirs.find(b"")):
            if stayed_out(path, base.tree.get(path)) and not after.ignored_at(path, node.is_dir):
                found[path] = Change(path, None, node)
    changes, skipped, emptied = [], {}, set[bytes]()
    for path, old, new in sorted(found.values(), key=lambda change: paths.parts(change.path)):
        top, reason = _apart(path, ours, theirs.limits)
        if not top and path not in shown and (not old or stayed_out(path, old)):
            top = (
                after.ignored_at(path, new.is_dir) if new else before.ignored_at(path, True) or path
            )
        if top:
            skipped[top] = reason
            emptied.update(paths.ancestors(top))
        else:
            changes.append(Change(path, old, new))
    # A directory that is there only for what stays out stays out too.
    leaves = [c.path for c in changes if c.path not in emptied or c.keeps_directory]
    needed = {above for path in leaves for above in (path, *paths.ancestors(path))}
    return [c for c in changes if c.path in needed or not _is_only_a_directory(c)], skipped


def _apart(path: bytes, *sides: Limits) -> tuple[bytes | None, str]:
    """Finds the mount or local path of either side that holds it."""
    for limits in sides:
        if top := limits.mounts.holding(path):
            return top, replay.MOUNTED
        if limits.is_below_local(path):
            return limits.local_top(path), STAYS_LOCAL
    return None, IGNORED


def _renames(changes: list[Change]) -> list[Difference]:
    """They are found by contents alone, since inodes of two stores have nothing in common."""
    renewed = [change._replace(new=change.new and change.new.renewed()) for change in changes]
    return [one for one in differences(renewed) if one.old_path]


def _ends_of_shown_renames(changes: list[Change], base: Tree, theirs: Tree) -> set[bytes]:
    """A file that was moved to an ignored path comes along, or the merge would only delete it."""
    shown = [one for one in with_ignored(_renames(changes), base, theirs) if not one.ignored_at]
    return {above for one in shown for above in (one.path, *paths.ancestors(one.path))}


def _lost_renames(changes: list[Change], head: Tree) -> set[bytes]:
    """Finds the new names of files that the target has deleted, or moved elsewhere."""
    moved = _renames(changes)
    return {one.path for one in moved if not (head.get(one.old_path or b"") or head.get(one.path))}


def _is_only_a_directory(change: Change) -> bool:
    return all(node is None or node.is_dir for node in (change.old, change.new))


def _with_whole_repositories(
    changes: list[Change], base: Base, layer: MergedLayer, theirs: RevisionTree
) -> tuple[list[Change], set[bytes]]:
    """A .git comes over whole, if only the source has changed it. Returns the others too."""
    by_repository = defaultdict[bytes | None, list[Change]](list)
    for change in changes:
        by_repository[git_index.repository_of(change.path)].append(change)
    kept, apart, indexes = by_repository.pop(None, []), set(), git_index.Indexes(layer)

    def matters(found: list[Change]) -> bool:
        real = (c for c in significant(found) if not equivalent(c.old, c.new))
        return any(not indexes.stage_the_same(*change) for change in real)

    for top, their_changes in by_repository.items():
        assert top
        ours = diff_trees(base.tree, layer.base, top)
        layer.borrow(base.tree, (change.old for change in ours))
        whole = [c for c in diff_trees(layer.base, theirs, top) if not equivalent(c.old, c.new)]
        layer.borrow(theirs, (change.new for change in whole))
        if matters(their_changes) and matters(whole):
            if top in base.apart or matters(ours):
                apart.add(top)
            else:
                kept += whole
    return sorted(kept, key=lambda change: paths.parts(change.path)), apart
