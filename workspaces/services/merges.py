"""Merging a fork and its parent, either way, and comparing related workspaces."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

from django.db.models import Q, QuerySet

from primitives import paths
from primitives.errors import DeskhandError
from workspaces import hooks
from workspaces.access import Action, Actor, find_workspace, operation
from workspaces.models import Scope, Workspace
from workspaces.placement import placement, remote
from workspaces.services.comparisons import Comparison, Sides
from workspaces.services.writing import committed
from workspaces.store import Author, Store, lineage, replay, three_way
from workspaces.store.diff import Change, diff_layers, diff_trees
from workspaces.store.layer import Layer
from workspaces.store.lineage import Side
from workspaces.store.nodes import equivalent
from workspaces.store.replay import Options, Replayed
from workspaces.stores import open_store

# Each reads a second workspace, which a token that is limited to one may not.
MERGE = Action(lineage.MERGE, (Scope.READ, Scope.WRITE), team_wide=True)
COMPARE = Action("workspace.compare", (Scope.READ,), team_wide=True)
_READ_SOURCE = Action("workspace.compare", (Scope.READ,), team_wide=True, needs_files=False)


class MergeDiff(NamedTuple):
    comparison: Comparison
    source: Workspace
    source_revision: int
    clashes: list[bytes]
    skipped: dict[bytes, str]


def relatives(actor: Actor, workspace: Workspace) -> QuerySet[Workspace]:
    """Lists its parent, its forks and its parent's other forks."""
    with operation(actor, COMPARE, workspace):
        related = Q(parent=workspace.pk)
        if workspace.parent_id:
            related |= Q(pk=workspace.parent_id) | Q(parent=workspace.parent_id)
        rows = Workspace.objects.filter(related, deleted_at=None).exclude(pk=workspace.pk)
        return placement.with_figures(rows)


def _partner(actor: Actor, workspace: Workspace, name: str) -> Workspace:
    source = find_workspace(actor, _READ_SOURCE, name)
    if source.pk != workspace.parent_id and source.parent_id != workspace.pk:
        message = f"source: {source} is neither a fork of {workspace} nor its parent."
        raise DeskhandError("EINVAL", message)
    return source


@remote("workspace.offer")
def _offer(source: Workspace, revision: int | None, kept_for: str | None) -> tuple[int]:
    """Makes a revision ready to be read, by default the newest, with what jobs have written."""
    if revision is None:
        hooks.execution.files_in_use(source, thorough=True)
    with open_store(source) as store:
        number = store.tree(revision).number
        if kept_for:
            lineage.offer(store, kept_for, number)
        placement.wait_replicated(source, store.db, always=True)
    return (number,)


@remote("workspace.keep_merged")
def _keep_merged(source: Workspace, number: int, kept_for: str) -> None:
    with open_store(source) as store:
        lineage.keep(store, kept_for, number)


@contextmanager
def _reading(
    actor: Actor, source: Workspace, revision: int | None, reader: Workspace, *, is_kept: bool
) -> Iterator[Side]:
    """The source of a workspace on another node is read from its replica."""
    with operation(actor, COMPARE, source, reader.name) as op:
        kept_for = reader.id.hex if is_kept else None
        (number,) = placement.call_at_home(source, _offer, source, revision, kept_for)
        op.detail = {"at_revision": number}
    if placement.has_files(source):
        with open_store(source) as store:
            yield Side(store, source.id.hex, number)
        return
    with placement.replica_copy(source) as folder:
        assert folder
        with closing(Store(folder / source.store_path.name, source.limits)) as store:
            yield Side(store, source.id.hex, number)


def merge(
    actor: Actor, workspace: Workspace, source: str, options: Options, revision: int | None = None
) -> Replayed:
    with operation(actor, MERGE, workspace) as op:
        other = _partner(actor, workspace, source)
        op.detail = {"source": other.name}

        def make_author(result: Replayed, record: dict[str, object]) -> Author:
            detail = op.detail | record | {"changes": result.changes} | actor.lineage
            return Author(actor.name, MERGE.name, detail=detail)

        check_changes = hooks.execution.files_in_use(workspace, thorough=True).require_untouched
        with (
            _reading(actor, other, revision, workspace, is_kept=not options.dry_run) as theirs,
            open_store(workspace) as store,
        ):
            ours = Side(store, workspace.id.hex, store.head().number)
            is_into_fork = other.pk == workspace.parent_id
            result = three_way.merge(
                ours, theirs, is_into_fork, options, make_author, check_changes
            ).result
            if result.revision:
                committed(op, store)
                with suppress(DeskhandError):  # The offer still keeps it.
                    placement.call_at_home(other, _keep_merged, other, theirs.head, ours.id)
        op.detail |= {"dry_run": options.dry_run}
        return result


@contextmanager
def diffing(
    actor: Actor, workspace: Workspace, source: str, revision: int | None, path: bytes = b""
) -> Iterator[MergeDiff]:
    """Shows what a merge would change if it skipped its clashes. Read it inside the block."""
    with operation(actor, COMPARE, workspace, source):
        other = _partner(actor, workspace, source)
    with (
        _reading(actor, other, revision, workspace, is_kept=False) as theirs,
        open_store(workspace) as store,
    ):
        ours = Side(store, workspace.id.hex, store.head().number)
        options, is_into_fork = Options(None, replay.SKIP, True), other.pk == workspace.parent_id
        author = Author(actor.name, MERGE.name)
        result, layer, clashes = three_way.merge(
            ours, theirs, is_into_fork, options, lambda *_: author
        )
        changes = diff_layers(Layer(layer.base), layer)
        changes = [one for one in changes if paths.is_within(one.path, paths.plain(path))]
        sides = Sides(layer.base, layer, lambda: changes, object(), (layer.base.number, None))
        others = {path: why for path, why in result.skipped.items() if path not in {*clashes}}
        comparison = Comparison(workspace, lambda _: sides, sides.span)
        yield MergeDiff(comparison, other, theirs.head, clashes, others)


@contextmanager
def comparing(actor: Actor, workspace: Workspace, name: str, path: bytes) -> Iterator[Comparison]:
    """Compares the newest revisions of any two workspaces. Read it inside the block."""
    with operation(actor, COMPARE, workspace, name):
        other = find_workspace(actor, _READ_SOURCE, name)
    with (
        _reading(actor, other, None, workspace, is_kept=False) as theirs,
        open_store(workspace) as store,
    ):
        old, new = store.tree(), theirs.store.tree(theirs.head)
        found = diff_trees(old, new, paths.plain(path))
        # One store's numbers for inodes mean nothing in another, and would pass for renames.
        changes = [
            Change(one.path, one.old, one.new and one.new.renewed())
            for one in found
            if not equivalent(one.old, one.new)
        ]
        sides = Sides(old, new, lambda: changes, object(), (old.number, None))
        yield Comparison(workspace, lambda _: sides, sides.span)
