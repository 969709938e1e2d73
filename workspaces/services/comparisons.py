"""Diffs between two trees, a page at a time."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

from primitives import paths
from workspaces.access import Action, Actor, operation
from workspaces.models import Scope, Workspace
from workspaces.services.reading import PAGE_BYTES, SEARCH_SECONDS
from workspaces.store import Store, Tree, reads
from workspaces.store.diff import Change, diff_revisions
from workspaces.store.patches import TEXT_BYTES, Difference, Patch, differences, with_ignored
from workspaces.stores import open_store

DIFF = Action("revision.diff", (Scope.READ,))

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
