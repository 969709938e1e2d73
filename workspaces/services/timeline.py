"""The log of revisions, and what has become of each."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from primitives import paths
from workspaces.access import Action, Actor, gate, operation
from workspaces.errors import suppress_codes
from workspaces.models import Scope, Workspace
from workspaces.services.reading import SEARCH_SECONDS, Page
from workspaces.store import Revision, Store, log, snapshots
from workspaces.store.diff import Change
from workspaces.store.nodes import equivalent
from workspaces.store.patches import Difference
from workspaces.store.undo_status import UndoStatus
from workspaces.stores import open_store

LIST = Action("revision.list", (Scope.READ,))

_COMPARED_BYTES = 16 << 20


@dataclass
class LogEntry:
    revision: Revision
    snapshots: list[str]
    since: int  # Its changes start from this revision.
    count: int = 1  # It stands for this many revisions, if a run of them is folded.
    undo_status: str = ""
    has_path: bool = True  # The path that was asked for exists in it.


def _continues(entry: LogEntry, older: Revision, names: list[str]) -> bool:
    """Jobs and terminals make a revision every few seconds."""
    ours, theirs = entry.revision.author, older.author
    is_same_writer = (ours.operation, ours.execution) == (theirs.operation, theirs.execution)
    return older.may_be_thinned and is_same_writer and not (names or older.uncertain)


def _page(
    store: Store,
    path: bytes,
    limit: int,
    start: int | None,
    accept: Callable[[Revision, list[str]], bool],
    folds: bool,
) -> Page[LogEntry]:
    page: Page[LogEntry] = Page(store.head().number)
    deadline, last = time.monotonic() + SEARCH_SECONDS, None
    first = page.revision if start is None else start
    for revision, has_changed in log.newest_first(store, paths.plain(path), first):
        names = snapshots.names_of(store, revision.number) if has_changed else []
        is_listed = has_changed and accept(revision, names)
        is_folded = is_listed and folds and last and _continues(last, revision, names)
        is_late = time.monotonic() > deadline and revision.number < first
        if is_late or (is_listed and not is_folded and len(page.results) == limit):
            page.cursor = b"%d" % revision.number
            break
        if last and is_folded:
            last.since, last.count = revision.since, last.count + 1
        elif is_listed:
            page.results.append(last := LogEntry(revision, names, revision.since))
        elif has_changed:
            last = None  # A run's diff must not hold what was left out.
    return page


def list_revisions(
    actor: Actor,
    workspace: Workspace,
    path: bytes,
    limit: int,
    start: int | None = None,
    *,
    jobs: bool = True,
) -> Page[LogEntry]:
    with operation(actor, LIST, workspace, path), open_store(workspace) as store:
        return _page(store, path, limit, start, lambda one, _: jobs or not one.is_by_jobs, False)


class Review(NamedTuple):
    page: Page[LogEntry]
    has_path: bool  # The path exists now.


def review(
    actor: Actor,
    workspace: Workspace,
    path: bytes,
    limit: int,
    start: int | None,
    accept: Callable[[Revision, list[str]], bool],
    folds: bool,
) -> Review:
    """Lists revisions for a person. `accept` also gets the names of a revision's snapshots."""
    with operation(actor, LIST, workspace, path), open_store(workspace) as store:
        page, path = _page(store, path, limit, start, accept, folds), paths.plain(path)
        undo_status = UndoStatus(store, page.results[-1].since if page.results else page.revision)
        for entry in page.results:
            with suppress_codes("EEXPIRED"):
                if entry.count == 1 and undo_status.may_be_undone(entry.revision.number):
                    entry.undo_status = undo_status.of([entry.revision], in_list=True)
                entry.has_path = not path or bool(store.tree(entry.revision.number).get(path))
        return Review(page, bool(store.tree().get(path)))


class RevisionDetails(NamedTuple):
    revision: Revision
    snapshots: list[str]
    head: int
    following: int  # This is the next revision that is kept, or else the head itself.
    newest_but_jobs: int


def read_revision(actor: Actor, workspace: Workspace, number: int) -> RevisionDetails:
    with operation(actor, LIST, workspace) as op, open_store(workspace) as store:
        op.detail = {"at_revision": number}
        revision, names = store.tree(number).revision, snapshots.names_of(store, number)
        head, following = store.head().number, (*store.revisions_after(number, 1), revision)[0]
        newest = store.newest_but_jobs().number
        return RevisionDetails(revision, names, head, following.number, newest)


class Undone(NamedTuple):
    undo_status: str
    by: int | None  # This undo was aimed at it, if one was.
    paths: set[bytes]  # These are undone, of the files that are shown.


def how_undone(
    actor: Actor,
    workspace: Workspace,
    chosen: Callable[[Store], list[Revision]],
    shown: Iterable[Difference],
) -> Undone:
    """It adds to a diff, whose event has been written."""
    with gate(actor, LIST, workspace), open_store(workspace) as store:
        if not (revisions := chosen(store)):
            return Undone("", None, set())
        undo_status = UndoStatus(store, revisions[0].since, _COMPARED_BYTES)

        def is_back(one: Difference) -> bool:
            halves = [Change(one.path, one.old, one.new)]
            if one.old_path is not None:
                halves = [Change(one.old_path, one.old, None), Change(one.path, None, one.new)]
            return not equivalent(halves[0].old, halves[0].new) and all(
                undo_status.is_back(half, revisions[0].since) for half in halves
            )

        if not (overall := undo_status.of(revisions)):
            return Undone("", None, set())
        back = {one.path for one in shown if is_back(one)}
        return Undone(overall, log.undoing(store, revisions[-1].number), back)
