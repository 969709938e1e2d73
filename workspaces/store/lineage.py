"""The state that a fork and its parent last had in common, which is where their merges start.

That is the source of their latest merge, in whichever direction, or else the fork's revision 1.
Each merge's revision says what its source was, so one that has been taken back simply does not
count. Hidden snapshots keep the revisions that the next merge will need.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from primitives import paths
from primitives.errors import DeskhandError
from workspaces.store import log, snapshots
from workspaces.store.revisions import Revision, RevisionTree, select_revisions
from workspaces.store.store import Store

MERGE = "workspace.merge"
_RESTORE = "revision.restore"
_PREFIX = f"{snapshots.HIDDEN}merge/"
_OFFERED = "-offered"
_KEPT = 4  # So many merges of a pair can be taken back, however old they are.


class Side(NamedTuple):
    store: Store
    id: str
    head: int  # Later revisions play no part.


class Base(NamedTuple):
    tree: RevisionTree
    merges: int = 0  # So many merges led to it.
    apart: frozenset[bytes] = frozenset()  # The two have different histories in each such .git.
    left: frozenset[bytes] = frozenset()  # These were mounts or local paths, and stayed out.


def keep(store: Store, other_id: str, number: int) -> None:
    """Keeps a revision for merges with another workspace."""
    prefix = f"{_PREFIX}{other_id}/"
    with store.db.transaction():
        if (name := f"{prefix}{number}") not in (kept := snapshots.hidden(store, prefix)):
            snapshots.create(store, name, "system", number)
        for old in sorted(kept, key=kept.__getitem__)[:-_KEPT]:
            if kept[old] not in (1, number):
                snapshots.delete_hidden(store, old)


def offer(store: Store, other_id: str, number: int) -> None:
    """Keeps a revision while a merge is tried with it, in place of the last one tried."""
    with store.db.transaction():
        snapshots.delete_hidden(store, name := f"{_PREFIX}{other_id}{_OFFERED}")
        snapshots.create(store, name, "system", number)


def partners(store: Store) -> set[str]:
    return set(map(_partner, snapshots.hidden(store, _PREFIX)))


def _partner(name: str) -> str:
    return name.split("/")[1].removesuffix(_OFFERED)


def release(store: Store, gone: set[str]) -> None:
    """Lets go of what was kept for workspaces that are gone, and of merges that were taken back.
    Such a merge must expire before the revision that took it back does."""
    for name, number in snapshots.hidden(store, _PREFIX).items():
        is_merge = select_revisions(store.db, "WHERE number = ? AND operation = ?", (number, MERGE))
        if _partner(name) in gone or (is_merge and not _stands(store, number)):
            snapshots.delete_hidden(store, name)


def _stands(store: Store, number: int) -> bool:
    """Says whether the head still has this revision's work, as far as undos and restores tell."""
    whole = "WHERE number > ? AND operation = ? AND NOT length(target) ORDER BY number DESC"
    reached = store.head().number
    for restore in select_revisions(store.db, whole, (number, _RESTORE)):
        is_whole = "chosen" not in restore.author.detail
        if is_whole and restore.number <= reached and not log.undoing(store, restore.number):
            reached = restore.author.detail["restores"]
    undo = log.undoing(store, number)
    return reached >= number and not (undo and undo <= reached)


def _merges(into: Side, other: Side) -> Iterator[tuple[Revision, Side, Side]]:
    clause = "WHERE number <= ? AND operation = ? AND detail ->> '$.source_id' = ?"
    for revision in select_revisions(into.store.db, clause, (into.head, MERGE, other.id)):
        yield revision, into, other


def base(fork: Side, parent: Side) -> Base:
    merges = [*_merges(fork, parent), *_merges(parent, fork)]
    merges.sort(key=lambda one: (one[0].author.detail["count"], one[0].time_ns), reverse=True)
    for revision, into, source in merges:
        if _stands(into.store, revision.number):
            detail = revision.author.detail
            with suppress(DeskhandError):  # It has expired, so an earlier one must do.
                apart, left = (
                    frozenset(map(paths.from_absolute, detail[n])) for n in ("apart", "left")
                )
                return Base(source.store.tree(detail["at_revision"]), detail["count"], apart, left)
    try:
        return Base(fork.store.tree(1))
    except DeskhandError as error:
        if error.code == "EEXPIRED":
            error.message = (
                "The fork's first revision has expired, so the two have no common state."
            )
        raise
